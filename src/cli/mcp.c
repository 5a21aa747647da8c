/* `areia mcp`: MCP's stdio transport. It carries each line to the server's /mcp, within one session
 * that ends with this process. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "cli/client/output.h"
#include "cli/client/remote.h"
#include "cli/command.h"
#include "cli/workspace/volume.h"
#include "formats/mcp_message.h"
#include "http/head.h"

#define MESSAGE_MAX (4 * MIB)
#define REQUESTS_MAX 32
#define READ_SIZE (64 * KIB)

struct bridge {
    const char *workspace_key_header; /* or NULL */

    pthread_mutex_t session_lock;
    char session_id[MCP_SESSION_ID_SIZE]; /* "" until the server has given one */

    pthread_mutex_t lock; /* for the count, and for standard output */
    pthread_cond_t request_ended;
    size_t request_count;
};

struct errand {
    struct bridge *bridge;
    json_t *object;
    struct mcp_message message;
};

static void send_to_client(struct bridge *bridge, json_t *response)
{
    struct error ignored; /* a client that has left closes our input too */
    WITH_LOCK(&bridge->lock);

    output_json(response, &ignored);
}

static int open_session(struct remote *remote, char *id, struct error *err)
{
    _auto_json_ json_t *request =
        json_pack("{s:s, s:i, s:s}", "jsonrpc", "2.0", "id", 0, "method", "initialize");
    _auto_json_ json_t *response = NULL;

    if (remote_json(remote, (struct remote_call){"POST", MCP_PATH, .endless = true}, request,
                    &response, err) < 0)
        return err->code;

    struct slice given = json_slice(
        json_field(json_field(json_field(response, "result"), "_meta"), MCP_SESSION_META));
    if (!http_is_token(given) || !slice_copy(given, id, MCP_SESSION_ID_SIZE))
        return fail(err, -EBADMSG, "the server opened no MCP session");
    return 0;
}

/* `id` has the session that the server turned out not to know, or "", and gets a good one. */
static int find_session(struct bridge *bridge, struct remote *remote, char *id, struct error *err)
{
    WITH_LOCK(&bridge->session_lock);

    if (strcmp(id, bridge->session_id) == 0 && open_session(remote, bridge->session_id, err) < 0)
        return err->code;
    memcpy(id, bridge->session_id, MCP_SESSION_ID_SIZE);
    return 0;
}

static int collect(void *reply, struct slice piece, struct error *err)
{
    return buffer_append(reply, piece) ? 0 : fail(err, -EFBIG, "the response is too large");
}

static int post(const struct errand *errand, struct remote *remote, char *session_id,
                struct buffer *reply, struct error *err)
{
    if (find_session(errand->bridge, remote, session_id, err) < 0)
        return err->code;

    _auto_free_ char *body = json_to_text(errand->object);
    _auto_free_ char *session_header = xasprintf(MCP_SESSION_HEADER ": %s", session_id);
    const struct remote_call call = {
        .method = "POST",
        .path = MCP_PATH,
        .headers = {"Content-Type: application/json", "Accept: application/json", session_header,
                    errand->bridge->workspace_key_header},
        .body = slice_of(body),
        .receive = collect,
        .context = reply,
        .endless = true,
        .patient = true,
    };
    return remote_perform(remote, &call, err);
}

static int forward(const struct errand *errand, json_t **ret_response, struct error *err)
{
    _auto_buffer_ struct buffer reply = BUFFER(REMOTE_REPLY_MAX);
    _auto_remote_ struct remote remote = {0};
    char session_id[MCP_SESSION_ID_SIZE] = "";

    int r = remote_open(&remote, err) ?: post(errand, &remote, session_id, &reply, err);
    if (r == -ENOENT && *session_id)
        r = post(errand, &remote, session_id, &reply, err);
    return r < 0 || reply.len == 0 ? r : json_parse_object(buffer_slice(&reply), ret_response, err);
}

static void *run_errand(void *context)
{
    _auto_free_ struct errand *errand = context;
    struct bridge *bridge = errand->bridge;
    json_t *response = NULL;
    struct error err;

    if (forward(errand, &response, &err) < 0 && errand->message.id)
        response = rpc_failure(errand->message.id, RPC_INTERNAL_ERROR, "%s", err.message);
    if (response)
        send_to_client(bridge, response);
    json_decref(errand->object);

    WITH_LOCK(&bridge->lock);
    bridge->request_count--;
    pthread_cond_signal(&bridge->request_ended);
    return NULL;
}

