/* Watches whose events wait in a queue until a client asks for them. */
#pragma once

#include "base/buffer.h"
#include "daemon/files/watch.h"

#define WATCHER_ID_SIZE 22

/* Takes over the watch. */
int watchers_add(struct watch *watch, char id[static WATCHER_ID_SIZE], struct error *err);

/* Both give -ENOENT for an unknown id. The first empties the queue into `out`, with commas between
 * the events. A watcher that has lost events gives those before the loss, and from then on fails.
 */
int watchers_drain(const char *id, struct buffer *out, struct error *err);
int watchers_remove(const char *id, struct error *err);
