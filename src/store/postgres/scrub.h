/* A deleted or replaced row stays in its table's file until other rows take its place, which in a
 * small, quiet table is never. So small tables that hold ciphertext are rewritten after a change.
 */
#pragma once

#include "store/store.h"

typedef int scrub_runner(struct store *store, const char *statement, struct error *err);

/* `run` takes a statement that is not a constant, outside any transaction. */
int scrub_changed_tables(struct store *store, scrub_runner *run, struct error *err);
