#include "job/saving.h"

#include <errno.h>
#include <inttypes.h>

#include "contract/guest.h"
#include "job/guest.h"

#define REPLY_MAX (64 * KIB)

void saving_abandon(struct job_cycle *job)
{
    keeper_leave(job->visit);
    *job->visit = NO_VISIT;
}

int saving_finish(struct job_cycle *job, struct error *err)
{
    _auto_message_ struct http_message response = {0};
    _auto_buffer_ struct buffer unused = BUFFER(REPLY_MAX);

    int r = http_message_read_response(&response, &job->visit->stream, SLICE("PUT"), job->deadline,
                                       err);
    if (r >= 0)
        r = response.head.status < 300
                ? http_message_read_all(&response, &unused, job->deadline, err)
                : guest_fail_refused(&response, job->deadline, err);
    if (r < 0)
        saving_abandon(job);
    return r < 0 ? r : 0;
}

int saving_write(struct job_cycle *job, struct slice piece, struct error *err)
{
    int r = stream_write_by(&job->visit->stream, &piece, 1, job->deadline);

    /* A keeper that has stopped reading has said why. */
    return r < 0 ? saving_finish(job, err) ?: fail_code(err, r, "write") : 0;
}

static int send_head(struct job_cycle *job, const char *method, const char *query, const char *path,
                     int64_t size, struct error *err)
{
    _auto_free_ char *target = guest_target(query, path);
    _auto_free_ char *head = xasprintf("%s /volumecontent/%s/%s HTTP/1.1\r\n"
                                       "Host: localhost\r\n"
                                       "E2b-Sandbox-Port: " GUEST_VOLUME_PORT "\r\n"
                                       "Content-Length: %" PRId64 "\r\n\r\n",
                                       method, job->workspace.id, target, size);

    if (job->visit->keeper && stream_peer_gone(&job->visit->stream))
        saving_abandon(job);
    if (!job->visit->keeper &&
        keeper_visit(job->workspaces, &job->workspace, job->workspace_key, job->visit, err) < 0)
        return err->code;
    return saving_write(job, slice_of(head), err);
}

int saving_start(struct job_cycle *job, const char *path, int64_t size, int mode, struct error *err)
{
    _auto_free_ char *query = xasprintf("file?force=true&sync=false&mode=%d&path=", mode);

    return send_head(job, "PUT", query, path, size, err);
}

int saving_make_folder(struct job_cycle *job, const char *path, struct error *err)
{
    return send_head(job, "POST", "dir?force=true&sync=false&path=", path, 0, err)
               ?: saving_finish(job, err);
}

int saving_sync(struct job_cycle *job, struct error *err)
{
    return send_head(job, "POST", "sync?path=", "/", 0, err) ?: saving_finish(job, err);
}
