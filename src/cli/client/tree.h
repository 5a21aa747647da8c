/* A folder's contents as a tar stream, in either direction. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/error.h"

#define TREE_ENTRIES_MAX 1000000

struct tree_totals {
    int64_t files, bytes, skipped;
};

/* Files, folders and symbolic links, which are not followed. */
int tree_pack(const char *folder, int archive_fd, struct tree_totals *totals, struct error *err);

/* It is asked about everything inside a folder. */
struct tree_filter {
    bool (*admits)(const void *context, const char *path, const struct stat *st);
    const void *context;
};

/* Several files and folders, each under the name that tree_name_of() gives it. */
int tree_pack_named(const char *const *paths, const struct tree_filter *filter, int archive_fd,
                    struct tree_totals *totals, struct error *err);
/* The last part of a path, to be freed. Empty if that is ".", ".." or "/". */
char *tree_name_of(const char *path);

/* For an archive from a sandbox, which may be anything. Nothing is written outside `folder_fd` or
 * through a link. Owners and special bits are dropped. Devices, hard links, and symbolic links
 * that could lead out of the folder are skipped with a warning. */
int tree_unpack(int archive_fd, int folder_fd, int64_t bytes_max, struct tree_totals *totals,
                struct error *err);
