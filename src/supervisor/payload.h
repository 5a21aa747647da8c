/* The files that travel inside the binary: the guest, the kernels and the template recipes. */
#pragma once

#include "contract/instance.h"

#define DEFAULT_CACHE "/var/cache/areia"
#define PAYLOAD_DIGEST_FILE "digest" /* among the unpacked files: payload_digest() */

/* Text that changes with the payload. For one thread. */
const char *payload_digest(void);

/* Moves this process to a mount namespace of its own, with a tmpfs on RUN/stage, and unpacks
 * the payload to RUN/stage/tools. Sandboxes keep their copy through an upgrade. */
int payload_unpack(const struct instance *instance, struct error *err);

/* After payload_unpack(): builds the named template, or with NULL the default ones, unless the
 * cache has them, and offers every built template to the instance. */
int payload_build_templates(const struct instance *instance, const char *cache, const char *name,
                            struct error *err);
