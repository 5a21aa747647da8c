/* Charges for the time that sandboxes run. Private to this folder.
 *
 * The supervisor is never given a deadline much past the time that is reserved, so a sandbox stops
 * with the credits even if there is no gateway. */
#pragma once

#include <stdatomic.h>

#include "ledger/ledger.h"
#include "sandbox/lifecycle.h"

struct live;

/* Under the sandbox's lock, but for the atomic fields. */
struct meter {
    struct payer payer;
    bool is_running, has_ended;
    int64_t paid_until_unix_ms; /* LEDGER_UNLIMITED for an unmetered team */
    int64_t renew_unix_ms;
    int64_t clock_offset_ms; /* of the wall clock by which these and the deadline were set */
    atomic_bool has_run_out;
    _Atomic enum saving saving;
};

/* Once the sandbox has its record and its deadline, and again whenever it resumes. -ENOCREDIT. */
int meter_start(struct sandboxes *all, struct live *live, struct error *err);
/* For one that an earlier gateway started. The next round renews its lease. */
int meter_adopt(struct sandboxes *all, struct live *live, const char *id, struct error *err);
/* Charges until `unix_ms`. Calling it twice does no harm, and `live` is NULL if the registry lacks
 * the sandbox. `cause` is END_NONE for one that may resume. Returns `cause`, or
 * END_OUT_OF_CREDITS for a timeout that the meter had set. */
enum end_cause meter_stop(struct sandboxes *all, struct live *live, const char *id,
                          enum end_cause cause, int64_t unix_ms);

/* Sets the deadline, and gives the supervisor as much as is paid. The caller holds the turn. */
int meter_set_timeout(struct sandboxes *all, struct live *live, int64_t timeout_s,
                      enum timeout_change change, struct error *err);

/* The thread that renews leases, and stops what cannot pay. */
void *meter_watch(void *all);
