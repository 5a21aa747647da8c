#pragma once

#include "store/store.h"

/* Ends the sandboxes that were in the memory of a dead node, and charges each until that node's
 * last renewal. Those on disk stay paused. Call it in a transaction. */
int sandboxes_report_lost(struct store *store, const char *node_id, struct error *err);