/* A request gets a thread, so that a long call holds up neither others nor its own cancellation. */
static void start_errand(struct bridge *bridge, json_t *object, const struct mcp_message *message)
{
    struct errand *errand = xcalloc(1, sizeof *errand);

    *errand = (struct errand){bridge, object, *message};
    pthread_mutex_lock(&bridge->lock);
    bool is_crowded = bridge->request_count++ >= REQUESTS_MAX;
    pthread_mutex_unlock(&bridge->lock);

    /* Past the limit, the client's next lines wait in its pipe. */
    if (!message->id || is_crowded || thread_start(run_errand, errand, NULL) < 0)
        run_errand(errand);
}

static void take_line(struct bridge *bridge, const struct buffer *line)
{
    struct slice text = slice_trim(buffer_slice(line));
    struct mcp_message message = {0};
    _auto_json_ json_t *object = NULL;
    struct error err;

    slice_take_prefix(&text, "\xef\xbb\xbf");
    if (line->overflowed)
        send_to_client(bridge, rpc_failure(NULL, RPC_INVALID_REQUEST, "a message is above %zu MiB",
                                           MESSAGE_MAX / MIB));
    else if (text.len == 0)
        return;
    else if (json_parse_request(text, &object, &err) < 0)
        send_to_client(bridge, rpc_failure(NULL, RPC_PARSE_ERROR, "%s", err.message));
    else if (mcp_message_read(object, &message, &err) < 0)
        send_to_client(bridge, rpc_failure(message.id, RPC_INVALID_REQUEST, "%s", err.message));
    else
        start_errand(bridge, take_ptr(&object), &message);
}

/* Until the end of the input, or a signal. */
static void read_lines(struct bridge *bridge)
{
    _auto_buffer_ struct buffer line = BUFFER(MESSAGE_MAX);
    char bytes[READ_SIZE];
    ssize_t count;

    while (!remote_caught_signal() && (count = read(STDIN_FILENO, bytes, sizeof bytes)) > 0) {
        struct slice rest = {bytes, (size_t)count}, end_of_line;

        while (slice_take_until(&rest, '\n', &end_of_line)) {
            buffer_append(&line, end_of_line);
            take_line(bridge, &line);
            buffer_free(&line);
        }
        buffer_append(&line, rest);
    }
    if (!remote_caught_signal())
        take_line(bridge, &line);
}

static int hang_up(struct bridge *bridge, struct remote *remote, struct error *err)
{
    WITH_LOCK(&bridge->lock);

    while (bridge->request_count)
        condition_wait(&bridge->request_ended, &bridge->lock, NO_DEADLINE);
    if (!*bridge->session_id)
        return 0;

    _auto_free_ char *header = xasprintf(MCP_SESSION_HEADER ": %s", bridge->session_id);
    int r =
        remote_perform(remote, &(struct remote_call){"DELETE", MCP_PATH, .headers = {header}}, err);
    return r < 0 && r != -ENOENT ? fail_context(err, "the sandbox is left to its timeout") : 0;
}

static int run_mcp(const void *settings, char **args, struct error *err)
{
    /* A thread may still be unlocking it when this function returns. */
    static struct bridge bridge = {
        .session_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .request_ended = PTHREAD_COND_INITIALIZER,
    };
    _auto_volume_ struct volume connection = {0};

    (void)settings;
    (void)args;
    if (volume_connect(&connection, NULL, err) < 0)
        return err->code;

    bridge.workspace_key_header = connection.key_header;
    remote_catch_signals();
    read_lines(&bridge);
    return hang_up(&bridge, &connection.remote, err);
}

const struct command mcp_commands[] = {
    {
        .name = "mcp",
        .summary = "Serve the Model Context Protocol on standard input and output",
        .details =
            "It offers an MCP client tools for code, commands, files and workspaces, in one\n"
            "sandbox that ends with it. Give it the variables that `areia env` prints.",
        .run = run_mcp,
    },
    {0},
};
