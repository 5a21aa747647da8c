/* `areia stop` has the gateway write paused sandboxes out, because only that has their keys. It
 * sends one byte, 1 to pause all sandboxes first, and gets a byte before each sandbox and a
 * `struct error` at the end. Nothing resumes for as long as it stays connected. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/unix.h"
#include "sandbox/pause/state.h"

#define SOCKET_NAME "stop.sock"
#define NO_GATEWAY "only a running server can write sandboxes to disk"
#define ACCEPT_RETRY_MS 100
#define GREETING_MS 15000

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

/* It goes on after a failure, so that as little as possible is at stake with --force; but not
 * once the caller has given up. */
static void write_out_all(struct sandboxes *all, int caller, bool pauses_all, struct error *verdict)
{
    for (char after[SANDBOX_ID_SIZE] = ""; unix_send(caller, "", 1, NULL, 0) >= 0;) {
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
        write_out_all(door->all, fd, pauses_all, &verdict);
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

static int await_verdict(int fd, int64_t patience_ms, struct error *err)
{
    struct error verdict;
    ssize_t size = 1;

    for (int64_t wait_ms = MIN(patience_ms, GREETING_MS); size == 1; wait_ms = patience_ms) {
        if (fd_wait(fd, POLLIN, deadline_in(wait_ms)) < 0)
            return fail(err, -ETIMEDOUT, "the gateway has not answered for %" PRId64 " s",
                        wait_ms / 1000);
        size = unix_receive(fd, &verdict, sizeof verdict, NULL, 0);
    }
    if (size != sizeof verdict)
        return fail(err, -ENOTCONN, NO_GATEWAY);
    return verdict.code == 0 ? 0 : fail_as_reported(err, -EBUSY, &verdict);
}

int sandboxes_prepare_stop(const struct instance *instance, bool pauses_all, int64_t patience_ms,
                           int *ret_fd, struct error *err)
{
    _auto_close_ int fd = connect_to_gateway(instance);

    if (fd < 0 || unix_send(fd, &(uint8_t){pauses_all}, 1, NULL, 0) < 0)
        return fail(err, -ENOTCONN, NO_GATEWAY);
    if (await_verdict(fd, patience_ms, err) < 0)
        return err->code;
    *ret_fd = take_fd(&fd);
    return 0;
}
