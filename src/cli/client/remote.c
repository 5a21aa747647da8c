#include "cli/client/remote.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "cli/client/output.h"
#include "http/head.h"

#define CONNECT_TIMEOUT_MS 10000L
#define SILENCE_MAX_MS 90000
#define POLL_MS 100
#define REFUSAL_MAX (64 * KIB)
#define PAGES_MAX 10000
#define HINT "run: eval \"$(sudo areia env)\""

struct transfer {
    const struct remote_call *call;
    CURL *easy;
    struct curl_slist *headers;
    struct buffer refusal;
    int64_t deadline;
    int result; /* of our callbacks */
    struct error *err;
    char detail[CURL_ERROR_SIZE];
};

static _Atomic int caught_signal;

static void note_signal(int number)
{
    caught_signal = number;
}

void remote_catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    /* The second one ends us at once. */
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND};

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        struct sigaction old;
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
}

int remote_caught_signal(void)
{
    return caught_signal;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static int read_url(const char *name, const char *fallback, char **ret_url, struct error *err)
{
    struct slice url = slice_of(variable(name) ? variable(name) : fallback);

    if (url.len == 0)
        return fail(err, -EINVAL, "%s is not set, nor E2B_DOMAIN; on the server's host, " HINT,
                    name);
    if (!slice_starts_with(url, "http://") && !slice_starts_with(url, "https://"))
        return fail(err, -EINVAL, "%s must start with http:// or https://", name);
    while (slice_ends_with(url, "/"))
        url.len--;
    *ret_url = slice_dup(url);
    return 0;
}

int remote_open(struct remote *remote, struct error *err)
{
    const char *domain = variable("E2B_DOMAIN");
    _auto_free_ char *by_domain = domain ? xasprintf("https://api.%s", domain) : NULL;

    if (read_url("E2B_API_URL", by_domain, &remote->api_url, err) < 0 ||
        read_url("E2B_SANDBOX_URL", remote->api_url, &remote->sandbox_url, err) < 0)
        return err->code;

    remote->key = variable("E2B_API_KEY");
    if (!remote->key)
        return fail(err, -EINVAL, "E2B_API_KEY is not set; on the server's host, " HINT);
    if (!http_is_token(slice_of(remote->key)))
        return fail(err, -EINVAL, "E2B_API_KEY holds a space, a line break or the like");

    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK ||
        !(remote->connections = curl_multi_init()))
        return fail(err, -EIO, "libcurl cannot start");
    return 0;
}

void remote_close(struct remote *remote)
{
    if (remote->connections)
        curl_multi_cleanup(take_ptr(&remote->connections));
    free(take_ptr(&remote->api_url));
    free(take_ptr(&remote->sandbox_url));
}

char *remote_path(const char *before, const char *text, const char *after)
{
    _auto_buffer_ struct buffer encoded = BUFFER(3 * strlen(text));

    percent_encode(&encoded, slice_of(text));
    return xasprintf("%s%s%s", before, buffer_text(&encoded), after);
}

static long transfer_status(const struct transfer *transfer)
{
    long status = 0;

    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_received(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    const struct remote_call *call = transfer->call;
    struct slice piece = {bytes, size * count};

    if (transfer_status(transfer) >= 300)
        return buffer_append(&transfer->refusal, piece) ? piece.len : 0;
    if (call->receive)
        transfer->result = call->receive(call->context, piece, transfer->err);
    transfer->deadline = deadline_in(SILENCE_MAX_MS);
    return transfer->result < 0 ? 0 : piece.len;
}

static size_t on_sending(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    size_t filled = fread(bytes, size, count, transfer->call->upload);

    transfer->deadline = deadline_in(SILENCE_MAX_MS);
    if (!ferror(transfer->call->upload))
        return filled;
    transfer->result = fail_errno(transfer->err, "read the file");
    return CURL_READFUNC_ABORT;
}

static void add_header(struct transfer *transfer, const char *start, const char *rest)
{
    _auto_free_ char *line = xasprintf("%s%s", start, rest);

    transfer->headers = curl_slist_append(transfer->headers, line);
}

static void add_headers(struct transfer *transfer, const struct remote *remote)
{
    const struct remote_call *call = transfer->call;

    if (call->sandbox) {
        _auto_free_ char *port = xasprintf("%d", call->port ? call->port : PORT_ENVD);
        add_header(transfer, "E2b-Sandbox-Id: ", call->sandbox->id);
        add_header(transfer, "E2b-Sandbox-Port: ", port);
        add_header(transfer, "X-Access-Token: ", call->sandbox->token);
    } else {
        add_header(transfer, "X-API-Key: ", remote->key);
    }
    add_header(transfer, "Expect:", "");
    for (size_t i = 0; i < ARRAY_SIZE(call->headers); i++)
        if (call->headers[i])
            add_header(transfer, call->headers[i], "");
    curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers);
}

static void configure(struct transfer *transfer, const char *url)
{
    const struct remote_call *call = transfer->call;
    CURL *easy = transfer->easy;

    /* A proxy for the outside world must not be shown the key to a server on this machine. */
    const char *direct = variable("no_proxy") ? variable("no_proxy") : variable("NO_PROXY");
    _auto_free_ char *no_proxy = xasprintf("localhost,127.0.0.0/8,::1,%s", direct ? direct : "");
    curl_easy_setopt(easy, CURLOPT_NOPROXY, slice_is(slice_of(direct), "*") ? direct : no_proxy);
    if (variable("SSL_CERT_FILE"))
        curl_easy_setopt(easy, CURLOPT_CAINFO, variable("SSL_CERT_FILE"));

    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "areia/" AREIA_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->detail);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_received);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call->method);
    if (call->upload) {
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)(256 * KIB));
        curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_sending);
        curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
    } else if (call->body.len > 0) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)call->body.len);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, call->body.ptr);
    }
}

