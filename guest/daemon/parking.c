/* While the other threads are held, any of them may own any lock, malloc's included. So from
 * hold_threads() to release_threads() there are only system calls. */
#include "daemon/parking.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "contract/guest.h"
#include "contract/parking.h"
#include "daemon/files/metadata.h"
#include "daemon/job.h"
#include "daemon/sandbox.h"

#define HOLD_TIMEOUT_MS 5000
#define HOST_FDS_MAX 1024 /* well above the connections that the guest admits */

static atomic_int holding, held_count;
static int host_fds[HOST_FDS_MAX];
static size_t host_fd_count;

/* Reads a folder of numbers in /proc, without the memory that opendir() would allocate. */
struct listing {
    int fd;
    ssize_t size, at;
    _Alignas(struct dirent64) char entries[4 * KIB];
};

static bool next_number(struct listing *listing, int *ret_number)
{
    for (;;) {
        if (listing->at >= listing->size) {
            listing->at = 0;
            listing->size = getdents64(listing->fd, listing->entries, sizeof listing->entries);
            if (listing->size <= 0)
                return false;
        }
        const struct dirent64 *entry = (const void *)(listing->entries + listing->at);
        listing->at += entry->d_reclen;
        if (entry->d_name[0] != '.') {
            *ret_number = (int)strtol(entry->d_name, NULL, 10);
            return true;
        }
    }
}

/* The workload can send this signal too, and children that borrow our memory inherit it. */
static void stay_while_held(int signal)
{
    int saved_errno = errno;

    (void)signal;
    if (holding && getpid() == 1 && gettid() != 1) {
        held_count++;
        while (holding)
            syscall(SYS_futex, &holding, FUTEX_WAIT_PRIVATE, 1, NULL);
        held_count--;
    }
    errno = saved_errno;
}

static void release_threads(void)
{
    holding = 0;
    syscall(SYS_futex, &holding, FUTEX_WAKE_PRIVATE, INT_MAX);
}

/* Threads come and go meanwhile, but once all are held, none can. */
static bool hold_threads(void)
{
    int64_t deadline = deadline_in(HOLD_TIMEOUT_MS);

    while (held_count > 0)
        clock_sleep_ms(1); /* from the last time */
    for (holding = 1; clock_now_ms() < deadline; clock_sleep_ms(1)) {
        int already_held = held_count, others = 0, thread;
        _auto_close_ int folder = open("/proc/self/task", O_RDONLY | O_CLOEXEC);

        for (struct listing threads = {folder}; next_number(&threads, &thread);)
            others += thread != 1 && tgkill(1, thread, THREAD_SIGNAL) == 0;
        if (folder >= 0 && others == already_held)
            return true;
    }
    return false;
}

static struct sockaddr_un address_of(int fd)
{
    struct sockaddr_un address = {0};

    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    return address;
}

static bool find_host_fds(void)
{
    const struct sockaddr_un listener = address_of(GUEST_FD_LISTENER);
    _auto_close_ int folder = open("/proc/self/fd", O_RDONLY | O_CLOEXEC);
    int fd;

    host_fd_count = 0;
    for (struct listing all = {folder}; host_fd_count < HOST_FDS_MAX && next_number(&all, &fd);) {
        struct sockaddr_un address = address_of(fd);
        bool is_given =
            fd >= GUEST_FD_LISTENER && fd < GUEST_FD_COUNT && fd != GUEST_FD_WARM_KERNEL;

        if (is_given || memcmp(&address, &listener, sizeof address) == 0)
            host_fds[host_fd_count++] = fd;
    }
    return folder >= 0;
}

static bool send_host_fds(int locker)
{
    for (size_t sent = 0; sent < host_fd_count;) {
        struct parcel parcel = {0};

        while (parcel.count < UNIX_FDS_MAX && sent < host_fd_count)
            parcel.numbers[parcel.count++] = host_fds[sent++];
        if (unix_send(locker, &parcel, sizeof parcel, parcel.numbers, parcel.count) < 0)
            return false;
    }
    return true;
}

static void park(int locker)
{
    if (holding)
        return;
    jobs_prepare_for_checkpoint();
    if (!hold_threads() || !find_host_fds() || !send_host_fds(locker)) {
        release_threads();
        return;
    }
    /* The numbers stay taken, by /dev/null. */
    for (size_t i = 0; i < host_fd_count; i++)
        dup3(STDIN_FILENO, host_fds[i], O_CLOEXEC);
}

/* To their threads, these look like clients that have left. */
static void hang_up_connections(void)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    for (size_t i = 0; i < host_fd_count; i++)
        if (host_fds[i] >= GUEST_FD_COUNT || host_fds[i] == GUEST_FD_WARM_KERNEL)
            dup3(ends[0], host_fds[i], O_CLOEXEC);
    close(ends[0]);
    close(ends[1]);
}

static void resume(int locker, const char *new_id)
{
    struct parcel parcel;
    int fds[UNIX_FDS_MAX];

    /* If we never parked, the threads are held all the same, so that they see the new listener. */
    if (holding)
        hang_up_connections();
    else
        hold_threads();
    while (unix_receive(locker, &parcel, sizeof parcel, fds, UNIX_FDS_MAX) == sizeof parcel)
        for (size_t i = 0; i < UNIX_FDS_MAX && fds[i] >= 0; i++) {
            if (parcel.numbers[i] == GUEST_FD_LISTENER)
                fd_set_nonblocking(fds[i], true);
            dup3(fds[i], parcel.numbers[i], O_CLOEXEC);
            close(fds[i]);
        }
    if (*new_id)
        sandbox_become_child(new_id);
    release_threads();
}

static void obey(const struct parking_order *order, int socket_fd)
{
    uint8_t key[PARKING_KEY_SIZE];

    if (order->verb == PARKING_PARK)
        park(socket_fd);
    else if (order->verb == PARKING_RESUME)
        resume(socket_fd, order->new_id);
    else if (order->verb == PARKING_TELL_KEY && !holding)
        unix_send(socket_fd, metadata_key(), PARKING_KEY_SIZE, NULL, 0);
    else if (order->verb == PARKING_TAKE_KEY && read(socket_fd, key, sizeof key) == sizeof key)
        memcpy(metadata_key(), key, sizeof key);
}

void parking_obey(void)
{
    while (fd_wait(PARKING_FD_GUEST, POLLIN, holding ? NO_DEADLINE : 0) > 0) {
        struct parking_order order = {0};
        _auto_close_ int socket_fd = -1;

        if (unix_receive(PARKING_FD_GUEST, &order, sizeof order, &socket_fd, 1) > 0)
            obey(&order, socket_fd);
    }
}

int parking_prepare(struct error *err)
{
    const struct sigaction action = {.sa_handler = stay_while_held, .sa_flags = SA_RESTART};
    int ends[2];

    if (sigaction(THREAD_SIGNAL, &action, NULL) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ||
        dup3(ends[0], PARKING_FD_GUEST, O_CLOEXEC) < 0 ||
        dup3(ends[1], PARKING_FD_HOST, O_CLOEXEC) < 0)
        return fail_errno(err, "prepare for checkpoints");
    close(ends[0]);
    close(ends[1]);
    return 0;
}
