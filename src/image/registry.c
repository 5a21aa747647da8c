#include "image/registry.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "image/challenge.h"

#define RETRIES 4          /* in a row that bring nothing new */
#define ATTEMPTS_MAX 200   /* in all */
#define FIRST_PAUSE_MS 100 /* it doubles */
#define PAUSE_MAX_MS 30000
#define CREDENTIALS_MAX (64 * KIB)

static const char manifest_types[] = "application/vnd.oci.image.index.v1+json, "
                                     "application/vnd.oci.image.manifest.v1+json, "
                                     "application/vnd.docker.distribution.manifest.list.v2+json, "
                                     "application/vnd.docker.distribution.manifest.v2+json";

static void forget_secret(char **secret)
{
    if (*secret)
        explicit_bzero(*secret, strlen(*secret));
    free(take_ptr(secret));
}

struct registry registry_copy(const struct registry *registry)
{
    struct registry copy = *registry;

    copy.fetcher.easy = NULL;
    copy.authorization = registry->authorization ? xstrdup(registry->authorization) : NULL;
    return copy;
}

void registry_close(struct registry *registry)
{
    fetcher_close(&registry->fetcher);
    forget_secret(&registry->authorization);
}

static int take_text(void *context, struct slice bytes, struct error *err)
{
    struct buffer *text = context;

    if (!buffer_append(text, bytes))
        return fail(err, -EFBIG, "the registry sent a document of over %zu KiB", text->max / KIB);
    return 0;
}

/* Only the words of a registry's own errors are shown, and never another server's page. */
static int fail_status(const struct registry *registry, const struct fetch *fetch,
                       struct error *err)
{
    _auto_json_ json_t *body = NULL;
    const char *message = NULL;
    int code = -EPROTO;
    const char *meaning = "an error";

    if (json_parse(slice_of(fetch->complaint), &body, err) == 0)
        json_read_text(json_array_get(json_field(body, "errors"), 0), "message", &message, err);

    if (fetch->status == 401 || fetch->status == 403) {
        code = -EACCES;
        meaning = registry->gets_password && registry->fetcher.rules->job->username
                      ? "the username or password is wrong, or gives no access to this image"
                      : "the image does not exist, or needs a username and password";
    } else if (fetch->status == 404) {
        code = -ENOENT;
        meaning = "not found";
    } else if (fetch->status == 408 || fetch->status == 429 || fetch->status >= 500) {
        code = -EAGAIN;
        meaning = fetch->status == 429 ? "too many requests" : "it is failing";
    }
    return fail(err, code, "the registry answered %ld: %s%s%.200s%s", fetch->status, meaning,
                message ? " (" : "", message ?: "", message ? ")" : "");
}

static char *basic_authorization(const struct registry *registry)
{
    const struct image_job *job = registry->fetcher.rules->job;
    _auto_wipe_buffer_ struct buffer plain = BUFFER(CREDENTIALS_MAX);
    _auto_wipe_buffer_ struct buffer encoded = BUFFER(BASE64_LENGTH(CREDENTIALS_MAX));

    if (!registry->gets_password || !job->username ||
        !buffer_printf(&plain, "%s:%s", job->username, job->password ?: "") ||
        !base64_encode(&encoded, buffer_slice(&plain)))
        return NULL;
    return xasprintf("Basic %s", buffer_text(&encoded));
}

static bool is_plain(const struct registry *registry)
{
    return strncasecmp(registry->url, "http:", 5) == 0;
}

static bool fits_a_header(const char *text)
{
    while (*text > ' ' && *text <= '~')
        text++;
    return *text == '\0';
}

static int get_token(struct registry *registry, const struct challenge *challenge,
                     const char *authorization, struct error *err)
{
    _auto_buffer_ struct buffer url = BUFFER(8 * KIB);
    _auto_wipe_buffer_ struct buffer text = BUFFER(MIB);
    _auto_json_ json_t *reply = NULL;
    const char *token = "";

    buffer_printf(&url, "%s%cscope=repository%%3A", challenge->realm,
                  strchr(challenge->realm, '?') ? '&' : '?');
    percent_encode(&url, slice_of(registry->repository));
    buffer_append(&url, SLICE("%3Apull&service="));
    percent_encode(&url, slice_of(challenge->service));

    struct fetch fetch = {buffer_text(&url), .authorization = authorization,
                          .may_be_plain = is_plain(registry), .take = take_text, .context = &text};
    if (fetch_run(&registry->fetcher, &fetch, err) < 0)
        return fail_context(err, "log in");
    if (fetch.status != 200)
        return fail_status(registry, &fetch, err);

    if (json_parse_request(buffer_slice(&text), &reply, err) < 0 ||
        json_read_text(reply, "token", &token, err) < 0 ||
        (!token[0] && json_read_text(reply, "access_token", &token, err) < 0) || !token[0] ||
        !fits_a_header(token))
        return fail(err, -EPROTO, "log in: the registry gave no usable token");
    registry->authorization = xasprintf("Bearer %s", token);
    return 0;
}

