/* `mcp-gateway --config JSON`, which the SDKs run as root for the `mcp` option. It exits once
 * every server has answered, and leaves a child that serves them. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "http/server.h"
#include "mcp/endpoint.h"
#include "mcp/program.h"

#define TOKEN_VARIABLE "GATEWAY_ACCESS_TOKEN"
#define STATE_FOLDER "/etc/" MCP_GATEWAY_NAME
#define PID_FILE STATE_FOLDER "/pid"
#define CONNECTIONS_MAX 256
/* The SDKs give up after 60 s, and would not show why. */
#define START_MS 55000
#define READY "ready"

/* A sandbox that was started from a snapshot has the gateway of the old one, with the old token.
 * Its servers end as their input closes. */
static int replace_predecessor(struct error *err)
{
    char text[32];
    int64_t pid;

    if (file_read_text(AT_FDCWD, PID_FILE, text, sizeof text, err) >= 0 &&
        slice_to_int(slice_trim(slice_of(text)), 2, INT32_MAX, &pid) && pid != getpid() &&
        pid != getppid()) {
        _auto_free_ char *name_path = xasprintf("/proc/%d/comm", (int)pid);
        _auto_close_ int handle = pidfd_open((pid_t)pid, 0);

        if (file_read_text(AT_FDCWD, name_path, text, sizeof text, err) >= 0 &&
            slice_is(slice_trim(slice_of(text)), MCP_GATEWAY_NAME) &&
            pidfd_send_signal(handle, SIGKILL, NULL, 0) == 0)
            fd_wait(handle, POLLIN, deadline_in(START_MS));
    }

    _auto_free_ char *own = xasprintf("%d\n", getpid());
    return directory_make(STATE_FOLDER, 0700, err)
               ?: file_replace(PID_FILE, slice_of(own), 0600, false, err);
}

static int open_listener(int *ret_fd, struct error *err)
{
    const struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(MCP_GATEWAY_PORT)};
    _auto_close_ int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return fail_errno(err, "listen on port %d", MCP_GATEWAY_PORT);
    *ret_fd = take_fd(&fd);
    return 0;
}

/* The servers do not inherit it. */
static int take_token(struct endpoint *endpoint, struct error *err)
{
    const char *token = getenv(TOKEN_VARIABLE);

    if (!token || !*token)
        return fail(err, -EINVAL, TOKEN_VARIABLE " is not set");
    endpoint->token = xstrdup(token);
    unsetenv(TOKEN_VARIABLE);
    return file_replace(STATE_FOLDER "/.token", slice_of(endpoint->token), 0600, false, err);
}

static int start_servers(const char *config, struct hub *hub, struct error *err)
{
    static struct mcp_recipe recipes[MCP_SERVERS_MAX];
    static json_t *option;
    int64_t deadline = deadline_in(START_MS);

    if (json_parse(slice_of(config), &option, err) < 0)
        return fail_context(err, "--config");
    int count = mcp_recipes_read(option, recipes, err);
    if (count < 0 || directory_make(LOG_FOLDER, 0755, err) < 0)
        return err->code;

    for (const struct mcp_recipe *recipe = recipes; recipe < recipes + count; recipe++)
        if (program_install(recipe, deadline, err) < 0 ||
            upstream_open(recipe, deadline, &hub->upstreams[hub->count++], err) < 0)
            return program_explain(recipe, err);
    return 0;
}

/* The command is over only when nobody holds its output. */
static int detach(struct error *err)
{
    _auto_close_ int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(null, fd) < 0)
            return fail_errno(err, "open /dev/null");
    setsid();
    (void)signal(SIGPIPE, SIG_IGN);
    return 0;
}

/* Writes READY or the cause of a failure to `report_fd`. */
static int serve(const char *config, int report_fd)
{
    static struct endpoint endpoint;
    const struct http_service service = {
        .handle = endpoint_handle,
        .context = &endpoint,
        .max_connections = CONNECTIONS_MAX,
    };
    struct error err;
    int listener = -1;

    int r = detach(&err) ?: replace_predecessor(&err) ?: open_listener(&listener, &err) ?: take_token(&endpoint, &err)
                         ?: start_servers(config, &endpoint.hub, &err);
    fd_write_all(report_fd, slice_of(r < 0 ? err.message : READY), NO_DEADLINE);
    close(report_fd);
    return r < 0 || http_serve(listener, -1, 0, &service, &err) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int start(const char *config, struct error *err)
{
    _auto_buffer_ struct buffer report = BUFFER(sizeof err->message);
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");
    pid_t child = fork();
    if (child < 0)
        return fail_errno(err, "fork");
    close(ends[child == 0 ? 0 : 1]);
    if (child == 0)
        _exit(serve(config, ends[1]));

    fd_read_all(ends[0], &report, NO_DEADLINE);
    if (slice_is(buffer_slice(&report), READY))
        return 0;
    return fail(err, -EIO, "%s", report.len ? buffer_text(&report) : "the gateway was killed");
}

int main(int argc, char **argv)
{
    struct error err;

    if (argc != 3 || strcmp(argv[1], "--config") != 0)
        fail(&err, -EINVAL, "usage: " MCP_GATEWAY_NAME " --config JSON");
    else if (start(argv[2], &err) >= 0)
        return EXIT_SUCCESS;
    (void)fprintf(stderr, "%s\n", err.message);
    return EXIT_FAILURE;
}
