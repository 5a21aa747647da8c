/* Opens paths that someone else chose, or in trees that someone else controls. A failure is -1 and
 * leaves errno. */
#pragma once

#include <linux/openat2.h>

/* openat2(), close-on-exec. */
int open_resolved(int dir_fd, const char *path, struct open_how how);
/* A folder, to read, that is below `root` and on its file system. */
int open_folder_beneath(int root, const char *path, unsigned long long more_resolve_flags);
