#include "confine/seccomp.h"

#include <errno.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"

/* Names that this architecture lacks are passed over. A call in neither list gets ENOSYS, which
 * makes libraries fall back to an older one. That is wanted for clone3, whose flags a filter
 * cannot read, and for io_uring. */
static const char allowed[] =
    /* files */
    "access chdir chmod chown chroot close close_range copy_file_range creat dup dup2 dup3 "
    "faccessat faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat "
    "fcntl fdatasync fgetxattr flistxattr flock fremovexattr fsetxattr fstat fstatfs fsync "
    "ftruncate futimesat getcwd getdents getdents64 getxattr lchown lgetxattr link linkat "
    "listxattr llistxattr lremovexattr lseek lsetxattr lstat mkdir mkdirat mknod mknodat "
    "newfstatat open openat openat2 pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 "
    "read readahead readlink readlinkat readv removexattr rename renameat renameat2 rmdir "
    "sendfile setxattr splice stat statfs statx symlink symlinkat sync_file_range syncfs tee "
    "truncate umask unlink unlinkat utime utimensat utimes write writev "
    /* waiting and events */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
    "futex futex_waitv inotify_add_watch inotify_init inotify_init1 inotify_rm_watch poll ppoll "
    "pselect6 select signalfd signalfd4 timerfd_create timerfd_gettime timerfd_settime "
    /* memory */
    "brk get_mempolicy madvise mbind membarrier memfd_create mincore mlock mlock2 mlockall "
    "mprotect mremap msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect "
    "set_mempolicy "
    /* processes, and debugging them */
    "arch_prctl execve execveat exit exit_group fork get_robust_list getcpu getpgid getpgrp "
    "getpid getppid getpriority getrlimit getrusage getsid gettid ioprio_get ioprio_set "
    "pidfd_open prctl process_vm_readv process_vm_writev ptrace rseq "
    "sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr "
    "sched_getparam sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr "
    "sched_setparam sched_setscheduler sched_yield set_robust_list set_tid_address setpgid "
    "setpriority setsid vfork wait4 waitid "
    /* identity, and confining oneself further */
    "capget capset getegid geteuid getgid getgroups getresgid getresuid getuid "
    "landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp setfsgid setfsuid "
    "setgid setgroups setregid setresgid setresuid setreuid setuid "
    /* signals */
    "alarm kill pause pidfd_send_signal restart_syscall rt_sigaction rt_sigpending "
    "rt_sigprocmask rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait "
    "rt_tgsigqueueinfo sigaltstack tgkill tkill "
    /* time and the machine */
    "clock_getres clock_gettime clock_nanosleep getitimer getrandom gettimeofday nanosleep "
    "setitimer sysinfo time timer_create timer_delete timer_getoverrun timer_gettime "
    "timer_settime times uname "
    /* sockets */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
    "recvmsg sendmmsg sendmsg sendto setsockopt shutdown "
    /* System V and POSIX IPC */
    "mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv "
    "msgsnd semctl semget semop semtimedop shmat shmctl shmdt shmget";

/* These exist but are not for sandboxes, and EPERM says so more plainly. */
static const char refused[] =
    "acct add_key adjtimex bpf clock_adjtime clock_settime delete_module fanotify_init "
    "finit_module fsconfig fsmount fsopen fspick init_module ioperm iopl kexec_file_load "
    "kexec_load keyctl mount mount_setattr move_mount name_to_handle_at open_by_handle_at "
    "open_tree perf_event_open pivot_root quotactl reboot request_key setdomainname sethostname "
    "setns settimeofday swapoff swapon syslog umount2 userfaultfd vhangup";

/* It would flush every disk of the host, and sandboxes' disks are never durable. */
static const char ignored[] = "sync";

