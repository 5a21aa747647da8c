/* One repository of a registry or a mirror, as the OCI distribution specification has it: logging
 * in, retrying and resuming. For one thread. */
#pragma once

#include "image/fetch.h"
#include "image/job.h"

struct registry {
    struct fetcher fetcher;
    const char *url; /* before "/v2/" */
    const char *repository;
    bool gets_password;
    char *authorization; /* or NULL */
};

#define _auto_registry_ _cleanup_(registry_close)

/* For another thread, already logged in. */
struct registry registry_copy(const struct registry *registry);
void registry_close(struct registry *registry);

/* `reference` is a tag or "sha256:HEX". The buffer starts empty, and its ceiling is the limit. */
int registry_get_manifest(struct registry *registry, const char *reference, struct buffer *text,
                          struct error *err);
int registry_get_blob(struct registry *registry, const char *hex, struct buffer *text,
                      struct error *err);
/* Downloads and unpacks at once. `layer` comes with its id, and with the size of the download. */
int registry_get_layer(struct registry *registry, struct layer *layer, struct error *err);
