/* Steps that no client waits for, and that must be done all the same: giving back credits, rows and
 * images while the store or the supervisor fails. Private to this folder.
 *
 * They are kept in memory only, because a new gateway finds all such leftovers by itself. */
#pragma once

#include "sandbox/lifecycle.h"

/* Runs with no lock held, and must do no harm if there is nothing left to do. */
typedef int retry_step(struct sandboxes *all, const char *id, int64_t number, struct error *err);

/* Runs `step` until it succeeds. If it is waiting for this id already, it keeps its `number`. */
void retry_later(retry_step *step, const char *id, int64_t number);

/* The thread that runs them. */
void *retry_forever(void *all);
