#include "image/fetch.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "image/job.h"

#define REDIRECTS_MAX 10
#define CONNECT_TIMEOUT_S 20L
#define DOCUMENT_TIMEOUT_S 120L
#define STALL_S 60L
#define STALL_BYTES_PER_S 1024L
#define COMPLAINT_READ_MAX (256 * KIB)

/* One request of a chain of redirects. */
struct hop {
    const struct rules *rules;
    struct fetch *fetch;
    CURL *easy;
    struct origin origin;
    bool is_guarded;
    const char *refusal;
    uint64_t asked_from, seen; /* offsets in the whole body */
    size_t complaint_length;
    int result; /* of our callbacks */
    struct error *err;
    char detail[CURL_ERROR_SIZE];
};

void fetcher_close(struct fetcher *fetcher)
{
    curl_easy_cleanup(take_ptr(&fetcher->easy));
}

static const char *header_of(const struct hop *hop, const char *name, size_t index)
{
    struct curl_header *header;

    return curl_easy_header(hop->easy, name, index, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : NULL;
}

/* This is the address that is connected to, whatever the name resolved to a moment ago. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *peer)
{
    struct hop *hop = context;
    const char *refusal =
        hop->is_guarded ? rules_refusal(hop->rules, address_of_socket(&peer->addr, NULL)) : NULL;

    (void)purpose;
    if (!refusal)
        return socket(peer->family, peer->socktype | SOCK_CLOEXEC, peer->protocol);
    hop->refusal = refusal;
    return CURL_SOCKET_BAD;
}

static int pass_on(struct hop *hop, struct slice bytes)
{
    struct fetch *fetch = hop->fetch;
    struct slice repeated;

    /* A range that starts elsewhere than was asked shows in the digest. */
    if (fetch->status == 206 && hop->seen == 0)
        hop->seen = hop->asked_from;
    slice_take(&bytes, MIN(bytes.len, fetch->received - hop->seen), &repeated);
    hop->seen += repeated.len + bytes.len;
    fetch->received += bytes.len;
    return fetch->take(fetch->context, bytes, hop->err);
}

static size_t on_body(char *data, size_t one, size_t count, void *context)
{
    struct hop *hop = context;
    struct fetch *fetch = hop->fetch;

    (void)one;
    curl_easy_getinfo(hop->easy, CURLINFO_RESPONSE_CODE, &fetch->status);
    if (fetch->status == 200 || fetch->status == 206)
        return (hop->result = pass_on(hop, (struct slice){data, count})) < 0 ? 0 : count;

    if (hop->complaint_length < FETCH_COMPLAINT_SIZE - 1)
        memcpy(fetch->complaint + hop->complaint_length, data,
               MIN(count, FETCH_COMPLAINT_SIZE - 1 - hop->complaint_length));
    hop->complaint_length += count;
    return hop->complaint_length > COMPLAINT_READ_MAX ? 0 : count;
}

static int on_progress(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    struct hop *hop = context;

    (void)a, (void)b, (void)c, (void)d;
    hop->result = hop->result ?: image_job_check(hop->rules->job, hop->err);
    return hop->result < 0;
}

static void add_header(struct curl_slist **headers, const char *name, const char *value)
{
    _auto_free_ char *line = value ? xasprintf("%s: %s", name, value) : NULL;

    if (line)
        *headers = curl_slist_append(*headers, line);
}

static void free_headers(struct curl_slist **headers)
{
    curl_slist_free_all(*headers);
}

static void set_options(struct hop *hop, const char *url)
{
    const char *authorities = getenv("SSL_CERT_FILE");
    CURL *easy = hop->easy;

    curl_easy_reset(easy);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "areia/" AREIA_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, hop->fetch->is_large ? 0L : DOCUMENT_TIMEOUT_S);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, STALL_S);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, STALL_BYTES_PER_S);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, hop->detail);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, hop);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, hop);
    curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(easy, CURLOPT_XFERINFODATA, hop);
    curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
    if (authorities && authorities[0])
        curl_easy_setopt(easy, CURLOPT_CAINFO, authorities);
}

