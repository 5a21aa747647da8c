#include "api/job.h"

#include <errno.h>
#include <stdatomic.h>

#include "api/api.h"
#include "base/clock.h"
#include "job/job.h"

/* Until it has a sandbox, a request counts against no team's limit. */
#define ARRIVING_MAX 64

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

static int read_body(struct job_cycle *job, json_t **ret_body, struct error *err)
{
    static atomic_size_t arriving;
    _auto_wipe_buffer_ struct buffer text = BUFFER(JOB_REQUEST_MAX);

    int r =
        arriving++ < ARRIVING_MAX
            ? read_text(job, &text, err) ?: json_parse_request(buffer_slice(&text), ret_body, err)
            : fail(err, -EBUSY, "too many jobs are arriving");
    arriving--;
    return r;
}

static int serve(const struct api_call *services, struct http_exchange *exchange, struct error *err)
{
    _auto_json_ json_t *body = NULL;
    _cleanup_(job_dispose) struct job_cycle job = {
        .instance = services->instance,
        .sandboxes = services->sandboxes,
        .workspaces = services->workspaces,
        .exchange = exchange,
        .workspace_key = http_header(exchange, WORKSPACE_KEY_HEADER),
        .has_archive = slice_is_nocase(http_header(exchange, "Content-Type"), JOB_WITH_ARCHIVE),
    };

    if (!http_method_is(exchange, "POST"))
        return fail(err, -EBADRQC, "only POST is allowed on " JOB_PATH);
    if (team_authenticate(services->store, http_header(exchange, "X-API-Key"), &job.team, err) <
            0 ||
        read_body(&job, &body, err) < 0 ||
        job_request_parse(body, &job.team, &job.request, err) < 0 || job_prepare(&job, err) < 0)
        return err->code;
    job_perform(&job);
    return 0;
}

void job_route_serve(const struct api_call *services, struct http_exchange *exchange)
{
    struct error err;

    int r = serve(services, exchange, &err);
    if (r == 0)
        return;

    int status = api_status_of(r);
    if (status == 429 || status == 503)
        http_add_header(exchange, "Retry-After", "1");
    http_respond_error(exchange, status, "%s", err.message);
}
