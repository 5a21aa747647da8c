/* A folder's contents as a tar stream, in either direction. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define TREE_ENTRIES_MAX 1000000

struct tree_totals {
    int64_t files, bytes, skipped;
};

/* Files, folders and symbolic links, which are not followed. */
int tree_pack(const char *folder, int archive_fd, struct tree_totals *totals, struct error *err);

/* For an archive from a sandbox, which may be anything. Nothing is written outside `folder_fd` or
 * through a link. Owners and special bits are dropped. Devices, hard links, and symbolic links
 * that could lead out of the folder are skipped with a warning. */
int tree_unpack(int archive_fd, int folder_fd, int64_t bytes_max, struct tree_totals *totals,
                struct error *err);
