/* Blocks of host uids, one for each sandbox, shared out among all servers on the host. */
#pragma once

#include <sys/types.h>

#include "contract/instance.h"

/* A symbolic link per claimed block, from its first uid to its witness. */
#define UID_CLAIMS INSTANCE_RUN_ROOT "/uids"

/* The claim lasts as long as `witness` exists: the sandbox's cgroup, which cannot be removed
 * while it holds a process. Returns the first uid of the block. */
int uids_claim(const char *witness, uid_t *ret_first, struct error *err);
/* Tidies up after the witness has gone. With 0, for a block that is not known, it tidies all. */
void uids_release(uid_t first);

/* Gives the new user namespace of process `pid` this block, and returns that namespace. */
int uids_map(pid_t pid, uid_t first, int *ret_namespace_fd, struct error *err);

/* A descriptor for process `pid`, if that runs in a user namespace made of this block; or -ESRCH.
 */
int uids_open_process(uid_t first, pid_t pid);
