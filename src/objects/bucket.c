#include "objects/bucket.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/sha.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/thread.h"
#include "objects/dialect.h"

#define TRIES 4
#define FIRST_PAUSE_MS 100
#define IDLE_HANDLES_MAX 16
#define CREDENTIALS_MAX (16 * KIB)
#define LISTING_MAX (4 * MIB) /* a page has 1,000 keys */
#define COMPLAINT_MAX (16 * KIB)
#define SLOWEST_BYTES_PER_MS 1000 /* a large object gets more time */

struct bucket {
    char *url, *prefix, *signing; /* a prefix that is not empty ends in a slash */
    struct s3_credentials credentials;
    int64_t timeout_ms;

    pthread_mutex_t lock;
    CURL *idle[IDLE_HANDLES_MAX]; /* each keeps its connection */
    size_t idle_count;
};

struct request {
    const char *method, *url;
    struct slice body;
    struct buffer *reply; /* may be NULL */
};

/* One try. */
struct exchange {
    CURL *curl;
    struct buffer *reply, complaint;
};

int bucket_check_settings(const struct bucket_settings *settings, struct error *err)
{
    if (!settings->url)
        return 0;
    if (s3_parse_location(slice_of(settings->url), &(struct s3_location){0}, err) < 0)
        return err->code;
    if (!*settings->region || !s3_is_plain(slice_of(settings->region)))
        return fail(err, -EINVAL, "--object-store-region wants a name such as us-east-1");
    if (!settings->credentials)
        return fail(err, -EINVAL, "--object-store needs --object-store-credentials");

    _auto_wipe_buffer_ struct buffer text = BUFFER(CREDENTIALS_MAX);
    struct s3_credentials credentials = {0};
    int r = file_read(AT_FDCWD, settings->credentials, &text, err)
                ?: s3_parse_credentials(buffer_slice(&text), &credentials, err);
    sodium_memzero(&credentials, sizeof credentials);
    return r < 0 ? fail_context(err, "--object-store-credentials") : 0;
}

int bucket_open(const struct bucket_settings *settings, struct bucket **ret_bucket,
                struct error *err)
{
    _auto_wipe_buffer_ struct buffer text = BUFFER(CREDENTIALS_MAX);
    _auto_free_ struct bucket *bucket = xcalloc(1, sizeof *bucket);
    struct s3_location location;

    if (s3_parse_location(slice_of(settings->url), &location, err) < 0 ||
        file_read(AT_FDCWD, settings->credentials, &text, err) < 0 ||
        s3_parse_credentials(buffer_slice(&text), &bucket->credentials, err) < 0)
        return fail_context(err, "open the object store");
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return fail(err, -EIO, "libcurl cannot start");

    bucket->url = slice_dup(location.bucket_url);
    bucket->prefix =
        xasprintf("%.*s%s", SLICE_ARG(location.prefix), location.prefix.len ? "/" : "");
    bucket->signing = xasprintf("aws:amz:%s:s3", settings->region);
    bucket->timeout_ms = 1000 * settings->timeout_s;
    pthread_mutex_init(&bucket->lock, NULL);
    *ret_bucket = take_ptr(&bucket);
    return 0;
}

static CURL *borrow_handle(struct bucket *bucket)
{
    WITH_LOCK(&bucket->lock);

    return bucket->idle_count ? bucket->idle[--bucket->idle_count] : curl_easy_init();
}

static void return_handle(struct bucket *bucket, CURL *curl)
{
    curl_easy_reset(curl);
    WITH_LOCK(&bucket->lock);

    if (bucket->idle_count < IDLE_HANDLES_MAX)
        bucket->idle[bucket->idle_count++] = curl;
    else
        curl_easy_cleanup(curl);
}

static long status_of(CURL *curl)
{
    long status = 0;

    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t receive(char *bytes, size_t one, size_t count, void *context)
{
    struct exchange *exchange = context;
    bool is_wanted = exchange->reply && status_of(exchange->curl) == 200;
    struct buffer *target = is_wanted ? exchange->reply : &exchange->complaint;

    return buffer_append(target, (struct slice){bytes, one * count}) ? count : 0;
}

/* S3 wants the body's digest in a header, which libcurl then signs. */
static struct curl_slist *make_headers(struct slice body)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char hex[(2 * sizeof digest) + 1];

    SHA256((const unsigned char *)body.ptr, body.len, digest);
    _auto_free_ char *line = xasprintf("x-amz-content-sha256: %s",
                                       sodium_bin2hex(hex, sizeof hex, digest, sizeof digest));
    struct curl_slist *headers = curl_slist_append(NULL, line);
    if (body.len > 0)
        headers = curl_slist_append(headers, "Content-Type: application/octet-stream");
    return headers;
}

static void configure(const struct bucket *bucket, const struct request *request,
                      struct exchange *exchange)
{
    size_t size = request->reply ? request->reply->max : request->body.len;
    const char *authorities = getenv("SSL_CERT_FILE");
    CURL *curl = exchange->curl;

    if (authorities && *authorities)
        curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, bucket->signing);
    curl_easy_setopt(curl, CURLOPT_USERNAME, bucket->credentials.id);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, bucket->credentials.secret);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
                     (long)(bucket->timeout_ms + (int64_t)(size / SLOWEST_BYTES_PER_MS)));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    if (request->body.len > 0) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body.ptr);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
    }
}

