/* A file that is being uploaded. It ends up whole or not at all. */
#pragma once

#include <jansson.h>

#include "base/slice.h"
#include "daemon/job.h"

#define SINK_HELPER_ARGUMENT "--copy-upload"
#define _auto_sink_ _cleanup_(sink_discard)

struct sink;

/* Makes the parents, and makes or empties the file. Both go to `owner`. An earlier sink of
 * the same file is overtaken: it goes on to succeed or fail without touching the file again. */
int sink_open(const char *path, const struct account *owner, struct sink **ret_sink,
              struct error *err);
int sink_write(struct sink *sink, struct slice bytes, struct error *err);
/* On success the sink is freed and the file stays. */
int sink_commit(struct sink **sink, const json_t *metadata, struct error *err);
/* Frees the sink and removes its file. */
void sink_discard(struct sink **sink);

/* Copies standard input to standard output, and returns 0 or an errno. */
int sink_helper_run(void);
