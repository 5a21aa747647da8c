/* A build on the server, through the same routes as the SDKs use. */
#pragma once

#include "base/json.h"
#include "base/options.h"

/* Numbers are 0, and texts NULL, where the server's default is wanted. */
struct remote_build_settings {
    const char *start, *ready;
    struct option_list commands;
    int64_t cpu, memory_mb;
    bool no_cache;
};

extern const struct option_spec remote_build_options[];

/* Adds the settings to `recipe`, which names a base, and prints the log until the build ends.
 * `archive` is the path of an image to send as the base, or NULL. */
int remote_build(const char *name, const struct remote_build_settings *settings, json_t *recipe,
                 const char *archive, struct error *err);
