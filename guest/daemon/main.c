#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/thread.h"
#include "contract/guest.h"
#include "contract/parking.h"
#include "daemon/files/sink.h"
#include "daemon/interpreter/interpreter.h"
#include "daemon/journal.h"
#include "daemon/parking.h"
#include "daemon/reaper.h"
#include "daemon/router.h"
#include "http/server.h"

/* With a keeper and a thread for each process, and the watchers, this stays below GUEST_TASKS. */
#define CONNECTIONS_MAX 384

_Noreturn static void give_up(const struct error *err)
{
    journal_error("the guest failed: %s", err->message);
    _exit(EXIT_FAILURE);
}

/* A number that the supervisor left closed must not come to mean something else. */
static int secure_descriptors(struct error *err)
{
    for (int fd = GUEST_FD_LISTENER; fd < GUEST_FD_COUNT; fd++)
        if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) != fd)
            return fail_errno(err, "reserve descriptor %d", fd);

    int r = fd_set_nonblocking(GUEST_FD_LISTENER, true);
    return r < 0 ? fail_code(err, r, "prepare the listener") : 0;
}

/* Blocked, because programs would inherit an ignored signal through exec. */
static void block_signals(void)
{
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
}

static void *serve(void *unused)
{
    const struct http_service service = {.handle = router_handle,
                                         .max_connections = CONNECTIONS_MAX};
    struct error err;

    (void)unused;
    http_serve(GUEST_FD_LISTENER, -1, 0, &service, &err);
    give_up(&err);
}

_Noreturn static void guest_run(void)
{
    struct error err;

    /* One arena, and large blocks returned when freed, keep an idle guest small. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);
    mallopt(M_TRIM_THRESHOLD, 512 * KIB);
    umask(022);
    block_signals();

    if (secure_descriptors(&err) < 0 || parking_prepare(&err) < 0 ||
        interpreter_start(GUEST_FD_WARM_KERNEL, &err) < 0)
        give_up(&err);
    int r = thread_start(serve, NULL, NULL);
    if (r < 0) {
        fail_code(&err, r, "start a thread");
        give_up(&err);
    }
    reaper_run(PARKING_SIGNAL, parking_obey);
}

int main(int argc, char **argv)
{
    int64_t leader;

    /* Not even root in the sandbox may trace us, or reach our descriptors through /proc. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return EXIT_FAILURE;

    if (argc == 2 && strcmp(argv[0], KEEPER_NAME) == 0 &&
        slice_to_int(slice_of(argv[1]), 1, INT32_MAX, &leader))
        return keeper_run((pid_t)leader);
    if (argc == 2 && strcmp(argv[1], SINK_HELPER_ARGUMENT) == 0)
        return sink_helper_run();
    if (getpid() == 1)
        guest_run();

    fd_write_all(STDERR_FILENO, SLICE("areia-guest runs only as a sandbox's first process\n"), 0);
    return EXIT_FAILURE;
}
