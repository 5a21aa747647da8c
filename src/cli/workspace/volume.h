/* A client's hold on one workspace, and copying files to it and from it. */
#pragma once

#include "cli/client/remote.h"
#include "cli/client/tree.h"

#define WORKSPACE_KEY_VARIABLE "AREIA_WORKSPACE_KEY"
#define VOLUME_KEY_MAX KIB

struct volume {
    struct remote remote;
    char *content_path;
    char *token_header, *key_header; /* the key's is NULL if the user gave none */
    struct tree_totals totals;
    int64_t bytes_max; /* of all that is downloaded */
};

#define _auto_volume_ _cleanup_(volume_close)

/* `volume` starts zeroed. The customer's key is in `key_file`, or else in the variable. */
int volume_connect(struct volume *volume, const char *key_file, struct error *err);
/* As volume_connect(), and makes ready for the calls below. */
int volume_open(struct volume *volume, const char *name, const char *key_file, struct error *err);
void volume_close(struct volume *volume);

struct volume_call {
    const char *method;
    const char *route; /* "file", "dir" or "path" */
    const char *path;  /* in the workspace */
    const char *query; /* optional: more of it, from "&" */
    FILE *upload;
    int (*receive)(void *context, struct slice piece, struct error *err);
    void *context;
};

/* Without `receive`, `ret_reply` may ask for the reply as JSON. */
int volume_perform(struct volume *volume, struct volume_call call, json_t **ret_reply,
                   struct error *err);
/* Counts what is not copied, and tells the user why. */
void volume_skip(struct volume *volume, const char *path, const char *reason);

/* Both work as `cp -r` does: into `target` if that is a folder, and else to that name. The local
 * path "-" is our standard input or output. */
int volume_put(struct volume *volume, const char *source, const char *target, struct error *err);
/* What the server sends may be anything. Nothing is written outside `target` or through a link in
 * it, and a file is replaced only by a whole one. */
int volume_get(struct volume *volume, const char *source, const char *target, struct error *err);
