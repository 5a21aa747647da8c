/* Pausing and resuming. A pause freezes a sandbox at once, and later it is written to disk. Calls
 * about one sandbox take turns, so racing ones end as if they had come one after another. */
#pragma once

#include <sys/queue.h>

#include "sandbox/record.h"

/* As sandbox_find(), and finds paused ones too. */
struct sandbox *sandbox_find_any(struct sandboxes *all, struct slice id);
bool sandbox_is_paused(const struct sandbox *sandbox);
/* -ESRCH, with a message that says how to resume it. */
int fail_sandbox_paused(struct error *err, const char *id);

/* -EEXIST if it is paused already. */
int sandbox_pause(struct sandboxes *all, const struct sandbox *sandbox, bool keeps_memory,
                  struct error *err);

struct resume_request {
    const struct team *team;
    const char *key_id; /* whom its time is charged to; NULL leaves that as it was */
    int64_t timeout_s;
    bool drops_memory;
    struct slice workspace_key;
};

/* Returns 1; or 0 if it was running, and then its deadline is at least as far off as asked. */
int sandbox_resume(struct sandboxes *all, const struct sandbox *sandbox,
                   const struct resume_request *request, struct error *err);
/* For traffic: resumes a paused sandbox that asked for that. Any other paused one is -ESRCH. */
int sandbox_wake(struct sandboxes *all, const struct sandbox *sandbox, struct error *err);

int sandbox_set_retention(struct sandboxes *all, const struct sandbox *sandbox, int64_t seconds,
                          struct error *err);

/* For root, before supervisor_stop(): has the gateway write out the sandboxes that are paused or
 * that pause on timeout, or with `pauses_all` every one. Nothing resumes until `ret_fd` is closed.
 * -ENOTCONN if there is no gateway; -ETIMEDOUT if it hangs, or one sandbox takes `patience_ms`. */
int sandboxes_prepare_stop(const struct instance *instance, bool pauses_all, int64_t patience_ms,
                           int *ret_fd, struct error *err);

/* A connection into a sandbox. A pause shuts it down, so that its client does not wait on a frozen
 * peer, and so that the guest keeps later output for the next reader. */
struct attachment {
    LIST_ENTRY(attachment) link;
    const struct sandbox *sandbox;
    int fd;
    _Atomic bool was_cut;
};

/* `attachment` starts zeroed, and is detached before `fd` is closed. -ESRCH if it is paused. */
int sandbox_attach(const struct sandbox *sandbox, int fd, struct attachment *attachment,
                   struct error *err);
void sandbox_detach(struct attachment *attachment);
