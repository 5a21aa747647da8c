#include "api/job.h"

#include <errno.h>

#include "base/clock.h"

/* A request stays in memory while it arrives, so only this many may be large. */
#define ARRIVING_MAX 64
#define SMALL_REQUEST_MAX (64 * KIB)

/* Up to the end of the body, or of its first line if an archive follows. */
static int read_text(struct job_cycle *job, struct buffer *text, struct error *err)
{
    int64_t deadline = deadline_in(HTTP_BODY_TIMEOUT_MS);
    struct slice piece, line;

    int r = http_continue(job->exchange, err);
    while (r >= 0 && (r = http_message_read(&job->exchange->request, &piece, deadline, err)) > 0) {
        bool ends = job->has_archive && slice_take_until(&piece, '\n', &line);

        if (!buffer_append(text, ends ? line : piece))
            return fail(err, -EFBIG, "the request is above %zu MiB; send inputs as an archive",
                        JOB_REQUEST_MAX / MIB);
        if (ends) {
            job->archive_start = piece;
            return 0;
        }
    }
    return r < 0 ? fail(err, -EINVAL, "%s", err->message) : 0;
}

int job_route_read(struct job_cycle *job, json_t **ret_body, struct error *err)
{
    static struct commons arriving = COMMONS(ARRIVING_MAX);
    _auto_portion_ struct portion portion = {&arriving};
    bool crowded = !portion_take(&portion, job->team.id, 1);
    _auto_wipe_buffer_ struct buffer text = BUFFER(crowded ? SMALL_REQUEST_MAX : JOB_REQUEST_MAX);

    job->has_archive =
        slice_is_nocase(http_header(job->exchange, "Content-Type"), JOB_WITH_ARCHIVE);
    int r = read_text(job, &text, err) ?: json_parse_request(buffer_slice(&text), ret_body, err);
    return r == -EFBIG && crowded ? fail(err, -EBUSY, "too many large jobs are arriving") : r;
}

struct job_cycle job_route_begin(const struct api_call *call)
{
    return (struct job_cycle){
        .instance = call->instance,
        .sandboxes = call->sandboxes,
        .workspaces = call->workspaces,
        .team = call->team,
        .key_id = call->key_id,
        .exchange = call->exchange,
        .workspace_key = call->workspace_key,
    };
}

static int serve(struct api_call *call, struct error *err)
{
    _auto_json_ json_t *body = NULL;
    _cleanup_(job_dispose) struct job_cycle job = job_route_begin(call);

    if (!http_method_is(call->exchange, "POST"))
        return fail(err, -EBADRQC, "only POST is allowed on " JOB_PATH);
    if (job_route_read(&job, &body, err) < 0 ||
        job_request_parse(body, &job.team, &job.request, err) < 0 || job_prepare(&job, err) < 0)
        return err->code;
    job_perform(&job);
    return 0;
}

void job_route_serve(const struct api_call *services, struct http_exchange *exchange)
{
    struct api_call call = *services;
    struct error err;

    call.exchange = exchange;
    call.workspace_key = http_header(exchange, WORKSPACE_KEY_HEADER);
    if (api_authenticate(&call, &err) < 0 || serve(&call, &err) < 0)
        api_respond_failure(exchange, &err);
}
