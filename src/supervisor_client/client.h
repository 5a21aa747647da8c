/* Calls to the supervisor. All are safe from any thread and have a deadline. A sandbox that is
 * unknown, or that has ended where a running one is needed, is -ESRCH. */
#pragma once

#include <stdbool.h>

#include "contract/instance.h"
#include "contract/network.h"
#include "contract/protocol.h"

/* On return the guest's socket and log exist. -ENOENT: no such template. -EBUSY: the host is
 * full. -EINVAL: the size can never fit. The messages are fit to show to a client. */
int supervisor_create(const struct instance *instance, const struct sandbox_spec *spec,
                      int64_t timeout_ms, char ret_id[static SANDBOX_ID_SIZE], struct error *err);

/* Sees to it that such a VM starts without a boot. -EBUSY until then: call again. */
int supervisor_bake(const struct instance *instance, const struct sandbox_spec *spec,
                    struct error *err);
/* The same for the default templates, in the background. */
int supervisor_expect_vms(const struct instance *instance, struct error *err);

/* The supervisor ends the sandbox this long from now, whatever becomes of the gateway. */
int supervisor_set_timeout(const struct instance *instance, const char *id, int64_t timeout_ms,
                           struct error *err);

/* A frozen sandbox keeps its memory, gets no CPU and has no deadline; supervisor_set_timeout() is
 * -ESRCH for it. Freezing or thawing twice does no harm. */
int supervisor_freeze(const struct instance *instance, const char *id, struct error *err);
int supervisor_thaw(const struct instance *instance, const char *id, int64_t timeout_ms,
                    struct error *err);
/* Whether its deadlines freeze the sandbox instead of ending it. supervisor_await_end()
 * reports each such freeze once, with END_NONE. */
int supervisor_freeze_at_deadline(const struct instance *instance, const char *id, bool freezes,
                                  struct error *err);

/* Returns once the sandbox has been sent SIGKILL. Its teardown follows. */
int supervisor_kill(const struct instance *instance, const char *id, struct error *err);

/* Works for an ended sandbox too, until it is forgotten. */
int supervisor_status(const struct instance *instance, const char *id,
                      struct sandbox_status *ret_status, struct error *err);

/* Walks the sandboxes in order of id, ended ones included, from after = "" until -ESRCH. */
int supervisor_next(const struct instance *instance, const char *after,
                    struct sandbox_status *ret_status, struct error *err);

/* Waits for a sandbox that has ended and has been erased; -ETIMEDOUT if none comes. The same one
 * is reported, across restarts too, until supervisor_forget() says that its end is stored. */
int supervisor_await_end(const struct instance *instance, int64_t timeout_ms,
                         struct sandbox_status *ret_status, struct error *err);
int supervisor_forget(const struct instance *instance, const char *id, struct error *err);

/* An unconnected, non-blocking TCP socket (AF_INET or AF_INET6) in the sandbox's network. */
int supervisor_socket(const struct instance *instance, const char *id, int family, int *ret_fd,
                      struct error *err);

/* For egress: the sockets that receive all of the sandbox's outbound traffic, in the order of
 * contract/network.h. Unused entries are -1. */
int supervisor_network(const struct instance *instance, const char *id,
                       int ret_fds[static NETWORK_FDS_MAX], struct error *err);

/* Opens --tls-cert and --tls-key afresh. They may be readable by root alone. */
int supervisor_tls_files(const struct instance *instance, int *ret_cert_fd, int *ret_key_fd,
                         struct error *err);

/* Between supervisor_await_end() and supervisor_forget(): the files that the sandbox changed
 * outside its workspaces, as protocol.h describes. Read it with pread(). -ENODATA if the
 * supervisor was restarted in between. */
int supervisor_changes(const struct instance *instance, const char *id, int *ret_fd,
                       struct error *err);

/* Makes an existing file or folder of a running sandbox read-only, for good. A path here and
 * below is absolute and has no symbolic link or ".."; otherwise -EINVAL. */
int supervisor_read_only(const struct instance *instance, const char *id, const char *path,
                         struct error *err);

/* The supervisor knows a workspace only as an image with an id, and keeps no key.
 *   -ENOENT no such image       -EKEYREJECTED wrong key   -EUCLEAN damaged
 *   -ENOSPC the host is full    -EBUSY in use by a sandbox, after waiting 3 s for it */
int supervisor_workspace_create(const struct instance *instance, const char *workspace,
                                const uint8_t key[static DISK_KEY_SIZE], uint32_t size_mb,
                                struct error *err);
/* Until the sandbox ends. `path` is made if it is missing, and cannot be inside another mount. */
int supervisor_workspace_mount(const struct instance *instance, const char *id,
                               const char *workspace, const uint8_t key[static DISK_KEY_SIZE],
                               const char *path, bool read_only, struct error *err);
/* -EBUSY only on a host that lacks CAP_SYS_RESOURCE. */
int supervisor_workspace_grow(const struct instance *instance, const char *workspace,
                              uint32_t size_mb, struct error *err);
/* Makes or replaces `target`, which must not be in use, with a consistent copy under the same
 * key. So a checkpoint is a copy to a new id, and restoring one is a copy back. */
int supervisor_workspace_copy(const struct instance *instance, const char *workspace,
                              const char *target, struct error *err);
/* One that is missing is no failure. */
int supervisor_workspace_delete(const struct instance *instance, const char *workspace,
                                struct error *err);

/* For root: ends every sandbox, then the server. Without `force`, -EBUSY if one is frozen. */
int supervisor_stop(const struct instance *instance, bool force, struct error *err);
