/* `areia doctor`: whether Linux boots in a VM. /dev/kvm may open and still not work. */
#pragma once

#include "base/error.h"

/* For a child, in a scratch folder of its own mount namespace. Leaves a remark on success. */
int doctor_boot_vm(const char *cache, const char *accel_name, struct error *err);
