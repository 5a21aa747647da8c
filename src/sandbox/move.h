/* Paused sandboxes change nodes: their state is in the object store, so only a row does. A draining
 * node gives its own away, and those of a dead node go to the first node that is asked for them. */
#pragma once

#include "sandbox/sandbox.h"

/* As sandbox_find_any(), and takes in one that has been given to this node or has no live owner. */
struct sandbox *sandbox_find_or_adopt(struct sandboxes *all, struct slice id);

/* Private to src/sandbox. Both start a thread, if there is a cluster with an object store. */
int arrivals_start(struct sandboxes *all, struct error *err);
int drain_start(struct sandboxes *all, struct error *err);
/* Resumes one that was paused only to be moved. */
int arrival_resume(struct sandboxes *all, const struct sandbox *sandbox, struct error *err);
