#include "lockdown/lockdown.h"

#include <errno.h>
#include <libgen.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "confine/seccomp.h"
#include "lockdown/landlock.h"

/* Each call is here in all its forms, since which one a C library uses depends on its release and
 * on the architecture. Any other gets ENOSYS, so that libraries fall back, as from clone3. */
static const char service_calls[] =
    /* files */
    "access chmod chown close close_range copy_file_range dup dup2 dup3 faccessat faccessat2 "
    "fadvise64 fallocate fchmod fchmodat fchmodat2 fchown fchownat fcntl fdatasync flock fstat "
    "fstatfs fsync ftruncate getcwd getdents64 link linkat lseek lstat memfd_create mkdir mkdirat "
    "newfstatat open openat openat2 pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 "
    "read readahead readlink readlinkat readv rename renameat renameat2 rmdir sendfile splice "
    "stat statfs statx sync_file_range tee umask unlink unlinkat utimensat write writev "
    /* waiting */
    "clock_nanosleep epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd2 futex "
    "futex_waitv nanosleep poll ppoll pselect6 restart_syscall sched_yield select timerfd_create "
    "timerfd_settime "
    /* memory, where new code is that of NSS and OpenSSL modules */
    "brk madvise membarrier mlock mlock2 mmap mprotect mremap msync munlock munmap "
    /* threads and signals */
    "exit exit_group gettid rseq rt_sigaction rt_sigpending rt_sigprocmask rt_sigreturn "
    "rt_sigtimedwait set_robust_list sigaltstack "
    /* questions */
    "clock_getres clock_gettime getcpu getegid geteuid getgid getgroups getpid getppid getrandom "
    "getresgid getresuid getrlimit getrusage gettimeofday getuid sched_getaffinity sysinfo time "
    "uname "
    /* sockets */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
    "recvmsg sendmmsg sendmsg sendto setsockopt shutdown";

/* What resolvers, NSS modules, OpenSSL and the allocator read, on the distributions that we know.
 */
static const char *const system_paths[] = {
    "/etc",         "/usr",
    "/lib",         "/lib64",
    "/proc",        "/sys/devices/system/cpu",
    "/dev/urandom", "/var/lib/ca-certificates",
    "/var/lib/sss", "/run/systemd/resolve",
};

/* Often links that lead out of /etc. */
static const char *const system_links[] = {"/etc/resolv.conf", "/etc/hosts"};
static const char *const path_variables[] = {"SSL_CERT_FILE", "SSL_CERT_DIR", "OPENSSL_CONF",
                                             "OPENSSL_MODULES", "LD_LIBRARY_PATH"};

static int allow_with(scmp_filter_ctx context, int call, struct scmp_arg_cmp condition)
{
    return seccomp_rule_add_array(context, SCMP_ACT_ALLOW, call, 1, &condition);
}

static int add_argument_rules(scmp_filter_ctx context)
{
    /* Not TIOCSTI above all: standard error may be the operator's terminal. */
    static const unsigned requests[] = {FIONREAD, FIONBIO, TIOCOUTQ, SIOCGIFINDEX, SIOCGIFNAME};

    int r = allow_with(context, SCMP_SYS(clone),
                       SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD | CLONE_NAMESPACES, CLONE_THREAD));
    /* The gateways of all servers on a host have one uid, so each is kept to itself. */
    r = r ?: allow_with(context, SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid()));
    r = r ?: allow_with(context, SCMP_SYS(prlimit64), SCMP_A0(SCMP_CMP_EQ, 0));
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(requests); i++)
        r = allow_with(context, SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_EQ, requests[i]));
    return r;
}

static int limit_calls(struct error *err)
{
    scmp_filter_ctx context = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    if (!context)
        return fail(err, -ENOMEM, "libseccomp cannot start");

    int r = seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));
    r = r ?: seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    r = r ?: seccomp_add_names(context, service_calls, SCMP_ACT_ALLOW);
    r = r ?: seccomp_add_socket_rules(context);
    r = r ?: add_argument_rules(context);
    r = r ?: seccomp_load(context);
    seccomp_release(context);
    return r < 0 ? fail_code(err, r, "load the seccomp filter") : 0;
}

/* A rule holds to an inode, and certificates and resolv.conf are renewed by putting a new file in
 * the place of the old. So it is their folder that is allowed, unless that is "/". */
static int allow_place(const struct landlock *rules, const char *path, struct error *err)
{
    _auto_free_ char *copy = xstrdup(path);
    _auto_free_ char *folder = realpath(dirname(copy), NULL);
    struct stat st;

    bool is_folder = stat(path, &st) == 0 && S_ISDIR(st.st_mode);
    bool is_enough = is_folder || !folder || strcmp(folder, "/") == 0;
    return landlock_allow(rules, is_enough ? path : folder, LANDLOCK_READ, err);
}

static int allow_named(const struct landlock *rules, struct slice paths, char separator,
                       struct error *err)
{
    for (struct slice field; slice_take_field(&paths, separator, &field);) {
        _auto_free_ char *path = slice_dup(field);
        _auto_free_ char *target = realpath(path, NULL);

        if (*path &&
            (allow_place(rules, path, err) < 0 || (target && allow_place(rules, target, err) < 0)))
            return err->code;
    }
    return 0;
}

static int limit_files(const struct lockdown *lockdown, struct error *err)
{
    _cleanup_(landlock_close) struct landlock rules = {.fd = -1};

    int r = landlock_open(&rules, err);
    if (r == -EOPNOTSUPP) {
        log_warning("%s, so only file modes limit what this process can open", err->message);
        return 0;
    }

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(system_paths); i++)
        r = landlock_allow(&rules, system_paths[i], LANDLOCK_READ, err);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(system_links); i++)
        r = allow_named(&rules, slice_of(system_links[i]), '\0', err);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(path_variables); i++)
        r = allow_named(&rules, slice_of(getenv(path_variables[i]) ?: ""), ':', err);
    r = r ?: allow_named(&rules, lockdown->named, '\0', err);
    if (r == 0 && lockdown->shared)
        r = landlock_allow(&rules, lockdown->shared, LANDLOCK_READ, err);
    r = r ?: landlock_allow(&rules, "/dev/null", LANDLOCK_CHANGE, err);
    r = r ?: landlock_allow(&rules, lockdown->home, LANDLOCK_CHANGE, err);
    return r ?: landlock_enforce(&rules, err);
}

int lockdown_enter(const struct lockdown *lockdown, struct error *err)
{
    return limit_files(lockdown, err) ?: limit_calls(err);
}
