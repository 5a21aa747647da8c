#include "cli/client/input.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/fd.h"
#include "base/thread.h"

#define PIECE_MAX (256 * KIB)

struct input {
    struct remote remote; /* its own, for its own thread */
    struct remote_sandbox sandbox;
    int64_t pid;
    int fd, stop_fd, resize_fd;
    bool terminal, raw;
    struct termios saved;
    pthread_t thread;
    char piece[PIECE_MAX];
};

json_t *input_terminal_size(int fd)
{
    struct winsize size = {0};

    ioctl(fd, TIOCGWINSZ, &size);
    return json_pack("{s:{s:i, s:i}}", "size", "cols", size.ws_col ? size.ws_col : 80, "rows",
                     size.ws_row ? size.ws_row : 24);
}

/* Takes over `value`, which is sent as the member `key` if there is one. */
static int call(struct input *input, const char *path, const char *key, json_t *value)
{
    _auto_json_ json_t *body = json_pack("{s:{s:I}}", "process", "pid", (json_int_t)input->pid);
    struct error ignored;

    if (key)
        json_object_set_new(body, key, value);
    return remote_json(
        &input->remote,
        (struct remote_call){"POST", path, &input->sandbox, .endless = true, .patient = true}, body,
        NULL, &ignored);
}

static int send_piece(struct input *input, struct slice piece)
{
    _auto_buffer_ struct buffer encoded = BUFFER(BASE64_LENGTH(piece.len));

    base64_encode(&encoded, piece);
    return call(input, "/process.Process/SendInput", "input",
                json_pack("{s:s}", input->terminal ? "pty" : "stdin", buffer_text(&encoded)));
}

/* False once the input has ended, or the process takes no more of it. */
static bool forward_piece(struct input *input)
{
    ssize_t count = read(input->fd, input->piece, sizeof input->piece);

    if (count < 0 && errno == EAGAIN)
        return true;
    if (count > 0 && send_piece(input, (struct slice){input->piece, (size_t)count}) == 0)
        return true;
    if (input->terminal)
        send_piece(input, (struct slice){&(char){CEOF}, 1});
    else
        call(input, "/process.Process/CloseStdin", NULL, NULL);
    return false;
}

static void *forward(void *context)
{
    struct input *input = context;
    struct signalfd_siginfo resize;
    struct pollfd watched[] = {
        {input->stop_fd, POLLIN},
        {input->resize_fd, POLLIN},
        {input->fd, POLLIN},
    };

    while (TEMP_FAILURE_RETRY(poll(watched, ARRAY_SIZE(watched), -1)) > 0 && !watched[0].revents) {
        if (watched[1].revents && read(input->resize_fd, &resize, sizeof resize) > 0)
            call(input, "/process.Process/Update", "pty", input_terminal_size(input->fd));
        if (watched[2].revents && !forward_piece(input))
            break;
    }
    return NULL;
}

static void take_terminal(struct input *input)
{
    sigset_t resize;

    if (tcgetattr(input->fd, &input->saved) < 0)
        return;

    struct termios raw = input->saved;
    cfmakeraw(&raw);
    input->raw = tcsetattr(input->fd, TCSADRAIN, &raw) == 0;

    sigemptyset(&resize);
    sigaddset(&resize, SIGWINCH);
    pthread_sigmask(SIG_BLOCK, &resize, NULL);
    input->resize_fd = signalfd(-1, &resize, SFD_CLOEXEC);
}

static void input_free(struct input *input)
{
    if (input->raw)
        tcsetattr(input->fd, TCSADRAIN, &input->saved);
    close_fd(&input->stop_fd);
    close_fd(&input->resize_fd);
    remote_close(&input->remote);
    free(input);
}

static int start(struct input *input, struct error *err)
{
    input->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (input->stop_fd < 0)
        return fail_errno(err, "make an eventfd");

    int r = remote_open(&input->remote, err);
    if (r < 0)
        return r;
    if (input->terminal)
        take_terminal(input);
    r = thread_start(forward, input, &input->thread);
    return r < 0 ? fail_code(err, r, "start a thread") : 0;
}

int input_start(const struct remote_sandbox *sandbox, int64_t pid, int fd, bool terminal,
                struct input **ret_input, struct error *err)
{
    struct input *input = xcalloc(1, sizeof *input);

    input->sandbox = *sandbox;
    input->pid = pid;
    input->fd = fd;
    input->terminal = terminal;
    input->resize_fd = -1;
    int r = start(input, err);
    if (r < 0)
        input_free(input);
    else
        *ret_input = input;
    return r;
}

void input_stop(struct input *input)
{
    if (!input)
        return;

    input->remote.cancelled = true;
    curl_multi_wakeup(input->remote.connections);
    eventfd_write(input->stop_fd, 1);
    pthread_join(input->thread, NULL);
    input_free(input);
}
