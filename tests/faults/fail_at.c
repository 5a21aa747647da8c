/* Preloaded into the server. While the plan in the file $FAIL_AT is armed, the first call that has
 * not had its turn fails with EIO, in whichever of the server's processes makes it.
 *
 * A call is known by its stack and by how often that stack has come up in this round. Unlike a
 * plain count, that is not shifted by what other threads do meanwhile. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#define FRAMES_MAX 64
#define STACKS_MAX 16384
#define FORKING_FRAMES 3 /* ours, and the two that tell what a worker is for */

/* injection.py has the same layout. */
static struct plan {
    atomic_int is_armed;
    int repeats;     /* how many of a stack's calls in one round get a turn */
    char only[256];  /* " NAME NAME ", or empty for all */
    char failed[32]; /* the call's name */
    uint64_t frames[FRAMES_MAX];
    atomic_int seen[STACKS_MAX], turns[STACKS_MAX];
    _Atomic uint64_t hashes[STACKS_MAX];
} *plan;

static uintptr_t program_start;
static int inherited_frames; /* how the supervisor came to fork this worker does not matter */
static _Thread_local bool store_has_failed;

static uintptr_t start_of_object(const void *address)
{
    struct dl_find_object found;

    return _dl_find_object((void *)address, &found) == 0 ? (uintptr_t)found.dlfo_map_start : 0;
}

