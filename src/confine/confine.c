#include "confine/confine.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BIT(capability) (1ULL << (capability))
#define SANDBOX_CAPABILITIES                                                                      \
    (BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) | BIT(CAP_FSETID) | BIT(CAP_KILL) | \
     BIT(CAP_SETGID) | BIT(CAP_SETUID) | BIT(CAP_SETPCAP) | BIT(CAP_SETFCAP) |                    \
     BIT(CAP_NET_BIND_SERVICE) | BIT(CAP_SYS_CHROOT) | BIT(CAP_AUDIT_WRITE))

int confine_join_cgroups(const int *doors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (doors[i] >= 0 && write(doors[i], "0", 1) < 0)
            return -errno;
    return 0;
}

int confine_set_limits(void)
{
    static const struct {
        int resource;
        rlim_t value;
    } limits[] = {
        /* Unlike 0, a limit of 1 also keeps dumps from a handler such as systemd-coredump. */
        {RLIMIT_CORE, 1},
        {RLIMIT_NOFILE, 16384},
        {RLIMIT_NICE, 0},
        {RLIMIT_RTPRIO, 0},
    };

    for (size_t i = 0; i < sizeof limits / sizeof limits[0]; i++) {
        struct rlimit limit = {limits[i].value, limits[i].value};
        if (setrlimit(limits[i].resource, &limit) == 0)
            continue;

        /* The host's own limit is lower, and we may not raise it. */
        getrlimit(limits[i].resource, &limit);
        limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, limits[i].value);
        if (setrlimit(limits[i].resource, &limit) < 0)
            return -errno;
    }
    return 0;
}

int confine_keep_capabilities(uint64_t mask, uint64_t inheritable)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {
        {(uint32_t)mask, (uint32_t)mask, (uint32_t)inheritable},
        {mask >> 32, mask >> 32, inheritable >> 32},
    };

    /* EINVAL marks the end of the capabilities that this kernel knows. */
    for (unsigned capability = 0; capability < 64; capability++)
        if (!(mask & BIT(capability)) && prctl(PR_CAPBSET_DROP, capability) < 0) {
            if (errno != EINVAL)
                return -errno;
            break;
        }
    return syscall(SYS_capset, &header, sets) < 0 ? -errno : 0;
}

int confine_finish(const struct filter *filter)
{
    struct sock_fprog program = {filter->length, (struct sock_filter *)filter->code};

    /* The filter comes first: without no_new_privs, which would break sudo, loading it needs
     * CAP_SYS_ADMIN. */
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0)
        return -errno;
    return confine_keep_capabilities(SANDBOX_CAPABILITIES, 0);
}
