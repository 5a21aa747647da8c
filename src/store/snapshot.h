#pragma once

#include "base/error.h"

/* The one file that a store needs, once it is closed. */
#define STORE_FILE "areia.db"

/* Copies the store in `folder`, as it is at one moment, to the empty folder `target`. Writers in
 * other processes go on meanwhile. */
int store_snapshot(const char *folder, const char *target, struct error *err);