int seccomp_add_names(scmp_filter_ctx context, const char *list, uint32_t action)
{
    for (struct slice names = slice_of(list), name; slice_take_field(&names, ' ', &name);) {
        char text[32];
        int number = slice_copy(name, text, sizeof text) ? seccomp_syscall_resolve_name(text) : -1;
        int r = number < 0 ? 0 : seccomp_rule_add(context, action, number, 0);
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_namespace_rules(scmp_filter_ctx context)
{
    /* New namespaces would open much more of the kernel to root in a sandbox. */
    const uint64_t namespaces = CLONE_NAMESPACES;
    const int calls[] = {SCMP_SYS(clone), SCMP_SYS(unshare)};
    int r = 0;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(calls); i++) {
        r = seccomp_rule_add(context, SCMP_ACT_ALLOW, calls[i], 1,
                             SCMP_A0(SCMP_CMP_MASKED_EQ, namespaces, 0));
        for (uint64_t flag = 1; r == 0 && flag <= namespaces; flag <<= 1)
            if (flag & namespaces)
                r = seccomp_rule_add(context, SCMP_ACT_ERRNO(EPERM), calls[i], 1,
                                     SCMP_A0(SCMP_CMP_MASKED_EQ, flag, flag));
    }
    return r;
}

/* Families, types and protocols are listed, because naming a rare one loads its module. */
int seccomp_add_socket_rules(scmp_filter_ctx context)
{
    static const unsigned internet[][2] = {
        {SOCK_STREAM, 0}, {SOCK_STREAM, IPPROTO_TCP}, {SOCK_DGRAM, 0}, {SOCK_DGRAM, IPPROTO_UDP}};
    /* sudo goes on without auditing on that error, and stops on others. */
    static const unsigned netlink[][2] = {{NETLINK_ROUTE, SCMP_ACT_ALLOW},
                                          {NETLINK_SOCK_DIAG, SCMP_ACT_ALLOW},
                                          {NETLINK_AUDIT, SCMP_ACT_ERRNO(EPROTONOSUPPORT)}};
    const uint64_t type_without_flags = 0xf;

    int r = seccomp_rule_add(context, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1,
                             SCMP_A0(SCMP_CMP_EQ, AF_UNIX));
    r = r
            ?: seccomp_rule_add(context, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), 1,
                                SCMP_A0(SCMP_CMP_EQ, AF_UNIX));
    for (size_t i = 0; r == 0 && i < 2 * ARRAY_SIZE(internet); i++)
        r = seccomp_rule_add(context, SCMP_ACT_ALLOW, SCMP_SYS(socket), 3,
                             SCMP_A0(SCMP_CMP_EQ, i % 2 ? AF_INET6 : AF_INET),
                             SCMP_A1(SCMP_CMP_MASKED_EQ, type_without_flags, internet[i / 2][0]),
                             SCMP_A2(SCMP_CMP_EQ, internet[i / 2][1]));
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(netlink); i++)
        r = seccomp_rule_add(context, netlink[i][1], SCMP_SYS(socket), 2,
                             SCMP_A0(SCMP_CMP_EQ, AF_NETLINK), SCMP_A2(SCMP_CMP_EQ, netlink[i][0]));
    return r;
}

/* Lowering the limit on core dumps would send them to the host's handler (see confine.c), so
 * changing it only seems to work. */
static int add_limit_rules(scmp_filter_ctx context)
{
    const struct scmp_arg_cmp is_core = SCMP_A1(SCMP_CMP_EQ, RLIMIT_CORE);

    int r = seccomp_rule_add(context, SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), 2, is_core,
                             SCMP_A2(SCMP_CMP_EQ, 0));
    r = r
            ?: seccomp_rule_add(context, SCMP_ACT_ERRNO(0), SCMP_SYS(prlimit64), 2, is_core,
                                SCMP_A2(SCMP_CMP_NE, 0));
    for (unsigned resource = 0; r == 0 && resource < RLIM_NLIMITS; resource++) {
        r = seccomp_rule_add(context, resource == RLIMIT_CORE ? SCMP_ACT_ERRNO(0) : SCMP_ACT_ALLOW,
                             SCMP_SYS(setrlimit), 1, SCMP_A0(SCMP_CMP_EQ, resource));
        if (r == 0 && resource != RLIMIT_CORE)
            r = seccomp_rule_add(context, SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), 1,
                                 SCMP_A1(SCMP_CMP_EQ, resource));
    }
    return r;
}

