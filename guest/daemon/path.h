/* Paths as clients give them. */
#pragma once

#include <sys/stat.h>

#include "daemon/account.h"

/* Makes a path absolute and drops its "." and "..", by its text alone. The empty path is
 * `workdir`, or home if that is NULL; "~" and relative paths start from home. */
int path_expand(const char *path, const char *home, const char *workdir,
                char absolute[static PATH_MAX], struct error *err);
/* The same in this sandbox. */
int path_resolve(const char *path, const struct account *account, char absolute[static PATH_MAX],
                 struct error *err);

/* Of a resolved path. */
const char *path_name(const char *path);

/* Under fs.protected_symlinks not even root may follow a user's link in /tmp, if the path ends with
 * it. Returns a new path to the same place that does not end with such a link. */
char *path_follow(const char *path);
/* stat() of that. */
int path_stat(const char *path, struct stat *ret_st);

/* Both give the directories that they make to `owner`. The first makes `path` too. */
int path_make_directories(const char *path, const struct account *owner, struct error *err);
int path_make_parents(const char *path, const struct account *owner, struct error *err);

/* As open(), but it refuses all except regular files (-EISDIR, -EINVAL). Returns the descriptor. */
int path_open_file(const char *path, int flags, struct error *err);
