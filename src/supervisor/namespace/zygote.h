/* A template's zygote: a Python process with the heavy packages imported, which forks a kernel
 * into each new sandbox. It never sees tenant data. */
#pragma once

#include "base/error.h"
#include "confine/confine.h"
#include "contract/zygote.h"
#include "supervisor/cgroup/cgroup.h"

/* Returns its socket, and does not wait for the imports, which include `modules` ("a,b.c" or "").
 * It exits when the socket is closed. */
int zygote_start(const char *stage, const char *template_root, const char *modules,
                 const struct filter *filter, int *ret_socket, struct error *err);

/* Returns when the kernel is confined, or when it is clear that none will come. No tenant code
 * may run in the sandbox before that, for it could stop the zygote's helpers. */
int zygote_fork_kernel(int zygote_socket, int guest_pidfd, uid_t root_uid, int kernel_socket,
                       const struct cgroup_doors *doors, struct error *err);
