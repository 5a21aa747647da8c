#include "job/guest.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "http/client.h"
#include "job/events.h"

#define CHECK_IN_MS 200
#define REFUSAL_MAX (8 * KIB)
#define RPC_REPLY_MAX (16 * MIB)
#define ROOT_CREDENTIALS "Basic cm9vdDo=" /* "root:" */

void guest_reply_free(struct guest_reply *reply)
{
    http_message_free(&reply->message);
    stream_close(&reply->stream);
}

char *guest_target(const char *before, const char *path)
{
    _auto_buffer_ struct buffer encoded = BUFFER(3 * strlen(path));

    percent_encode(&encoded, slice_of(path));
    return xasprintf("%s%s", before, buffer_text(&encoded));
}

int guest_fail_refused(struct http_message *response, int64_t deadline, struct error *err)
{
    _auto_buffer_ struct buffer text = BUFFER(REFUSAL_MAX);
    _auto_json_ json_t *body = NULL;
    int status = response->head.status, code = status == 404 ? -ENOENT : -EINVAL;

    if (http_message_read_all(response, &text, deadline, err) < 0 ||
        json_parse_object(buffer_slice(&text), &body, err) < 0)
        return fail(err, code, "the sandbox answered with status %d", status);
    return fail(err, code, "%.*s", SLICE_ARG(json_slice(json_field(body, "message"))));
}

int guest_send(struct job_cycle *job, const struct guest_call *call, struct guest_reply *reply,
               struct error *err)
{
    const struct http_field fields[] = {
        {SLICE("E2b-Sandbox-Port"), slice_of(call->for_interpreter ? "49999" : "49983")},
        {SLICE("Content-Type"), slice_of(call->content_type ?: "application/json")},
        {SLICE("Authorization"), SLICE(ROOT_CREDENTIALS)},
    };
    const struct http_request request = {
        .method = call->method,
        .target = call->target,
        .fields = fields,
        .field_count = ARRAY_SIZE(fields) - !call->as_root,
        .body = call->body,
    };
    int fd = -1;

    if (job_check_in(job, err) < 0 ||
        sandbox_connect_guest(job->sandboxes, job->sandbox, job->deadline, &fd, err) < 0)
        return err->code;

    reply->stream = stream_of(fd);
    int r = http_send(&reply->stream, &request, &reply->message, job->deadline, err);
    if (r < 0)
        return r == -ETIMEDOUT ? fail(err, -ETIME, "the time ran out") : r;
    return reply->message.head.status < 300
               ? 0
               : guest_fail_refused(&reply->message, job->deadline, err);
}

int guest_read(struct job_cycle *job, struct guest_reply *reply, struct slice *ret_piece,
               struct error *err)
{
    int r = -ETIMEDOUT;

    while (r == -ETIMEDOUT) {
        int64_t deadline = deadline_in(CHECK_IN_MS);

        if (job_check_in(job, err) < 0)
            return err->code;
        r = http_message_read(&reply->message, ret_piece, MIN(deadline, job->deadline), err);
    }
    return r;
}

int guest_fetch(struct job_cycle *job, const struct guest_call *call, struct buffer *body,
                struct error *err)
{
    _auto_guest_reply_ struct guest_reply reply = NO_GUEST_REPLY;
    struct slice piece = {0};
    int r;

    if (guest_send(job, call, &reply, err) < 0)
        return err->code;
    while ((r = guest_read(job, &reply, &piece, err)) > 0)
        if (!buffer_append(body, piece))
            return fail(err, -EFBIG, "the sandbox's reply is above %zu KiB", body->max / KIB);
    return r;
}

int guest_rpc(struct job_cycle *job, const char *target, bool as_root, json_t *body,
              json_t **ret_reply, struct error *err)
{
    _auto_buffer_ struct buffer reply = BUFFER(RPC_REPLY_MAX);
    _auto_free_ char *text = json_to_text(body);
    const struct guest_call call = {"POST", target, .body = slice_of(text), .as_root = as_root};

    json_decref(body);
    int r = guest_fetch(job, &call, &reply, err);
    if (r < 0 || !ret_reply)
        return r;
    return json_check_values(buffer_slice(&reply), GUEST_VALUES_MAX, err)
               ?: json_parse_object(buffer_slice(&reply), ret_reply, err);
}

int guest_write_file(struct job_cycle *job, const char *path, struct slice contents,
                     struct error *err)
{
    _auto_guest_reply_ struct guest_reply reply = NO_GUEST_REPLY;
    _auto_free_ char *target = guest_target("/files?path=.%2F", path);

    return guest_send(job,
                      &(struct guest_call){"POST", target, "application/octet-stream", contents},
                      &reply, err);
}
