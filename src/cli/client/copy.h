/* Copies a file or a folder as `cp -r` does: into `target` if that is a folder, and else to that
 * name. A source that ends in "/." stands for a folder's contents. */
#pragma once

#include "cli/client/remote.h"
#include "cli/client/tree.h"

#define COPY_DEFAULT_MAX_MB "10240"

struct copy {
    const struct remote_sandbox *sandbox;
    const char *user;  /* whose home counts, and who owns what is uploaded; optional */
    int64_t bytes_max; /* of all that is downloaded */
    struct tree_totals totals;
};

int copy_upload(struct copy *copy, const char *source, const char *target, struct error *err);
int copy_download(struct copy *copy, const char *source, const char *target, struct error *err);
