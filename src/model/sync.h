/* Takes over a provider's own list of models, as PROVIDER/ID. */
#pragma once

#include "model/provider.h"

struct sync_counts {
    size_t listed, priced;
};

/* Call it before any thread exists. It changes nothing unless the whole list arrives. */
int models_sync(struct store *store, const struct provider *provider,
                struct sync_counts *ret_counts, struct error *err);
