#include "model/connection.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "model/refusal.h"

#define CONNECT_TIMEOUT_MS 10000L
#define SILENCE_MAX_MS (10 * 60 * 1000L)
#define CALL_MAX_MS (60 * 60 * 1000L)
#define TICK_MS 200
#define REFUSAL_MAX (64 * KIB)

/* libcurl keeps open connections in a multi handle, which one thread may use at a time. */
struct connection {
    char url[PROVIDER_URL_SIZE];
    CURLM *multi;
    CURL *easy;
};

struct transfer {
    struct provider_call *call;
    CURL *easy;
    struct curl_slist *headers;
    struct buffer refusal;
    long status;
    int64_t silence_deadline;
    int result; /* of the callbacks */
    struct error *err;
};

void connection_pool_init(struct connection_pool *pool)
{
    *pool = (struct connection_pool){.lock = PTHREAD_MUTEX_INITIALIZER};
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        abort();
}

static void connection_free(struct connection *connection)
{
    if (connection) {
        curl_easy_cleanup(connection->easy);
        curl_multi_cleanup(connection->multi);
    }
    free(connection);
}

void connection_pool_free(struct connection_pool *pool)
{
    while (pool->count > 0)
        connection_free(pool->idle[--pool->count]);
}

static struct connection *remove_idle(struct connection_pool *pool, size_t index)
{
    struct connection *removed = pool->idle[index];

    for (pool->count--; index < pool->count; index++)
        pool->idle[index] = pool->idle[index + 1];
    return removed;
}

static struct connection *take_idle(struct connection_pool *pool, const char *url)
{
    WITH_LOCK(&pool->lock);

    for (size_t i = pool->count; i-- > 0;)
        if (strcmp(pool->idle[i]->url, url) == 0)
            return remove_idle(pool, i);
    return NULL;
}

/* Returns the oldest one if that had to make room. */
static struct connection *put_idle(struct connection_pool *pool, struct connection *connection)
{
    WITH_LOCK(&pool->lock);
    struct connection *oldest = pool->count == CONNECTIONS_IDLE_MAX ? remove_idle(pool, 0) : NULL;

    pool->idle[pool->count++] = connection;
    return oldest;
}

static struct connection *connection_new(const char *url)
{
    struct connection *connection = xcalloc(1, sizeof *connection);

    *connection = (struct connection){.multi = curl_multi_init(), .easy = curl_easy_init()};
    slice_copy(slice_of(url), connection->url, sizeof connection->url);
    if (!connection->multi || !connection->easy)
        connection_free(take_ptr(&connection));
    return connection;
}

static const char *reply_header(CURL *easy, const char *name)
{
    struct curl_header *header;

    return curl_easy_header(easy, name, 0, CURLH_HEADER, -1, &header) ? "" : header->value;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    struct provider_call *call = transfer->call;
    struct slice piece = {bytes, size * count};

    if (transfer->status == 0) {
        curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &transfer->status);
        call->is_event_stream = !strcasestr(reply_header(transfer->easy, "Content-Type"), "json");
    }
    transfer->silence_deadline = deadline_in(SILENCE_MAX_MS);
    if (transfer->status != 200)
        return buffer_append(&transfer->refusal, piece) ? piece.len : 0;

    transfer->result = call->receive(call, piece, transfer->err);
    return transfer->result < 0 ? 0 : piece.len;
}

static struct curl_slist *make_headers(const struct provider *provider)
{
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");

    headers = curl_slist_append(headers, "Expect:");
    if (provider->adapter->version_header)
        headers = curl_slist_append(headers, provider->adapter->version_header);
    if (*provider->key) {
        _auto_free_ char *line = xasprintf("%s%s", provider->adapter->key_header, provider->key);
        headers = curl_slist_append(headers, line);
        explicit_bzero(line, strlen(line));
    }
    return headers;
}

