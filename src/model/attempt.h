/* One try of a request on one model: reserve, stream, settle. */
#pragma once

#include "ledger/ledger.h"
#include "model/connection.h"

struct attempt {
    struct connection_pool *pool;
    const struct ledger *ledger;
    const struct model_request *request;
    const struct chat *chat;
    const struct model *model;
    struct model_reply *reply; /* has the choice, and gets the rest */

    /* The outcome. */
    bool has_delivered; /* the caller has had a delta, so there can be no other try */
    bool is_transient, is_personal;
    int64_t retry_after_ms;
};

/* Fails as model_call() does. A provider's failure costs nothing unless a delta was delivered. */
int attempt_run(struct attempt *attempt, const struct provider *provider, struct error *err);
