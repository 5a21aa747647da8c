/* The system calls that a sandbox may make. */
#pragma once

#include "supervisor/namespace/confine.h"

#include "base/error.h"

/* Compiling takes milliseconds, so the supervisor does it once. */
int seccomp_compile(struct filter *ret_filter, struct error *err);

/* Keeps the caller from mapping memory that its kernels could not have mapped. */
int seccomp_load_for_zygote(struct error *err);