static int judge(CURLcode outcome, const struct exchange *exchange, struct error *err)
{
    struct slice complaint = buffer_slice(&exchange->complaint), code = {0};
    long status = status_of(exchange->curl);

    if (exchange->reply && exchange->reply->overflowed)
        return fail(err, -EFBIG, "the object store sent more than was stored");
    if (outcome != CURLE_OK && !exchange->complaint.overflowed)
        return fail(err, outcome == CURLE_OPERATION_TIMEDOUT ? -ETIMEDOUT : -EAGAIN,
                    "the object store does not answer: %s", curl_easy_strerror(outcome));
    if (status == 200 || status == 204)
        return 0;

    if (!s3_take_element(&complaint, "Code", &code) || !s3_is_plain(code))
        code = SLICE("no code");
    bool is_passing = status >= 500 || status == 429 || slice_is(code, "RequestTimeout");
    return fail(err,
                slice_is(code, "NoSuchKey") ? -ENOENT
                : is_passing                ? -EAGAIN
                                            : -EREMOTEIO,
                "the object store answered %ld (%.*s)", status, SLICE_ARG(code));
}

static int try_once(struct bucket *bucket, const struct request *request, struct error *err)
{
    struct exchange exchange = {borrow_handle(bucket), request->reply, BUFFER(COMPLAINT_MAX)};

    if (!exchange.curl)
        return fail(err, -EIO, "libcurl cannot start");
    if (request->reply)
        buffer_clear(request->reply);

    struct curl_slist *headers = make_headers(request->body);
    configure(bucket, request, &exchange);
    curl_easy_setopt(exchange.curl, CURLOPT_HTTPHEADER, headers);
    int r = judge(curl_easy_perform(exchange.curl), &exchange, err);

    return_handle(bucket, exchange.curl);
    curl_slist_free_all(headers);
    buffer_free(&exchange.complaint);
    return r;
}

/* A try that ran out of time counts double, so that a stalled store holds a caller for two. */
static int perform(struct bucket *bucket, const struct request *request, struct error *err)
{
    for (int spent = 0;;) {
        int r = try_once(bucket, request, err);

        if (r == 0 || r == -ENOENT || r == -EFBIG)
            return r;
        spent += r == -EAGAIN ? 1 : r == -ETIMEDOUT ? 2 : TRIES;
        if (spent >= TRIES)
            return err->code = -EAGAIN;

        uint32_t pause_ms = FIRST_PAUSE_MS << spent;
        clock_sleep_ms(pause_ms / 2 + randombytes_uniform(pause_ms / 2));
    }
}

static int perform_on(struct bucket *bucket, const char *key, struct request request,
                      struct error *err)
{
    _auto_free_ char *url = xasprintf("%s/%s%s", bucket->url, bucket->prefix, key);

    request.url = url;
    return perform(bucket, &request, err);
}

int bucket_put(struct bucket *bucket, const char *key, struct slice bytes, struct error *err)
{
    return perform_on(bucket, key, (struct request){"PUT", .body = bytes}, err);
}

int bucket_get(struct bucket *bucket, const char *key, struct buffer *bytes, struct error *err)
{
    return perform_on(bucket, key, (struct request){"GET", .reply = bytes}, err);
}

/* libcurl before 8.3 signs a query as it stands, so this one is sorted and escaped already. */
static int list_page(struct bucket *bucket, const char *prefix, const char *after,
                     struct buffer *page, struct error *err)
{
    _auto_buffer_ struct buffer url = BUFFER(16 * KIB);

    buffer_printf(&url, "%s?list-type=2&prefix=", bucket->url);
    percent_encode(&url, slice_of(prefix));
    if (*after) {
        buffer_append(&url, SLICE("&start-after="));
        percent_encode(&url, slice_of(after));
    }
    return perform(bucket, &(struct request){"GET", buffer_text(&url), .reply = page}, err);
}

int bucket_sweep(struct bucket *bucket, const char *folder,
                 bool (*is_litter)(struct slice name, void *context), void *context,
                 struct error *err)
{
    _auto_free_ char *prefix = xasprintf("%s%s", bucket->prefix, folder);
    _auto_buffer_ struct buffer page = BUFFER(LISTING_MAX);

    for (char after[1025] = "";;) {
        bool has_advanced = false;

        if (list_page(bucket, prefix, after, &page, err) < 0)
            return err->code;
        for (struct slice xml = buffer_slice(&page), key; s3_take_element(&xml, "Key", &key);) {
            struct slice name = key;
            char text[sizeof after];

            if (!s3_is_plain(key) || !slice_take_prefix(&name, prefix) ||
                memchr(name.ptr, '/', name.len) || slice_starts_with(name, ".") ||
                !slice_copy(key, text, sizeof text) || strcmp(text, after) <= 0)
                continue;
            memcpy(after, text, sizeof after);
            has_advanced = true;
            if (is_litter(name, context) &&
                perform_on(bucket, text + strlen(bucket->prefix), (struct request){"DELETE"}, err) <
                    0 &&
                err->code != -ENOENT)
                return err->code;
        }

        struct slice xml = buffer_slice(&page), truncated;
        if (!has_advanced || !s3_take_element(&xml, "IsTruncated", &truncated) ||
            !slice_is(truncated, "true"))
            return 0;
    }
}
