/* Reads the JSON body of a call. */
#include <errno.h>

#include "api/router.h"

/* A body and its parsed form stay in memory until the reply, so only this many may be large. */
#define LARGE_BODIES_MAX 64
#define SMALL_BODY_MAX (64 * KIB)

static struct commons large_bodies = COMMONS(LARGE_BODIES_MAX);

int api_read_body(struct api_call *call, struct error *err)
{
    int64_t length = call->exchange->request.head.body_length;

    call->large_body.commons = &large_bodies;
    bool is_large = length == HTTP_CHUNKED || length > (int64_t)SMALL_BODY_MAX;
    bool crowded = is_large && !portion_take(&call->large_body, call->team.id, 1);
    _auto_wipe_buffer_ struct buffer text = BUFFER(crowded ? SMALL_BODY_MAX : API_BODY_MAX);

    int r = http_read_body(call->exchange, &text, err);
    if (r == -EFBIG && crowded)
        return fail(err, -EBUSY, "too many large requests are under way");
    if (r < 0) {
        http_respond_error(call->exchange, http_status_of_read_error(r), "%s", err->message);
        return fail(err, -EINVAL, "the body could not be read");
    }
    return json_parse_request(buffer_slice(&text), &call->body, err);
}

void api_release_body(struct api_call *call)
{
    json_decref(call->body);
    portion_release(&call->large_body);
}
