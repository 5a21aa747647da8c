#include "job/saving.h"

#include <errno.h>
#include <inttypes.h>

#include "job/guest.h"
#include "supervisor/guest_contract.h"

int saving_finish(struct job_cycle *job, struct keeper_visit *visit, struct error *err)
{
    _auto_message_ struct http_message response = {0};

    if (http_message_read_response(&response, &visit->stream, SLICE("PUT"), job->deadline, err) < 0)
        return err->code;
    return response.head.status < 300 ? 0 : guest_fail_refused(&response, job->deadline, err);
}

int saving_write(struct job_cycle *job, struct keeper_visit *visit, struct slice piece,
                 struct error *err)
{
    int r = stream_write_by(&visit->stream, &piece, 1, job->deadline);

    /* A keeper that has stopped reading has said why. */
    return r < 0 ? saving_finish(job, visit, err) ?: fail_code(err, r, "write") : 0;
}

static int send_head(struct job_cycle *job, const char *method, const char *query, const char *path,
                     int64_t size, struct keeper_visit *visit, struct error *err)
{
    _auto_free_ char *target = guest_target(query, path);
    _auto_free_ char *head = xasprintf("%s /volumecontent/%s/%s HTTP/1.1\r\n"
                                       "Host: localhost\r\n"
                                       "E2b-Sandbox-Port: " GUEST_VOLUME_PORT "\r\n"
                                       "Content-Length: %" PRId64 "\r\n\r\n",
                                       method, job->workspace.id, target, size);

    return keeper_visit(job->workspaces, &job->workspace, job->workspace_key, visit, err) < 0
               ? err->code
               : saving_write(job, visit, slice_of(head), err);
}

int saving_start(struct job_cycle *job, const char *path, int64_t size, int mode,
                 struct keeper_visit *visit, struct error *err)
{
    _auto_free_ char *query = xasprintf("file?force=true&mode=%d&path=", mode);

    return send_head(job, "PUT", query, path, size, visit, err);
}

int saving_make_folder(struct job_cycle *job, const char *path, struct error *err)
{
    _auto_keeper_visit_ struct keeper_visit visit = NO_VISIT;

    return send_head(job, "POST", "dir?force=true&path=", path, 0, &visit, err)
               ?: saving_finish(job, &visit, err);
}
