/* What the store knows of a sandbox, from its start until some time after its end. */
#pragma once

#include "sandbox/pause/policy.h"
#include "sandbox/sandbox.h"
#include "sandbox/seed.h"

#define IDEMPOTENCY_KEY_SIZE 256
#define PAUSE_NOTE_SIZE 512

/* What makes a create request a repeat of an earlier one. Empty if the client sent no key. */
struct idempotency {
    char key[IDEMPOTENCY_KEY_SIZE];
    char digest[SEED_TEXT_SIZE];
};

struct record {
    char id[SANDBOX_ID_SIZE];
    char team_id[TEAM_ID_SIZE];
    struct sandbox_spec spec;
    struct sandbox_origin origin;
    int64_t started_unix_ms;
    int64_t end_unix_ms; /* the deadline while it runs, then the time of its pause or end */
    enum end_cause cause;
    bool ready; /* it was set up in full; clients see no others */
    json_t *metadata;
    json_t *mounts;  /* [{name, path}] */
    json_t *ingress; /* the inbound fields of E2B's network object */
    struct idempotency idempotency;
    struct pause_policy policy;
    enum depth depth;
    char saved_id[SAVED_ID_SIZE];
    int64_t expires_unix_ms;          /* when a paused one is deleted; 0 for never */
    char pause_note[PAUSE_NOTE_SIZE]; /* why it stays frozen, if it could not be written out */
};

/* A place in the order of starts. */
struct record_position {
    int64_t started_unix_ms;
    char id[SANDBOX_ID_SIZE];
};

struct record_filter {
    const char *team_id;
    bool running, paused, ended;
    const char *template_name; /* "" for any */
    json_t *metadata;          /* pairs that must all be there */
    int64_t started_from_unix_ms;
    bool oldest_first;
};

#define _auto_record_ _cleanup_(record_free)

void record_free(struct record *record);

int record_insert(struct store *store, const struct record *record, struct error *err);
int record_set_ready(struct store *store, const char *id, struct error *err);
int record_set_deadline(struct store *store, const char *id, int64_t unix_ms, struct error *err);
/* The first end that is reported stays. */
int record_set_end(struct store *store, const char *id, enum end_cause cause, int64_t unix_ms,
                   struct error *err);
int record_delete(struct store *store, const char *id, struct error *err);

/* These three return 1, or 0 if there is no such record. */
int record_load(struct store *store, const char *id, struct record *ret_record, struct error *err);
/* Walks those of this node without an end, in order of id, from after = "". */
int record_next_running(struct store *store, const char *after, struct record *ret_record,
                        struct error *err);
/* Walks those that match, and moves `position`, which starts zeroed. */
int record_next(struct store *store, const struct record_filter *filter,
                struct record_position *position, struct record *ret_record, struct error *err);

/* Some of the ids of those that ended before `unix_ms`, or are not among the last `keep` to end.
 * Those of another node that lives are left to it, as it has their logs. */
int record_find_expired(struct store *store, int64_t unix_ms, int64_t keep,
                        struct store_rows *ret_ids, struct error *err);
