#include "cli/prompt.h"

#include <errno.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "cli/client/remote.h"

/* The terminal comes back even if the user gives up with Ctrl-C. */
int prompt_read_unseen(const char *what, const char *name, struct buffer *value)
{
    struct termios saved;

    if (tcgetattr(STDIN_FILENO, &saved) < 0)
        return fd_read_all(STDIN_FILENO, value, NO_DEADLINE);

    struct termios quiet = saved;
    quiet.c_lflag &= ~(tcflag_t)ECHO;
    remote_catch_signals();
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &quiet);
    fprintf(stderr, "%s %s: ", what, name);
    ssize_t count = read(STDIN_FILENO, buffer_reserve(value, value->max), value->max);
    int r = count < 0 ? -errno : 0;
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved);
    fputc('\n', stderr);
    if (count > 0)
        buffer_commit(value, (size_t)count);
    return r;
}
