/* The monitor's loop. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "vm/monitor/monitor.h"

#define PING_EVERY_MS 1000
/* Counted and not timed, because a paused sandbox's monitor is frozen with it. */
#define PINGS_UNANSWERED_MAX 30

int monitor_start_vm(struct monitor *monitor, struct error *err)
{
    const struct mux_handlers handlers = {relay_open, relay_note, monitor};

    if (qemu_start(&monitor->plan, &monitor->qemu, err) < 0)
        return err->code;
    monitor->mux = mux_new(monitor->qemu.link, MUX_HOST, &handlers);
    return monitor->mux ? 0 : fail_errno(err, "watch the link");
}

int monitor_await(struct monitor *monitor, enum note_kind kind, int64_t patience_ms,
                  struct error *err)
{
    for (int64_t deadline = deadline_in(patience_ms); !monitor_has_heard(monitor, kind);) {
        if (clock_now_ms() >= deadline)
            return fail(err, -ETIMEDOUT, "the VM was silent for %d s", (int)(patience_ms / 1000));
        if (mux_step(monitor->mux, deadline_poll_timeout(deadline), err) < 0)
            return err->code;
    }
    return 0;
}

static int ping(struct monitor *monitor, unsigned *unanswered, struct error *err)
{
    *unanswered = monitor_has_heard(monitor, NOTE_PONG) ? 0 : *unanswered + 1;
    monitor->heard &= ~(1U << NOTE_PONG);
    if (*unanswered > PINGS_UNANSWERED_MAX)
        return fail(err, -ETIMEDOUT, "it has not answered for %d s", PINGS_UNANSWERED_MAX);

    link_send(monitor->mux, (struct note){NOTE_PING, .ahead_ms = monitor->ahead_ms}, SLICE(""));
    monitor->ahead_ms = 0;
    return 0;
}

/* From here on nothing gets in or out, whatever the VM makes of its last seconds. */
static int finish(struct monitor *monitor, struct error *err)
{
    mux_hush(monitor->mux, BYTES_OF((struct note){NOTE_FINISH}));
    return monitor_await(monitor, NOTE_FINISHED, VM_FAREWELL_MS, err);
}

int monitor_serve(struct monitor *monitor, struct error *err)
{
    enum {
        LINK,
        GUEST,
        CALLS,
        CONSOLE,
        SIGNALS
    };
    sigset_t terminate;
    unsigned unanswered = 0;

    sigemptyset(&terminate);
    sigaddset(&terminate, SIGTERM);
    _auto_close_ int signals = signalfd(-1, &terminate, SFD_CLOEXEC);
    struct pollfd watched[] = {
        [LINK] = {mux_descriptor(monitor->mux), POLLIN},
        [GUEST] = {GUEST_FD_LISTENER, POLLIN},
        [CALLS] = {MONITOR_FD_CALLS, POLLIN},
        [CONSOLE] = {monitor->qemu.console, POLLIN},
        [SIGNALS] = {signals, POLLIN},
    };

    for (int64_t ping_at = deadline_in(PING_EVERY_MS);
         !monitor_has_heard(monitor, NOTE_FINISHED);) {
        poll(watched, ARRAY_SIZE(watched), deadline_poll_timeout(ping_at));
        if (watched[SIGNALS].revents)
            return finish(monitor, err);
        if (watched[CONSOLE].revents)
            qemu_read_console(&monitor->qemu);
        if (watched[GUEST].revents)
            relay_accept_guest(monitor);
        if ((watched[CALLS].revents && relay_accept_call(monitor, err) < 0) ||
            mux_step(monitor->mux, 0, err) < 0)
            return err->code;

        if (clock_now_ms() >= ping_at) {
            ping_at = deadline_in(PING_EVERY_MS);
            if (ping(monitor, &unanswered, err) < 0)
                return err->code;
        }
    }
    return 0;
}
