/* Calls to a VM's monitor, for the gateway and for root's workers. */
#pragma once

#include "contract/instance.h"
#include "contract/vm.h"

#define VM_PATIENCE_MS 25000 /* for an answer */

/* Returns the VM's answer, or -ESRCH if there is none. `ret_fd`, unless it is NULL, gets the
 * non-blocking stream that follows: for VM_CALL_PORT the connection, and for VM_CALL_EXPORT a tar
 * of the changed files, with OCI whiteouts. */
int vm_call(const struct instance *instance, const char *id, const struct vm_call *call,
            int64_t deadline, int *ret_fd, struct error *err);

/* The second half of vm_call(), on a connection that the caller has made. */
int vm_call_await_answer(int fd, int64_t deadline, struct error *err);
