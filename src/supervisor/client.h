/* Calls to the supervisor. All are safe from any thread and have a deadline. A sandbox that is
 * unknown, or that has ended where a running one is needed, is -ESRCH. */
#pragma once

#include "supervisor/instance.h"
#include "supervisor/protocol.h"

/* On return the guest's socket and log exist. -ENOENT: no such template. -EBUSY: the host is
 * full. -EINVAL: the size can never fit. The messages are fit to show to a client. */
int supervisor_create(const struct instance *instance, const struct sandbox_spec *spec,
                      int64_t timeout_ms, char ret_id[static SANDBOX_ID_SIZE], struct error *err);

/* The supervisor ends the sandbox this long from now, whatever becomes of the gateway. */
int supervisor_set_timeout(const struct instance *instance, const char *id, int64_t timeout_ms,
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
 * namespace/redirect.h. Unused entries are -1. */
#define NETWORK_FDS_MAX 4
int supervisor_network(const struct instance *instance, const char *id,
                       int ret_fds[static NETWORK_FDS_MAX], struct error *err);

/* Opens --tls-cert and --tls-key afresh. They may be readable by root alone. */
int supervisor_tls_files(const struct instance *instance, int *ret_cert_fd, int *ret_key_fd,
                         struct error *err);

/* For root: ends every sandbox, then the server. */
int supervisor_stop(const struct instance *instance, struct error *err);