static CURLcode perform(struct hop *hop, const char *url, const char *authorization)
{
    const struct upstream *upstream = &hop->rules->upstream;
    _cleanup_(free_headers) struct curl_slist *headers = NULL, *proxy_headers = NULL;
    _auto_free_ char *range = xasprintf("bytes=%" PRIu64 "-", hop->asked_from);
    char proxy[DESTINATION_TEXT_SIZE] = "";

    if (upstream_serves(upstream, &hop->origin.server)) {
        if (hop->is_guarded &&
            (hop->refusal = rules_refusal_by_proxy(hop->rules, &hop->origin.server)))
            return CURLE_COULDNT_CONNECT;
        hop->is_guarded = false; /* the socket is to the proxy */
        destination_format(&upstream->server, proxy);
        add_header(&proxy_headers, "Proxy-Authorization", upstream->authorization);
    }
    add_header(&headers, "Accept", hop->fetch->accept);
    add_header(&headers, "Authorization", authorization);
    add_header(&headers, "Range", hop->asked_from > 0 ? range : NULL);

    set_options(hop, url);
    curl_easy_setopt(hop->easy, CURLOPT_PROXY, proxy);
    curl_easy_setopt(hop->easy, CURLOPT_PROXYHEADER, proxy_headers);
    curl_easy_setopt(hop->easy, CURLOPT_HTTPHEADER, headers);
    CURLcode code = curl_easy_perform(hop->easy);
    curl_easy_setopt(hop->easy, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_getinfo(hop->easy, CURLINFO_RESPONSE_CODE, &hop->fetch->status);
    return hop->complaint_length > COMPLAINT_READ_MAX ? CURLE_OK : code;
}

/* No message has the URL, whose query may be a signature. */
static int request(struct hop *hop, const char *url, const struct origin *first, struct error *err)
{
    char server[DESTINATION_TEXT_SIZE];
    struct fetch *fetch = hop->fetch;

    if (!origin_parse(url, &hop->origin))
        return fail(err, -EPROTO, "the registry points to something other than an HTTP URL");
    destination_format(&hop->origin.server, server);
    hop->is_guarded = !rules_is_named(hop->rules, &hop->origin);
    if (hop->is_guarded && !hop->origin.uses_tls && !fetch->may_be_plain)
        return fail(err, -EPERM, "the registry points to %s without TLS", server);

    memset(fetch->complaint, 0, sizeof fetch->complaint);
    CURLcode code =
        perform(hop, url, origin_equal(&hop->origin, first) ? fetch->authorization : NULL);
    if (hop->result < 0 || code == CURLE_OK)
        return hop->result;
    if (code == CURLE_COULDNT_CONNECT && hop->refusal)
        return fail(err, -EPERM, "%s is refused: %s", server, hop->refusal);

    bool speaks_plain = code == CURLE_SSL_CONNECT_ERROR && strstr(hop->detail, "wrong version");
    return fail(err, code == CURLE_PEER_FAILED_VERIFICATION || speaks_plain ? -EPROTO : -EAGAIN,
                "%s: %s%s", server, hop->detail[0] ? hop->detail : curl_easy_strerror(code),
                speaks_plain ? " (a registry without TLS needs --insecure-registry)" : "");
}

static void note_headers(const struct hop *hop, bool is_first_origin)
{
    struct fetch *fetch = hop->fetch;
    curl_off_t seconds = 0;
    const char *challenge;

    curl_easy_getinfo(hop->easy, CURLINFO_RETRY_AFTER, &seconds);
    fetch->retry_after_ms = MIN(MAX(seconds, 0), INT32_MAX) * 1000;

    /* A server that we were sent on to has no say in where the password goes. */
    fetch->challenge[0] = '\0';
    for (size_t i = 0; is_first_origin && (challenge = header_of(hop, "WWW-Authenticate", i)); i++)
        if (!fetch->challenge[0] || strncasecmp(challenge, "Bearer", 6) == 0)
            slice_copy(slice_of(challenge), fetch->challenge, sizeof fetch->challenge);
}

int fetch_run(struct fetcher *fetcher, struct fetch *fetch, struct error *err)
{
    _auto_free_ char *url = xstrdup(fetch->url);
    struct origin first = {0};

    if (!fetcher->easy && !(fetcher->easy = curl_easy_init()))
        return fail(err, -EIO, "libcurl cannot start");
    origin_parse(url, &first);

    for (int redirects = 0; redirects <= REDIRECTS_MAX; redirects++) {
        struct hop hop = {fetcher->rules, fetch, fetcher->easy, .asked_from = fetch->received,
                          .err = err};
        const char *next = NULL;

        if (request(&hop, url, &first, err) < 0)
            return err->code;
        curl_easy_getinfo(hop.easy, CURLINFO_REDIRECT_URL, &next);
        if (fetch->status / 100 != 3 || !next) {
            note_headers(&hop, origin_equal(&hop.origin, &first));
            return 0;
        }
        free(url);
        url = xstrdup(next);
    }
    return fail(err, -ELOOP, "the registry redirected more than %d times", REDIRECTS_MAX);
}
