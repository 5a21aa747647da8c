/* Reads the JSON body of a call. */
#include <errno.h>

#include "api/router.h"

static struct commons large_bodies = COMMONS(LARGE_BODIES_MAX);

bool api_body_is_crowded_out(const struct api_call *call, struct portion *portion)
{
    int64_t length = call->exchange->request.head.body_length;
    bool is_large = length == HTTP_CHUNKED || length > (int64_t)SMALL_BODY_MAX;

    return is_large && !portion_take(portion, call->team.id, 1);
}

int api_read_body(struct api_call *call, struct error *err)
{
    call->large_body.commons = &large_bodies;
    bool crowded = api_body_is_crowded_out(call, &call->large_body);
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
