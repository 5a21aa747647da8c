#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "supervisor/namespace/changes.h"
#include "vm/init/init.h"

#define FILES_MAX (4 * MUX_STREAMS_MAX)
#define CHANGES_PER_NOTE (16 * KIB)

/* Our exit makes Linux panic, which ends QEMU. The monitor reports what the console said. */
_Noreturn static void give_up(const struct error *err)
{
    struct error ignored;

    file_printf(AT_FDCWD, "/dev/kmsg", &ignored, "<0>%s\n", err->message);
    _exit(EXIT_FAILURE);
}

static void send_usage(struct machine *machine)
{
    struct note pong = {NOTE_PONG, .usage = {0}};

    wake_read_usage(machine, &pong.usage);
    link_send(machine->mux, pong, SLICE(""));
}

/* The workload is stopped and not killed: it is about to vanish with the VM. */
_Noreturn static void finish(struct machine *machine)
{
    char bytes[CHANGES_PER_NOTE];
    struct error err;
    int list;

    kill(-1, SIGSTOP);
    send_usage(machine);
    if (changes_list(machine->disk, TEMPLATE, &list, &err) < 0)
        give_up(&err);
    lseek(list, 0, SEEK_SET);
    for (ssize_t count; (count = read(list, bytes, sizeof bytes)) > 0;)
        link_send(machine->mux, (struct note){NOTE_CHANGES}, (struct slice){bytes, (size_t)count});

    mux_hush(machine->mux, BYTES_OF((struct note){NOTE_FINISHED}));
    while (mux_step(machine->mux, -1, &err) == 0)
        continue;
    give_up(&err);
}

static bool on_note(void *context, struct slice bytes)
{
    struct machine *machine = context;
    struct error err;
    struct note note;

    if (!link_take_note(&bytes, &note))
        return false;
    switch (note.kind) {
    case NOTE_SLEEP:
        if (shelf_freeze(machine, &err) < 0)
            give_up(&err);
        mux_hold(machine->mux, BYTES_OF((struct note){NOTE_ASLEEP}));
        break;
    case NOTE_WAKE:
        shelf_thaw_disk(machine);
        mux_release(machine->mux, true);
        if (wake_up(machine, &note, &err) < 0 || shelf_thaw_workload(machine, &err) < 0)
            give_up(&err);
        send_usage(machine);
        link_send(machine->mux, (struct note){NOTE_AWAKE}, SLICE(""));
        break;
    case NOTE_GO_ON:
        shelf_thaw_disk(machine);
        mux_release(machine->mux, false);
        wake_follow_clock(&note);
        if (shelf_thaw_workload(machine, &err) < 0)
            give_up(&err);
        break;
    case NOTE_PING:
        wake_follow_clock(&note);
        send_usage(machine);
        break;
    default:
        machine->finishing |= note.kind == NOTE_FINISH;
    }
    return true;
}

static void relay_log(struct machine *machine)
{
    char line[LOG_LINE_MAX];

    for (ssize_t size; (size = read(machine->log, line, sizeof line)) > 0;)
        link_send(machine->mux, (struct note){NOTE_LOG}, (struct slice){line, (size_t)size});
}

static int serve(struct machine *machine, struct error *err)
{
    enum {
        LINK,
        GUEST,
        LOG,
        TCP4,
        TCP6,
        DNS
    };
    struct pollfd watched[] = {
        [LINK] = {mux_descriptor(machine->mux), POLLIN},
        [GUEST] = {machine->guest_pidfd, POLLIN},
        [LOG] = {machine->log, POLLIN},
        [TCP4] = {machine->listeners[REDIRECT_FD_TCP4], POLLIN},
        [TCP6] = {machine->listeners[REDIRECT_FD_TCP6], POLLIN},
        [DNS] = {machine->listeners[REDIRECT_FD_DNS], POLLIN},
    };

    while (!machine->finishing && !watched[GUEST].revents) {
        poll(watched, ARRAY_SIZE(watched), -1);
        if (watched[LOG].revents)
            relay_log(machine);
        for (int i = TCP4; i <= TCP6; i++)
            if (watched[i].revents)
                outbound_relay_connection(machine, watched[i].fd);
        if (watched[DNS].revents)
            outbound_relay_query(machine, watched[DNS].fd);
        if (mux_step(machine->mux, 0, err) < 0)
            return err->code;
    }
    finish(machine);
}

static int boot(struct machine *machine, struct error *err)
{
    const struct mux_handlers handlers = {calls_open, on_note, machine};
    int link;

    if (link_read_plan(&machine->plan, err) < 0 || boot_open_link(&link, err) < 0)
        return err->code;
    if (!(machine->mux = mux_new(link, MUX_VM, &handlers)))
        return fail_errno(err, "watch the link");
    link_send(machine->mux, (struct note){NOTE_BOOTED}, SLICE(""));

    /* Moving pages about in the background would unshare them from the snapshot. */
    if (file_printf(AT_FDCWD, "/proc/sys/vm/compaction_proactiveness", err, "0") < 0 ||
        boot_mount_disks(machine, err) < 0 || sandbox_build(machine, err) < 0 ||
        shelf_return_key(machine, err) < 0)
        return err->code;
    sync();
    mux_hold(machine->mux, BYTES_OF((struct note){NOTE_ASLEEP}));
    return 0;
}

int main(void)
{
    static struct machine machine;
    struct error err;

    if (getpid() != 1)
        return EXIT_FAILURE;
    (void)signal(SIGPIPE, SIG_IGN);
    umask(022);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){FILES_MAX, FILES_MAX});

    if (boot(&machine, &err) == 0)
        serve(&machine, &err);
    give_up(&err);
}
