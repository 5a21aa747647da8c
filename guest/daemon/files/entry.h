/* A file as the filesystem calls describe it. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "daemon/account.h"

/* Serves one call. Start from zeroes: it remembers the latest owner, which seldom changes. */
struct describer {
    bool is_brief; /* only name, type and path */
    uid_t uid;
    gid_t gid;
    char user[ACCOUNT_NAME_SIZE], group[ACCOUNT_NAME_SIZE];
};

int entry_describe(struct describer *describer, const char *path, json_t **ret_entry,
                   struct error *err);

/* -ENOENT, or -ENOTDIR for anything else that is not a directory or a link to one. */
int entry_require_directory(const char *path, struct error *err);
