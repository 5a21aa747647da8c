#include "supervisor/saved/parking.h"

#include <errno.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "contract/guest.h"

#define ANSWER_TIMEOUT_MS 20000
#define START_TIMEOUT_MS 5000

static int make_pair(int *ours, int *theirs, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "make a socket for the guest");
    *ours = ends[0];
    *theirs = ends[1];
    return 0;
}

/* A guest that has just started may not have made it yet. */
static int borrow_socket(int guest_pidfd, struct error *err)
{
    for (int64_t end = deadline_in(START_TIMEOUT_MS); clock_now_ms() < end; clock_sleep_ms(1)) {
        int fd = pidfd_getfd(guest_pidfd, PARKING_FD_HOST, 0);
        if (fd >= 0)
            return fd;
        if (errno != EBADF)
            return fail_errno(err, "reach the guest");
    }
    return fail(err, -ENOTSUP, "the sandbox was started by an Areia that could not save it");
}

static int send_order(int guest_pidfd, struct parking_order order, int socket_fd, struct error *err)
{
    _auto_close_ int line = borrow_socket(guest_pidfd, err);
    if (line < 0)
        return line;

    int r = fd_wait(line, POLLOUT, deadline_in(ANSWER_TIMEOUT_MS));
    if (r >= 0)
        r = unix_send(line, &order, sizeof order, &socket_fd, 1);
    if (r >= 0 && pidfd_send_signal(guest_pidfd, PARKING_SIGNAL, NULL, 0) < 0)
        r = -errno;
    return r < 0 ? fail_code(err, r, "tell the guest") : 0;
}

/* Returns our end of a new pair, once the guest has closed the other. */
static int have_obeyed(int guest_pidfd, enum parking_verb verb, const uint8_t *key,
                       struct error *err)
{
    _auto_close_ int ours = -1, theirs = -1;

    if (make_pair(&ours, &theirs, err) < 0)
        return err->code;
    if (key)
        unix_send(ours, key, PARKING_KEY_SIZE, NULL, 0);
    if (send_order(guest_pidfd, (struct parking_order){verb}, theirs, err) < 0)
        return err->code;
    close_fd(&theirs);

    int r = fd_wait(ours, POLLRDHUP, deadline_in(ANSWER_TIMEOUT_MS));
    return r < 0 ? fail_code(err, r, "wait for the guest") : take_fd(&ours);
}

int parking_park(int guest_pidfd, int *ret_locker, struct error *err)
{
    _auto_close_ int locker = have_obeyed(guest_pidfd, PARKING_PARK, NULL, err);
    char first;

    if (locker < 0)
        return locker;
    ssize_t size = recv(locker, &first, 1, MSG_PEEK);
    if (size < 0)
        return fail_errno(err, "hear from the guest");
    if (size == 0)
        return fail(err, -EAGAIN, "the guest is too busy to be checkpointed");
    *ret_locker = take_fd(&locker);
    return 0;
}

int parking_fill_locker(const struct site *site, const char *id, int *ret_locker, struct error *err)
{
    _auto_close_ int ours = -1;
    struct cgroup_doors doors;
    struct parcel parcel = {0};
    int all[GUEST_FD_COUNT], fds[UNIX_FDS_MAX];

    if (site_open_guest_lines(site, id, &all[GUEST_FD_LISTENER], &all[GUEST_FD_LOG], err) < 0 ||
        cgroup_open_doors(&site->cgroups, id, &doors, err) < 0 ||
        make_pair(&ours, ret_locker, err) < 0)
        return err->code;
    all[GUEST_FD_WARM_KERNEL] = -1;
    all[GUEST_FD_MEMORY_EVENTS] = doors.memory_events;
    for (size_t i = 0; i < ARRAY_SIZE(doors.work); i++)
        all[GUEST_FD_JOIN_FIRST + i] = doors.work[i];

    for (int number = GUEST_FD_LISTENER; number < GUEST_FD_COUNT; number++)
        if (all[number] >= 0) {
            fds[parcel.count] = all[number];
            parcel.numbers[parcel.count++] = number;
        }
    int r = unix_send(ours, &parcel, sizeof parcel, fds, parcel.count);
    return r < 0 ? fail_code(err, r, "pack the guest's descriptors") : 0;
}

int parking_resume(int guest_pidfd, int locker, const char *new_id, struct error *err)
{
    struct parking_order order = {PARKING_RESUME};

    slice_copy(slice_of(new_id), order.new_id, sizeof order.new_id);
    return send_order(guest_pidfd, order, locker, err);
}

int parking_ask_key(int guest_pidfd, uint8_t ret_key[static PARKING_KEY_SIZE], struct error *err)
{
    _auto_close_ int answer = have_obeyed(guest_pidfd, PARKING_TELL_KEY, NULL, err);

    if (answer < 0)
        return answer;
    return read(answer, ret_key, PARKING_KEY_SIZE) == PARKING_KEY_SIZE
               ? 0
               : fail(err, -EIO, "the guest did not tell its key");
}

int parking_give_key(int guest_pidfd, const uint8_t key[static PARKING_KEY_SIZE], struct error *err)
{
    _auto_close_ int answer = have_obeyed(guest_pidfd, PARKING_TAKE_KEY, key, err);
    return answer < 0 ? answer : 0;
}
