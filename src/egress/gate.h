/* One sandbox as egress knows it: its policy, its open connections and its record. All calls are
 * safe from any thread. */
#pragma once

#include "contract/protocol.h"
#include "egress/names.h"
#include "egress/record.h"
#include "egress/service.h"

#define GATE_LOG_LINES_PER_SECOND 20

/* So many in each second. */
struct quota {
    int64_t renews;
    size_t used;
};

/* A counted reference. */
struct gate {
    struct service *service;
    char id[SANDBOX_ID_SIZE];
    int closed_fd; /* readable once the sandbox is gone */
    struct names names;
    atomic_uint references;

    pthread_mutex_t lock; /* for the rest */
    struct policy *policy;
    bool is_closed;
    struct flow *flows;
    struct record *record; /* NULL until there is something to record */
    size_t tasks;
    struct quota task_quota, log_quota;
    char last_line[512];
};

/* An outbound connection. Its thread owns it, and the gate may cut it. */
struct flow {
    struct gate *gate;
    struct policy *policy; /* the one that it began under */
    struct stream client, server;
    struct bridge *bridge;    /* between `server` and a proxy's TLS, or NULL */
    struct destination asked; /* the address that the sandbox dialled */
    struct destination label; /* what the record and the log call it */
    bool is_intercepted;
    bool through_http_proxy; /* `server` is the upstream proxy, and wants absolute URLs */

    /* Under the gate's lock, between gate_admit() and gate_dismiss(). */
    struct flow *next;
    struct destination judged; /* what the policy was asked about */
    int server_fd;
    bool is_admitted;
    struct tally counted;
};

#define _auto_gate_ _cleanup_(gate_release)

int gate_new(struct service *service, const char *id, struct policy *policy, struct gate **ret_gate,
             struct error *err);
struct gate *gate_hold(struct gate *gate);
void gate_release(struct gate **gate);

/* A new reference to the policy in force. */
struct policy *gate_policy(struct gate *gate);
/* Cuts the connections that `policy` would not have let through as they are. */
void gate_set_policy(struct gate *gate, struct policy *policy);
/* Cuts all connections and admits no more. The record is then complete. */
void gate_close(struct gate *gate);
json_t *gate_record(struct gate *gate);

/* Takes a place for a connection or a lookup. Returns NULL, or which limit is in the way. */
const char *gate_begin_task(struct gate *gate);
void gate_end_task(struct gate *gate);

/* Call it once flow->server is connected and before anything of the sandbox's goes there. It
 * asks the policy in force, so no update can slip in between. -EPERM if that refuses. */
int gate_admit(struct flow *flow, const struct destination *judged, struct error *err);
/* Call it before closing either stream. It does nothing unless the flow was admitted. */
void gate_dismiss(struct flow *flow);

/* Puts a line in the sandbox's log. -EPERM is a refusal, which the record counts too. */
void gate_report(struct gate *gate, const struct destination *destination, const struct error *err);
