#pragma once

#include "store/store.h"

/* Copies every table of a store on SQLite, which nobody may be writing, into an empty store.
 * Call it in a transaction of `to`. Returns the number of rows. */
int store_copy(struct store *from, struct store *to, struct error *err);
