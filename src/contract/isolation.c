#include "contract/isolation.h"

#include <errno.h>
#include <string.h>

static const char *const names[ISOLATION_COUNT] = {
    [ISOLATION_NAMESPACE] = "namespace",
    [ISOLATION_MICROVM] = "microvm",
};

const char *isolation_name(uint32_t level)
{
    return level < ISOLATION_COUNT ? names[level] : "unknown";
}

int isolation_parse(const char *name, const char *setting, uint32_t *ret_level, struct error *err)
{
    for (uint32_t level = 0; level < ISOLATION_COUNT; level++)
        if (strcmp(name, names[level]) == 0) {
            *ret_level = level;
            return 0;
        }
    return fail(err, -EINVAL, "%s must be namespace or microvm", setting);
}

int vm_accel_parse(const char *name, uint32_t *ret_accel, struct error *err)
{
    name = name ?: "kvm";
    if (strcmp(name, "kvm") != 0 && strcmp(name, "tcg") != 0)
        return fail(err, -EINVAL, "--vm-accel must be kvm or tcg");
    *ret_accel = strcmp(name, "tcg") == 0 ? VM_ACCEL_TCG : VM_ACCEL_KVM;
    return 0;
}