static int add_other_argument_rules(scmp_filter_ctx context)
{
    static const unsigned personalities[] = {PER_LINUX, ADDR_NO_RANDOMIZE, 0xffffffff /* asks */};
    int r = 0;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(personalities); i++)
        r = seccomp_rule_add(context, SCMP_ACT_ALLOW, SCMP_SYS(personality), 1,
                             SCMP_A0(SCMP_CMP_EQ, personalities[i]));
    /* Any ioctl but TIOCSETD, which loads line disciplines. The kernel reads only 32 bits of the
     * request, so "not equal" has to be said bit by bit. */
    for (uint32_t bit = 1; r == 0 && bit != 0; bit <<= 1)
        r = seccomp_rule_add(context, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
                             SCMP_A1(SCMP_CMP_MASKED_EQ, bit, ~(uint32_t)TIOCSETD & bit));
    return r;
}

/* C libraries keep a random generator in MAP_DROPPABLE memory, which the kernel wipes in a child.
 * CRIU saves it like any other, so forks would draw the same "secure" numbers. Refused, they ask
 * the kernel each time. */
#define MAP_DROPPABLE_BIT 0x08

static int refuse_droppable_memory(scmp_filter_ctx context)
{
    return seccomp_rule_add(context, SCMP_ACT_ERRNO(EINVAL), SCMP_SYS(mmap), 1,
                            SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_DROPPABLE_BIT, MAP_DROPPABLE_BIT));
}

static int add_mapping_rules(scmp_filter_ctx context)
{
    return refuse_droppable_memory(context)
               ?: seccomp_rule_add(context, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1,
                                   SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_DROPPABLE_BIT, 0));
}

int seccomp_load_for_zygote(struct error *err)
{
    scmp_filter_ctx context = seccomp_init(SCMP_ACT_ALLOW);
    if (!context)
        return fail(err, -ENOMEM, "libseccomp cannot start");

    int r = seccomp_attr_set(context, SCMP_FLTATR_CTL_NNP, 0);
    r = r ?: refuse_droppable_memory(context);
    r = r ?: seccomp_load(context);
    seccomp_release(context);
    return r < 0 ? fail_code(err, r, "load the zygote's seccomp filter") : 0;
}

static int export_filter(scmp_filter_ctx context, struct filter *ret_filter)
{
    _auto_close_ int fd = memfd_create("filter", MFD_CLOEXEC);
    int r = fd < 0 ? -errno : seccomp_export_bpf(context, fd);
    if (r < 0)
        return r;

    ssize_t size = pread(fd, ret_filter->code, sizeof ret_filter->code, 0);
    if (size <= 0 || size == sizeof ret_filter->code)
        return -E2BIG;
    ret_filter->length = (unsigned short)((size_t)size / sizeof ret_filter->code[0]);
    return 0;
}

int seccomp_compile(struct filter *ret_filter, struct error *err)
{
    scmp_filter_ctx context = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    if (!context)
        return fail(err, -ENOMEM, "libseccomp cannot start");

    int r = seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    r = r ?: seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, 2); /* a binary search */
    r = r ?: seccomp_add_names(context, allowed, SCMP_ACT_ALLOW);
    r = r ?: seccomp_add_names(context, refused, SCMP_ACT_ERRNO(EPERM));
    r = r ?: seccomp_add_names(context, ignored, SCMP_ACT_ERRNO(0));
    r = r ?: add_namespace_rules(context);
    r = r ?: seccomp_add_socket_rules(context);
    r = r ?: add_limit_rules(context);
    r = r ?: add_mapping_rules(context);
    r = r ?: add_other_argument_rules(context);
    r = r ?: export_filter(context, ret_filter);
    seccomp_release(context);
    return r < 0 ? fail_code(err, r, "compile the seccomp filter") : 0;
}
