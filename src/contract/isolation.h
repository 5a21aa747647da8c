/* The names of the isolation levels, and of what runs VMs. */
#pragma once

#include "contract/protocol.h"

const char *isolation_name(uint32_t level);
/* `setting` is what the message calls the source of `name`. */
int isolation_parse(const char *name, const char *setting, uint32_t *ret_level, struct error *err);

enum vm_accel {
    VM_ACCEL_KVM,
    VM_ACCEL_TCG,
};

/* The value of --vm-accel, or NULL if it is not set. */
int vm_accel_parse(const char *name, uint32_t *ret_accel, struct error *err);
