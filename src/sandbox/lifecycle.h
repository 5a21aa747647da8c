/* Making sandboxes, keeping them alive and ending them. The supervisor enforces deadlines and
 * knows what runs; the store knows whose each sandbox is, and why it ended. */
#pragma once

#include "sandbox/request.h"

struct cluster;
struct ledger;
struct objects;
struct vault;
struct network;
struct workspaces;

struct sandboxes_setup {
    const struct instance *instance;
    struct store *store;
    struct cluster *cluster;
    struct objects *objects;
    const struct ledger *ledger;
    struct vault *vault;
    struct workspaces *workspaces;
    const struct seed *seed;
    int64_t retention_ms, retention_count; /* of the records of ended sandboxes */
    struct pause_settings pausing;
};

/* Brings the store and the supervisor to agree, and starts the threads that keep them so. The
 * result lasts as long as the process. */
int sandboxes_start(const struct sandboxes_setup *setup, struct sandboxes **ret_all,
                    struct error *err);
struct network *sandboxes_network(struct sandboxes *all);

/* A repeat of a request whose sandbox still runs gives that sandbox. */
int sandbox_create(struct sandboxes *all, const struct sandbox_request *request,
                   struct sandbox **ret_sandbox, struct error *err);

enum timeout_change {
    TIMEOUT_REPLACE,
    TIMEOUT_EXTEND, /* never shortens */
};

/* Both give -ESRCH for a sandbox that has ended. */
int sandbox_set_timeout(struct sandboxes *all, const struct sandbox *sandbox, int64_t timeout_s,
                        enum timeout_change change, struct error *err);
int sandbox_kill(struct sandboxes *all, const struct sandbox *sandbox, struct error *err);
/* Kills it, later if that fails now. For a sandbox that no client would try to kill again. */
void sandbox_dispose(struct sandboxes *all, const struct sandbox *sandbox);

/* A sandbox that runs out of credits is stopped at once, unless its user has outputs to save. */
enum saving {
    SAVING_NONE,
    SAVING_LATER, /* its user calls sandbox_check_credit() every second, and stops the work */
    SAVING_NOW,   /* the work has stopped; sandbox_set_timeout() gives time to copy */
};

void sandbox_set_saving(const struct sandbox *sandbox, enum saving saving);
/* -ENOCREDIT if the work must stop. No I/O. */
int sandbox_check_credit(const struct sandbox *sandbox, struct error *err);

/* -ESRCH with a message that gives the cause, unless that is END_NONE. */
int fail_sandbox_gone(struct error *err, const char *id, enum end_cause cause);
