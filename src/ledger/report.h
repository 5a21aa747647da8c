/* A team's credits as the API and the command line show them. */
#pragma once

#include "ledger/ledger.h"

/* The balance, the caps and the prices. */
int report_balance(struct store *store, const struct team *team, json_t **ret_report,
                   struct error *err);

/* Sums of usage. `query` may have the texts "by" (some of day, model, key and task, with commas),
 * "from" and "to" (days as YYYY-MM-DD, both included). */
int report_usage(struct store *store, const struct team *team, const json_t *query,
                 json_t **ret_report, struct error *err);

/* Either report as compact JSON, to be freed. Amounts have the digits that they were counted in. */
char *report_to_text(const json_t *report);

/* Every entry as CSV, oldest first, a page at a time. The store is free while `write` runs. */
int report_export(struct store *store, const struct team *team,
                  int (*write)(void *context, struct slice csv, struct error *err), void *context,
                  struct error *err);
