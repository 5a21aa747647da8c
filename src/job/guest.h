/* Calls to the guest of a job's sandbox, within the job's deadline. Its replies may be anything. */
#pragma once

#include "job/job.h"

#define GUEST_REPLY_MAX (64 * MIB)
#define GUEST_VALUES_MAX 1000000 /* of JSON; more than the longest true listing has */

struct guest_call {
    const char *method, *target, *content_type;
    struct slice body;
    bool as_root, for_interpreter;
};

struct guest_reply {
    struct stream stream;
    struct http_message message;
};

#define _auto_guest_reply_ _cleanup_(guest_reply_free)
#define NO_GUEST_REPLY ((struct guest_reply){.stream.fd = -1})

/* Reads the head of the reply. Status 404 is -ENOENT, and any other refusal -EINVAL. */
int guest_send(struct job_cycle *job, const struct guest_call *call, struct guest_reply *reply,
               struct error *err);
/* As http_message_read(). */
int guest_read(struct job_cycle *job, struct guest_reply *reply, struct slice *ret_piece,
               struct error *err);
void guest_reply_free(struct guest_reply *reply);

/* Appends the whole reply to `body`. */
int guest_fetch(struct job_cycle *job, const struct guest_call *call, struct buffer *body,
                struct error *err);
/* A unary call such as "/filesystem.Filesystem/Stat". Frees `body`. `ret_reply` may be NULL. */
int guest_rpc(struct job_cycle *job, const char *target, bool as_root, json_t *body,
              json_t **ret_reply, struct error *err);
int guest_write_file(struct job_cycle *job, const char *path, struct slice contents,
                     struct error *err);

/* `before`, then `path` percent-encoded. To be freed. */
char *guest_target(const char *before, const char *path);
/* The error that the body of a refusal describes. */
int guest_fail_refused(struct http_message *response, int64_t deadline, struct error *err);