__attribute__((constructor)) static void open_plan(void)
{
    const char *path = getenv("FAIL_AT");
    bool is_server = strcmp(program_invocation_short_name, "areia") == 0;
    int fd = path && is_server ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *frame;

    if (fd < 0)
        return;
    backtrace(&frame, 1); /* loads the unwinder while that is still possible */
    program_start = start_of_object((void *)getauxval(AT_ENTRY)); // NOLINT(*-no-int-to-ptr)
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

static size_t slot_of(uint64_t hash)
{
    for (size_t slot = hash % STACKS_MAX;; slot = (slot + 1) % STACKS_MAX) {
        uint64_t held = 0;

        if (atomic_compare_exchange_strong(&plan->hashes[slot], &held, hash) || held == hash)
            return slot;
    }
}

static bool is_due(const char *name, const void *caller)
{
    void *stack[FRAMES_MAX];
    uint64_t frames[FRAMES_MAX] = {0}, hash = 1;
    char word[sizeof plan->failed + 2];

    if (!plan || !plan->is_armed || start_of_object(caller) != program_start)
        return false;
    (void)snprintf(word, sizeof word, " %s ", name);
    if (*plan->only && !strstr(plan->only, word))
        return false;

    int depth = backtrace(stack, FRAMES_MAX) - inherited_frames;
    for (int i = 0, kept = 0; i < depth; i++)
        if (start_of_object(stack[i]) == program_start) {
            frames[kept] = (uintptr_t)stack[i] - program_start;
            hash = 1000003 * hash + frames[kept++];
        }

    size_t slot = slot_of(hash);
    int turn = plan->seen[slot]++;
    if (turn != plan->turns[slot] || turn >= plan->repeats || !atomic_exchange(&plan->is_armed, 0))
        return false;
    plan->turns[slot]++;
    memcpy(plan->frames, frames, sizeof frames);
    (void)snprintf(plan->failed, sizeof plan->failed, "%s", name);
    errno = EIO;
    return true;
}

#define IS_DUE(name) is_due(#name, __builtin_return_address(0))
#define REAL(name, type)                                      \
    ({                                                        \
        static void *_Atomic found;                           \
        (type *)(found ?: (found = dlsym(RTLD_NEXT, #name))); \
    })

/* Every argument and result here travels in an integer register, so one signature serves all. */
typedef long any_call(long, long, long, long, long, long, long);

#define FAIL_IF(name, failure, can_fail)                                        \
    any_call failing_##name __asm__(#name);                                     \
    long failing_##name(long a, long b, long c, long d, long e, long f, long g) \
    {                                                                           \
        if ((can_fail) && IS_DUE(name))                                         \
            return failure;                                                     \
        return REAL(name, any_call)(a, b, c, d, e, f, g);                       \
    }
#define FAIL(name) FAIL_IF(name, -1, true)

static bool starts_with(long text, const char *start)
{
    return strncmp((const char *)text, start, strlen(start)) == 0; // NOLINT(*-no-int-to-ptr)
}

// clang-format off
FAIL(__open64_2) FAIL(accept4) FAIL(access) FAIL(bind) FAIL(chdir) FAIL(chmod) FAIL(chown)
FAIL(chroot) FAIL(close_range) FAIL(connect) FAIL(dup2) FAIL(epoll_create1) FAIL(eventfd)
FAIL(faccessat) FAIL(fallocate64) FAIL(fchdir) FAIL(fchmod) FAIL(fchmodat) FAIL(fchown)
FAIL(fchownat) FAIL(fcntl64) FAIL(fgetxattr) FAIL(flistxattr) FAIL(flock) FAIL(fsconfig)
FAIL(fsetxattr) FAIL(fsmount) FAIL(fsopen) FAIL(fspick) FAIL(fstat64) FAIL(fstatat64)
FAIL(fstatfs64) FAIL(fstatvfs64) FAIL(fsync) FAIL(ftruncate64) FAIL(futimens) FAIL(getsockname)
FAIL(getsockopt) FAIL(getxattr) FAIL(ioctl) FAIL(linkat) FAIL(listen) FAIL(lseek64) FAIL(lstat64)
FAIL(memfd_create) FAIL(mkdir) FAIL(mkdirat) FAIL(mkfifo) FAIL(mknod) FAIL(mknodat) FAIL(mkostemp64)
FAIL(mmap64) FAIL(mount) FAIL(mount_setattr) FAIL(move_mount) FAIL(open64) FAIL(open_tree)
FAIL(openat64) FAIL(pidfd_getfd) FAIL(pidfd_open) FAIL(pipe2) FAIL(poll) FAIL(prctl) FAIL(pread64)
FAIL(pwrite64) FAIL(read) FAIL(readlink) FAIL(readlinkat) FAIL(recv) FAIL(rename)
FAIL(renameat) FAIL(renameat2) FAIL(rmdir) FAIL(send) FAIL(sendfile64) FAIL(sendmsg) FAIL(seteuid)
FAIL(setgroups) FAIL(sethostname) FAIL(setns) FAIL(setresgid) FAIL(setresuid) FAIL(setrlimit64)
FAIL(setsid) FAIL(setsockopt) FAIL(socket) FAIL(socketpair) FAIL(splice) FAIL(stat64) FAIL(statfs64)
FAIL(statvfs64) FAIL(statx) FAIL(symlink) FAIL(symlinkat) FAIL(syncfs) FAIL(syscall) FAIL(umount2)
FAIL(unlinkat) FAIL(unshare) FAIL(utimensat) FAIL(write) FAIL(execl) FAIL(execlp) FAIL(execv)
FAIL(execve) FAIL(execvp)

FAIL_IF(opendir, 0, true) FAIL_IF(fdopendir, 0, true) FAIL_IF(readdir64, 0, true)
FAIL_IF(fts64_open, 0, true) FAIL_IF(fts64_read, 0, true) FAIL_IF(realpath, 0, true)
FAIL_IF(posix_spawn, EIO, true) FAIL_IF(posix_spawnp, EIO, true) FAIL_IF(pthread_create, EAGAIN, true)

/* A reply that has reached the gateway cannot be lost. It is lost when its sending fails. */
FAIL_IF(recvmsg, -1, getuid() == 0)

/* Giving memory back cannot fail. */
FAIL_IF(epoll_ctl, -1, b != EPOLL_CTL_DEL) FAIL_IF(unlink, -1, !starts_with(a, "/run/"))
    // clang-format on

    pid_t fork(void)
{
    void *stack[FRAMES_MAX];

    if (IS_DUE(fork))
        return -1;
    pid_t pid = REAL(fork, __typeof__(fork))();
    if (pid == 0 && plan && !inherited_frames)
        inherited_frames = backtrace(stack, FRAMES_MAX) - FORKING_FRAMES;
    return pid;
}

static int fail_store(void)
{
    store_has_failed = true;
    return SQLITE_IOERR;
}

/* A statement's later steps are left alone, because it may have had its effect by then. */
int sqlite3_step(sqlite3_stmt *statement)
{
    if (!sqlite3_stmt_busy(statement) && IS_DUE(sqlite3_step))
        return fail_store();
    return REAL(sqlite3_step, __typeof__(sqlite3_step))(statement);
}

FAIL_IF(sqlite3_exec, fail_store(), true)
FAIL_IF(sqlite3_wal_checkpoint_v2, fail_store(), true)

const char *sqlite3_errmsg(sqlite3 *db)
{
    if (!store_has_failed)
        return REAL(sqlite3_errmsg, __typeof__(sqlite3_errmsg))(db);
    store_has_failed = false;
    return sqlite3_errstr(SQLITE_IOERR);
}
