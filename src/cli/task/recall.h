/* This user's last task and the local paths of its inputs, for --continue. They are kept here and
 * not on the server, which must have no say in which files are sent to it. */
#pragma once

#include "cli/client/remote.h"

/* {"taskID", "inputs"}, or NULL if there is none for this server and key. */
json_t *recall_load(const struct remote *remote);
/* `paths` is NULL-terminated. A failure only costs the convenience. */
void recall_store(const struct remote *remote, const char *id, const char *const *paths);