static int fail_refused(const struct transfer *transfer, struct error *err)
{
    long status = transfer_status(transfer);
    int code = status == 403   ? -EPERM
               : status == 404 ? -ENOENT
               : status == 409 ? -EEXIST
                               : -EREMOTEIO;
    struct slice text = slice_trim(buffer_slice(&transfer->refusal));
    _auto_json_ json_t *reply = NULL;

    if (json_parse(text, &reply, err) == 0 && json_field(reply, "message"))
        text = json_slice(json_field(reply, "message"));
    _auto_free_ char *message = output_printable(text);
    if (status == 401 && !transfer->call->sandbox)
        return fail(err, code, "the server refused E2B_API_KEY: %s", message);
    if (text.len == 0)
        return fail(err, code, "the server answered with status %ld", status);
    return fail(err, code, "%s", message);
}

static int drive(struct remote *remote, struct transfer *transfer, const char *server,
                 struct error *err)
{
    const struct remote_call *call = transfer->call;
    const CURLMsg *done;
    int count;

    for (;;) {
        if (call->endless && (caught_signal || remote->cancelled))
            return fail(err, -EINTR, "interrupted");
        if (curl_multi_perform(remote->connections, &count) != CURLM_OK)
            return fail(err, -EIO, "libcurl failed");
        if ((done = curl_multi_info_read(remote->connections, &count)))
            break;
        if (!call->patient && clock_now_ms() > transfer->deadline)
            return fail(err, -ETIMEDOUT, "%s was silent for %d s", server, SILENCE_MAX_MS / 1000);
        curl_multi_poll(remote->connections, NULL, 0, POLL_MS, NULL);
    }

    if (transfer->result < 0)
        return transfer->result;
    if (transfer_status(transfer) >= 300)
        return fail_refused(transfer, err);
    if (done->data.result == CURLE_COULDNT_CONNECT)
        return fail(err, -ECONNREFUSED, "cannot connect to %s; is the server running?", server);
    if (done->data.result != CURLE_OK)
        return fail(err, -ECONNRESET, "%s: %s", server,
                    *transfer->detail ? transfer->detail : curl_easy_strerror(done->data.result));
    return 0;
}

int remote_perform(struct remote *remote, const struct remote_call *call, struct error *err)
{
    const char *server = call->sandbox ? remote->sandbox_url : remote->api_url;
    _auto_free_ char *url = xasprintf("%s%s", server, call->path);
    struct curl_header *token;
    struct transfer transfer = {
        .call = call,
        .easy = curl_easy_init(),
        .refusal = BUFFER(REFUSAL_MAX),
        .deadline = deadline_in(SILENCE_MAX_MS),
        .err = err,
    };
    if (!transfer.easy)
        return fail(err, -EIO, "libcurl cannot start");

    configure(&transfer, url);
    add_headers(&transfer, remote);
    curl_multi_add_handle(remote->connections, transfer.easy);
    int r = drive(remote, &transfer, server, err);

    bool more = curl_easy_header(transfer.easy, "X-Next-Token", 0, CURLH_HEADER, -1, &token) == 0;
    (void)snprintf(remote->next_token, sizeof remote->next_token, "%s", more ? token->value : "");
    curl_multi_remove_handle(remote->connections, transfer.easy);
    curl_easy_cleanup(transfer.easy);
    curl_slist_free_all(transfer.headers);
    buffer_free(&transfer.refusal);
    return r;
}

static int collect(void *reply, struct slice piece, struct error *err)
{
    return buffer_append(reply, piece) ? 0 : fail(err, -EFBIG, "the reply is too large");
}

int remote_json(struct remote *remote, struct remote_call call, const json_t *body,
                json_t **ret_reply, struct error *err)
{
    _auto_buffer_ struct buffer reply = BUFFER(REMOTE_REPLY_MAX);
    _auto_free_ char *text = body ? json_to_text(body) : NULL;

    call.headers[ARRAY_SIZE(call.headers) - 1] = body ? "Content-Type: application/json" : NULL;
    call.body = slice_of(text);
    call.receive = collect;
    call.context = &reply;
    int r = remote_perform(remote, &call, err);
    if (r < 0 || !ret_reply)
        return r;
    if (json_parse(buffer_slice(&reply), ret_reply, err) < 0)
        return fail_context(err, "the reply to %s %s", call.method, call.path);
    return 0;
}

int remote_list(struct remote *remote, const char *path, json_t **ret_items, struct error *err)
{
    _auto_free_ char *paged = xasprintf("%s&nextToken=", path);
    _auto_json_ json_t *items = json_array();

    for (int number = 0; number == 0 || *remote->next_token; number++) {
        _auto_free_ char *next = remote_path(paged, remote->next_token, "");
        _auto_json_ json_t *page = NULL;

        int r = remote_json(remote, (struct remote_call){"GET", number ? next : path}, NULL, &page,
                            err);
        if (r < 0)
            return r;
        if (json_array_extend(items, page) < 0 || number == PAGES_MAX)
            return fail(err, -EBADMSG, "the reply to GET %s is not a list with an end", path);
    }
    *ret_items = take_ptr(&items);
    return 0;
}
