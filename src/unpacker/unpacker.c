#include "unpacker/unpacker.h"

#include <errno.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "confine/confine.h"
#include "unpacker/extract.h"

#define MEMORY_MAX (512 * MIB)
#define CPU_SECONDS_MAX 1800
#define FILE_CAPABILITIES                                                                     \
    (1ULL << CAP_CHOWN | 1ULL << CAP_DAC_OVERRIDE | 1ULL << CAP_FOWNER | 1ULL << CAP_FSETID | \
     1ULL << CAP_SETFCAP)

static int load_filter(void)
{
    static const char *const calls[] = {
        "read",   "pwrite64",  "close",     "lseek",      "fstat",     "newfstatat", "fstatfs",
        "openat", "openat2",   "mkdirat",   "mknodat",    "symlinkat", "linkat",     "unlinkat",
        "fchmod", "fchownat",  "fsetxattr", "ftruncate",  "utimensat", "brk",        "munmap",
        "mremap", "getrandom", "futex",     "exit_group",
    };
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    if (!filter)
        return -ENOMEM;

    int r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1,
                             SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(calls); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(calls[i]), 0);
    return r ?: seccomp_load(filter);
}

static int set_limit(int resource, rlim_t value)
{
    return setrlimit(resource, &(struct rlimit){value, value});
}

static int confine(struct error *err)
{
    /* The layer is not the root, or the C library could be made to load modules from it. */
    if (fchdir(UNPACKER_FD_EMPTY) < 0 || chroot(".") < 0 ||
        close_range(UNPACKER_FD_REPORT, UNPACKER_FD_EMPTY, 0) < 0 ||
        set_limit(RLIMIT_DATA, MEMORY_MAX) < 0 || set_limit(RLIMIT_CPU, CPU_SECONDS_MAX) < 0 ||
        set_limit(RLIMIT_NOFILE, 16) < 0 || confine_keep_capabilities(FILE_CAPABILITIES, 0) < 0)
        return fail_errno(err, "confine the unpacker");
    umask(0);

    int r = load_filter();
    return r < 0 ? fail_code(err, r, "confine the unpacker") : 0;
}

int unpacker_run(struct error *err)
{
    struct unpacker_report *report = getpid() == 1 ? unpacker_map_report(UNPACKER_FD_REPORT) : NULL;
    struct extracted result = {.opaque = BUFFER(OPAQUE_MAX)};

    if (!report)
        return fail(err, -EINVAL, "only the supervisor starts the unpacker");
    if (confine(&report->error) < 0 || layer_extract(UNPACKER_FD_INPUT, UNPACKER_FD_TREE,
                                                     &report->limits, &result, &report->error) < 0)
        _exit(1);
    report->bytes = result.bytes;
    report->opaque_length = result.opaque.len;
    memcpy(report->opaque, buffer_text(&result.opaque), result.opaque.len);
    _exit(0);
}