static int log_in(struct registry *registry, const struct fetch *refused, struct error *err)
{
    _cleanup_(forget_secret) char *basic = basic_authorization(registry);
    struct challenge challenge;

    if (!challenge_parse(slice_of(refused->challenge), &challenge) ||
        (!challenge.wants_token && !basic))
        return fail_status(registry, refused, err);

    forget_secret(&registry->authorization);
    if (challenge.wants_token)
        return get_token(registry, &challenge, basic, err);
    registry->authorization = take_ptr(&basic);
    return 0;
}

/* A token may run out at any time, so each attempt may log in once. */
static int attempt(struct registry *registry, struct fetch *fetch, struct error *err)
{
    for (bool logged_in = false;; logged_in = true) {
        fetch->authorization = registry->authorization;
        if (fetch_run(&registry->fetcher, fetch, err) < 0)
            return err->code;
        if (fetch->status == 200 || fetch->status == 206)
            return 0;
        if (fetch->status != 401 || logged_in)
            return fail_status(registry, fetch, err);
        if (log_in(registry, fetch, err) < 0)
            return err->code;
    }
}

static int pause_for(const struct image_job *job, int64_t duration_ms, struct error *err)
{
    for (int64_t end = deadline_in(duration_ms); clock_now_ms() < end; clock_sleep_ms(50))
        if (image_job_check(job, err) < 0)
            return err->code;
    return 0;
}

/* A document starts afresh at each attempt, as a tag may move; a layer of `size` resumes. */
static int get(struct registry *registry, const char *kind, const char *reference,
               struct fetch *fetch, uint64_t size, struct error *err)
{
    const struct image_job *job = registry->fetcher.rules->job;
    bool has_slash = slice_ends_with(slice_of(registry->url), "/");
    _auto_free_ char *url = xasprintf("%s%sv2/%s/%s/%s", registry->url, has_slash ? "" : "/",
                                      registry->repository, kind, reference);

    fetch->url = url;
    fetch->may_be_plain = is_plain(registry);
    for (int attempts = 1, fruitless = 0;; attempts++) {
        uint64_t before = fetch->received;

        int r = attempt(registry, fetch, err);
        if (fetch->is_large && (r == 0 || r == -EAGAIN))
            r = fetch->received == size ? 0 : r ?: fail(err, -EAGAIN, "the data ended early");
        if (r != -EAGAIN)
            return r;
        if (!fetch->is_large) {
            buffer_clear(fetch->context);
            fetch->received = 0;
        }

        fruitless = fetch->received > before ? 0 : fruitless + 1;
        if (fruitless > RETRIES || attempts == ATTEMPTS_MAX || fetch->retry_after_ms > PAUSE_MAX_MS)
            return fetch->received == 0
                       ? r
                       : fail_context(err,
                                      "the download was cut at %" PRIu64 " of %" PRIu64 " bytes",
                                      fetch->received, size);
        image_job_log(job, "Retrying: %s", err->message);
        if (fruitless > 0 &&
            pause_for(job, MAX(FIRST_PAUSE_MS << (fruitless - 1), fetch->retry_after_ms), err) < 0)
            return err->code;
    }
}

int registry_get_manifest(struct registry *registry, const char *reference, struct buffer *text,
                          struct error *err)
{
    struct fetch fetch = {.accept = manifest_types, .take = take_text, .context = text};
    return get(registry, "manifests", reference, &fetch, 0, err);
}

int registry_get_blob(struct registry *registry, const char *hex, struct buffer *text,
                      struct error *err)
{
    _auto_free_ char *digest = xasprintf("sha256:%s", hex);
    struct fetch fetch = {.take = take_text, .context = text};

    return get(registry, "blobs", digest, &fetch, 0, err);
}

struct download {
    struct feed feed;
    uint64_t left;
};

static int take_layer(void *context, struct slice bytes, struct error *err)
{
    struct download *download = context;

    if (bytes.len > download->left)
        return fail(err, -EBADMSG, "its data is longer than the manifest says");
    download->left -= bytes.len;
    return feed_write(&download->feed, bytes, err);
}

int registry_get_layer(struct registry *registry, struct layer *layer, struct error *err)
{
    _auto_free_ char *digest = xasprintf("sha256:%s", layer->id);
    const uint64_t size = layer->bytes;
    struct download download = {.left = size};
    struct fetch fetch = {.is_large = true, .take = take_layer, .context = &download};

    if (feed_open(registry->fetcher.rules->job, layer, &download.feed, err) < 0)
        return err->code;
    return feed_close(&download.feed, get(registry, "blobs", digest, &fetch, size, err), err);
}
