/* The system calls that a sandbox may make. */
#pragma once

#include <seccomp.h>

#include "confine/confine.h"

#include "base/error.h"

#define CLONE_NAMESPACES                                                                          \
    (CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUSER | \
     CLONE_NEWUTS)

/* Compiling takes milliseconds, so the supervisor does it once. */
int seccomp_compile(struct filter *ret_filter, struct error *err);

/* Keeps the caller from mapping memory that its kernels could not have mapped. */
int seccomp_load_for_zygote(struct error *err);

/* Parts that the services' filter shares. `list` is names with a space between them. */
int seccomp_add_names(scmp_filter_ctx context, const char *list, uint32_t action);
int seccomp_add_socket_rules(scmp_filter_ctx context);
