/* Writes what a sandbox has changed as a layer's tar stream. Only root can read an overlay's marks,
 * so this runs as root; it follows no link, and opens only folders and regular files. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct export_source {
    int upper_fd;  /* the overlay's upper folder */
    int merged_fd; /* the sandbox's root, for the contents of folders that were renamed */
    uid_t root_uid;
    const char *only; /* one name in the upper folder, or NULL for all */
};

int layer_export(const struct export_source *source, int tar_fd, struct error *err);