/* Redirects are not followed: they would take the key along. */
static void prepare(struct transfer *transfer)
{
    const struct provider_call *call = transfer->call;
    _auto_free_ char *url = xasprintf("%s%s", call->provider->url, call->path);
    const char *certificates = getenv("SSL_CERT_FILE");
    CURL *easy = transfer->easy;

    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "areia/" AREIA_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, CALL_MAX_MS);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    if (certificates && *certificates)
        curl_easy_setopt(easy, CURLOPT_CAINFO, certificates);
    if (strstr(url, "://127.0.0.1:") || strstr(url, "://localhost:"))
        curl_easy_setopt(easy, CURLOPT_NOPROXY, "localhost,127.0.0.1");
    if (call->body.len > 0) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, call->body.ptr);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)call->body.len);
    }
}

static CURLcode drive(struct transfer *transfer, CURLM *multi)
{
    struct provider_call *call = transfer->call;
    int running, queued;

    while (curl_multi_perform(multi, &running) == CURLM_OK) {
        const CURLMsg *done = curl_multi_info_read(multi, &queued);
        if (done)
            return done->data.result;
        if (call->tick && (transfer->result = call->tick(call, transfer->err)) < 0)
            return CURLE_ABORTED_BY_CALLBACK;
        if (clock_now_ms() > transfer->silence_deadline)
            return CURLE_OPERATION_TIMEDOUT;
        curl_multi_poll(multi, NULL, 0, TICK_MS, NULL);
    }
    return CURLE_FAILED_INIT;
}

static int64_t read_retry_after_ms(CURL *easy)
{
    int64_t ms;
    curl_off_t seconds = 0;

    if (slice_to_int(slice_of(reply_header(easy, "retry-after-ms")), 0, RETRY_AFTER_MAX_MS, &ms))
        return ms;
    curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &seconds);
    return seconds > RETRY_AFTER_MAX_MS / 1000 ? RETRY_AFTER_MAX_MS : seconds * 1000;
}

static int conclude(struct transfer *transfer, CURLcode code)
{
    struct provider_call *call = transfer->call;
    long sent = 0;

    curl_easy_getinfo(transfer->easy, CURLINFO_REQUEST_SIZE, &sent);
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &transfer->status);
    call->was_sent = sent > 0;
    if (transfer->result < 0)
        return transfer->result;

    if (transfer->status > 200) {
        call->retry_after_ms = read_retry_after_ms(transfer->easy);
        return refusal_of_reply(call, transfer->status, buffer_slice(&transfer->refusal),
                                transfer->err);
    }
    if (code == CURLE_OK)
        return 0;
    call->is_transient = code != CURLE_OPERATION_TIMEDOUT && code != CURLE_PEER_FAILED_VERIFICATION;
    return fail(transfer->err, -EREMOTEIO, "provider '%s' %s: %s", call->provider->name,
                call->was_sent ? "broke off" : "cannot be reached", curl_easy_strerror(code));
}

int provider_perform(struct connection_pool *pool, struct provider_call *call, struct error *err)
{
    const char *url = call->provider->url;
    struct connection *connection = take_idle(pool, url) ?: connection_new(url);
    if (!connection)
        return fail(err, -EBUSY, "there is no room for another connection to a provider");

    struct transfer transfer = {
        .call = call,
        .easy = connection->easy,
        .headers = make_headers(call->provider),
        .refusal = BUFFER(REFUSAL_MAX),
        .silence_deadline = deadline_in(SILENCE_MAX_MS),
        .err = err,
    };
    prepare(&transfer);
    curl_multi_add_handle(connection->multi, connection->easy);
    int r = conclude(&transfer, drive(&transfer, connection->multi));

    /* This hangs up on a reply that is unfinished, which stops the model. */
    curl_multi_remove_handle(connection->multi, connection->easy);
    curl_easy_reset(connection->easy);
    connection_free(put_idle(pool, connection));

    for (struct curl_slist *header = transfer.headers; header; header = header->next)
        explicit_bzero(header->data, strlen(header->data));
    curl_slist_free_all(transfer.headers);
    buffer_free(&transfer.refusal);
    return r;
}
