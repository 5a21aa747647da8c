#include "daemon/process/wiring.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"

int wiring_open_pipes(struct wiring *wiring, bool with_input, const struct account *owner,
                      struct error *err)
{
    for (int fd = with_input ? STDIN_FILENO : STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return fail_errno(err, "make a pipe");

        wiring->ours[fd] = ends[fd == STDIN_FILENO];
        wiring->theirs[fd] = ends[fd != STDIN_FILENO];
        if (fcntl(wiring->ours[fd], F_SETFL, O_NONBLOCK) < 0 ||
            fchown(wiring->theirs[fd], owner->uid, owner->gid) < 0)
            return fail_errno(err, "prepare a pipe");
    }
    return 0;
}

int wiring_open_terminal(struct wiring *wiring, const struct winsize *size,
                         const struct account *owner, struct error *err)
{
    struct termios settings;

    int master = wiring->ours[STDOUT_FILENO] =
        open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (master < 0 && errno == ENOSPC)
        return fail(err, -EAGAIN, "the sandbox has no free terminal");
    if (master < 0 || unlockpt(master) < 0)
        return fail_errno(err, "open a terminal");

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        wiring->theirs[fd] = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
        if (wiring->theirs[fd] < 0)
            return fail_errno(err, "open a terminal");
    }

    int slave = wiring->theirs[STDIN_FILENO];
    wiring->ours[STDIN_FILENO] = fcntl(master, F_DUPFD_CLOEXEC, 0);
    if (wiring->ours[STDIN_FILENO] < 0 || fchown(slave, owner->uid, (gid_t)-1) < 0 ||
        ioctl(master, TIOCSWINSZ, size) < 0 || tcgetattr(slave, &settings) < 0)
        return fail_errno(err, "prepare a terminal");

    /* So that a backspace takes back a whole character. */
    settings.c_iflag |= IUTF8;
    return tcsetattr(slave, TCSANOW, &settings) < 0 ? fail_errno(err, "prepare a terminal") : 0;
}

void wiring_close_theirs(struct wiring *wiring)
{
    for (size_t i = 0; i < ARRAY_SIZE(wiring->theirs); i++)
        close_fd(&wiring->theirs[i]);
}

void wiring_close(struct wiring *wiring)
{
    wiring_close_theirs(wiring);
    for (size_t i = 0; i < ARRAY_SIZE(wiring->ours); i++)
        close_fd(&wiring->ours[i]);
}
