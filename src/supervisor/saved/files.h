/* Moving a sandbox's files between blocks of uids and between keys. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/slice.h"

/* A user namespace with no process, to give a mount the owners of this block. */
int files_open_block(uid_t root_uid, int *ret_namespace_fd, struct error *err);
/* Makes a detached mount show its ids as those of the block. The host's root has an id there too,
 * for the overlay's whiteouts and for us. */
int files_shift_owners(int mount_fd, uid_t root_uid, struct error *err);

/* Copies a tree into a folder, with all that an overlay needs: owners, times, holes, hard links
 * and extended attributes. It stays on one mount. Another sandbox can change even a frozen
 * one's tree, so for a save both mounts must follow no links. For a restore it
 * is enough that the target holds none. */
int files_copy(int from_folder, const char *name, int to_folder, struct error *err);

/* Creates a small file. */
int files_write(int folder, const char *name, struct slice contents, mode_t mode,
                struct error *err);
/* A detached copy of the one mount at a path, which must be attached; or a negative errno. */
int files_clone_mount(int folder, const char *path, struct error *err);
/* Likewise, of a mount at the top of a sandbox's tree. The copy follows no links. */
int files_borrow_mount(int guest_pidfd, const char *path, struct error *err);
/* Attaches a detached mount where nobody else sees it, so that parts of it can be cloned. From
 * then on the process has a mount namespace of its own, and is in `stage`. */
int files_attach(int mount_fd, const char *stage, struct error *err);
