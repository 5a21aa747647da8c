/* What `areia run` and `areia ask` order alike: a sandbox, its packages, inputs and outputs. */
#pragma once

#include "cli/client/session.h"

struct order_settings {
    struct create_settings create;
    const char *out, *workspace;
    struct option_list env, apt, pip, npm, inputs;
    int64_t max_size_mb;
    bool writable, no_workspace;
};

extern const struct option_spec order_options[];

/* Adds all but the inputs to `request`. What the user did not ask for is left to the server. */
int order_describe(const struct order_settings *settings, const char *default_template,
                   json_t *request, struct error *err);
int order_set_texts(json_t *request, const char *key, const char *const *items, size_t count,
                    struct error *err);

/* The header line with the workspace's customer key, to be freed; NULL if the user has none. */
int order_key_header(char **ret_header, struct error *err);
/* Makes `call` with `request` as its body, and the NULL-terminated `paths` as a parcel after it. */
int order_submit(struct remote *remote, struct remote_call call, const json_t *request,
                 const char *const *paths, struct error *err);
