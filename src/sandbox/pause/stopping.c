/* `areia stop` has the gateway write paused sandboxes out, because only that has their keys. It
 * sends one byte, 1 to pause all sandboxes first, and gets a `struct error`. Nothing resumes for as
 * long as it stays connected. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/unix.h"
#include "sandbox/pause/state.h"

#define SOCKET_NAME "stop.sock"
#define ACCEPT_RETRY_MS 100

struct door {
    struct sandboxes *all;
    int fd;
};

static int write_out_one(struct sandboxes *all, struct live *live, bool pauses_all,
                         struct error *err)
{
    WITH_LOCK(&live->turn);

    if (pause_settle_alive(all, live, err) < 0)
        return err->code == -ESRCH ? 0 : err->code;
    if (live->depth == DEPTH_RUNNING &&
        (pauses_all || live->policy.on_timeout != ON_TIMEOUT_KILL) &&
        pause_freeze(all, live, live->policy.on_timeout != ON_TIMEOUT_PAUSE_FILES, err) < 0)
        return err->code;
    return pause_write_out(all, live, err);
}

/* It goes on after a failure, so that as little as possible is at stake with --force. */
static void write_out_all(struct sandboxes *all, bool pauses_all, struct error *verdict)
{
    for (char after[SANDBOX_ID_SIZE] = "";;) {
        _auto_record_ struct record record = {0};
        struct error err;

        int r = record_next_running(all->store, after, &record, &err);
        if (r < 0)
            *verdict = err;
        if (r <= 0)
            return;

        _auto_sandbox_ struct sandbox *sandbox = sandbox_find_any(all, slice_of(record.id));
        if (sandbox && write_out_one(all, live_of(sandbox), pauses_all, &err) < 0)
            fail(verdict, -EBUSY, "sandbox %s cannot be written to disk (--force ends it): %s",
                 record.id, err.message);
        memcpy(after, record.id, sizeof after);
    }
}

static void *serve(void *context)
{
    const struct door *door = context;

    for (;;) {
        _auto_close_ int fd = accept4(door->fd, NULL, NULL, SOCK_CLOEXEC);
        struct error verdict = {0};
        uint8_t pauses_all = 0;

        if (fd < 0 || unix_receive(fd, &pauses_all, 1, NULL, 0) != 1) {
            clock_sleep_ms(ACCEPT_RETRY_MS);
            continue;
        }
        door->all->is_stopping = true;
        write_out_all(door->all, pauses_all, &verdict);
        if (unix_send(fd, &verdict, sizeof verdict, NULL, 0) >= 0 && verdict.code == 0)
            fd_wait(fd, POLLIN, NO_DEADLINE);
        door->all->is_stopping = false;
    }
    return NULL;
}

int stopping_listen(struct sandboxes *all, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/store/" SOCKET_NAME, all->instance->run);
    static struct door door;

    door = (struct door){all, unix_listen(path, SOCK_SEQPACKET, getuid())};
    if (door.fd < 0)
        return fail_code(err, door.fd, "listen on %s", path);
    int r = thread_start(serve, &door, NULL);
    return r < 0 ? fail_code(err, r, "start a thread") : 0;
}

/* Through a handle: the data folder's path may be too long for an address, and the gateway could
 * have put a link there. */
static int connect_to_gateway(const struct instance *instance)
{
    _auto_free_ char *path = xasprintf("%s/store/" SOCKET_NAME, instance->data);
    _auto_close_ int handle = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    _auto_free_ char *address = xasprintf("/proc/self/fd/%d", handle);

    return unix_connect(address, SOCK_SEQPACKET);
}

int sandboxes_prepare_stop(const struct instance *instance, bool pauses_all, int *ret_fd,
                           struct error *err)
{
    _auto_close_ int fd = connect_to_gateway(instance);
    struct error verdict;

    if (fd < 0 || unix_send(fd, &(uint8_t){pauses_all}, 1, NULL, 0) < 0 ||
        unix_receive(fd, &verdict, sizeof verdict, NULL, 0) != sizeof verdict)
        return fail(err, -ENOTCONN, "only a running server can write sandboxes to disk");
    if (verdict.code != 0)
        return fail(err, -EBUSY, "%.*s", (int)sizeof verdict.message - 1, verdict.message);
    *ret_fd = take_fd(&fd);
    return 0;
}
