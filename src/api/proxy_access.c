#include "api/proxy_access.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "http/url.h"

/* A URL's claim that `digest` is the SHA-256 of "path:operation:user:TOKEN[:expiration]". */
struct signature {
    crypto_hash_sha256_state before_token;
    char after_token[32];
    uint8_t digest[crypto_hash_sha256_BYTES];
    int64_t expiration;
};

bool proxy_is_guest_port(uint16_t port)
{
    return port == SANDBOX_PORT_ENVD || port == SANDBOX_PORT_INTERPRETER;
}

bool proxy_is_signed_url(const struct http_head *head)
{
    if (!slice_is(head->path, "/files"))
        return false;
    for (struct slice query = head->query, name, value; url_query_next(&query, &name, &value);)
        if (slice_is(name, "signature"))
            return true;
    return false;
}

static void hash_text(crypto_hash_sha256_state *state, const char *text)
{
    crypto_hash_sha256_update(state, (const uint8_t *)text, strlen(text));
}

static bool parse_digest(struct slice query, struct signature *signature)
{
    _auto_buffer_ struct buffer text = BUFFER(KIB);
    _auto_buffer_ struct buffer digest = BUFFER(sizeof signature->digest);
    struct error ignored;

    if (url_query_get(query, "signature", &text, &ignored) <= 0)
        return false;

    struct slice encoded = buffer_slice(&text);
    if (!slice_take_prefix(&encoded, "v1_") || !base64_decode(&digest, encoded) ||
        digest.len != sizeof signature->digest)
        return false;

    memcpy(signature->digest, digest.data, digest.len);
    return true;
}

/* Only a number may follow the token, or the hash could be extended without knowing it. */
static bool parse_expiration(struct slice query, struct signature *signature)
{
    _auto_buffer_ struct buffer text = BUFFER(sizeof signature->after_token - 2);
    struct error ignored;

    signature->expiration = INT64_MAX;
    int r = url_query_get(query, "signature_expiration", &text, &ignored);
    if (r <= 0)
        return r == 0;

    (void)snprintf(signature->after_token, sizeof signature->after_token, ":%s",
                   buffer_text(&text));
    return slice_to_int(buffer_slice(&text), INT64_MIN, INT64_MAX, &signature->expiration);
}

static bool parse_signature(const struct http_head *head, struct signature *signature)
{
    _auto_buffer_ struct buffer path = BUFFER(HTTP_HEAD_MAX);
    _auto_buffer_ struct buffer user = BUFFER(KIB);
    bool reads = slice_is(head->method, "GET") || slice_is(head->method, "HEAD");
    struct error ignored;

    *signature = (struct signature){0};
    /* With a colon in the user's name, one text could stand for two requests. */
    if ((!reads && !slice_is(head->method, "POST")) ||
        url_query_get(head->query, "path", &path, &ignored) < 0 ||
        url_query_get(head->query, "username", &user, &ignored) < 0 ||
        strchr(buffer_text(&user), ':'))
        return false;

    crypto_hash_sha256_init(&signature->before_token);
    hash_text(&signature->before_token, buffer_text(&path));
    hash_text(&signature->before_token, reads ? ":read:" : ":write:");
    hash_text(&signature->before_token, buffer_text(&user));
    hash_text(&signature->before_token, ":");
    return parse_digest(head->query, signature) && parse_expiration(head->query, signature);
}

static bool is_signer(const struct sandbox *sandbox, void *context)
{
    const struct signature *signature = context;
    crypto_hash_sha256_state state = signature->before_token;
    uint8_t digest[crypto_hash_sha256_BYTES];

    hash_text(&state, sandbox->access_token);
    hash_text(&state, signature->after_token);
    crypto_hash_sha256_final(&state, digest);
    return sodium_memcmp(digest, signature->digest, sizeof digest) == 0;
}

struct sandbox *proxy_find_signer(struct sandboxes *all, const struct http_head *head)
{
    struct signature signature;

    return parse_signature(head, &signature) ? sandbox_search(all, is_signer, &signature) : NULL;
}

static int check_signature(const struct http_head *head, const struct sandbox *sandbox,
                           struct error *err)
{
    struct signature signature;

    if (!parse_signature(head, &signature) || !is_signer(sandbox, &signature))
        return fail(err, -EACCES, "invalid signature");
    if (signature.expiration < clock_unix_ms() / 1000)
        return fail(err, -EACCES, "signature is already expired");
    return 0;
}

static bool is_token(struct slice given, const char *token)
{
    return given.len > 0 && given.len == strlen(token) &&
           sodium_memcmp(given.ptr, token, given.len) == 0;
}

bool proxy_has_access_token(const struct http_head *head, const struct sandbox *sandbox)
{
    return is_token(http_head_get(head, ACCESS_TOKEN_HEADER), sandbox->access_token);
}

/* No SDK sends its token to the context routes. They can neither run code nor read data. */
static bool is_open_route(const struct http_head *head, uint16_t port)
{
    static const struct {
        const char *method, *path;
    } context_routes[] = {
        {"GET", "/contexts"},
        {"POST", "/contexts"},
        {"POST", "/contexts/*/restart"},
        {"DELETE", "/contexts/*"},
    };

    if (slice_is(head->method, "GET") && slice_is(head->path, "/health"))
        return true;
    if (port != SANDBOX_PORT_INTERPRETER || http_head_get(head, ACCESS_TOKEN_HEADER).ptr)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(context_routes); i++)
        if (slice_is(head->method, context_routes[i].method) &&
            url_path_match(head->path, context_routes[i].path, NULL, 0))
            return true;
    return false;
}

static int check_guest_access(const struct http_head *head, const struct sandbox *sandbox,
                              uint16_t port, struct error *err)
{
    /* The guest compares paths as they are written, so /init has no other spelling. */
    if (slice_is(head->path, "/init"))
        return fail(err, -ENOENT, "there is no such route");
    if (is_open_route(head, port) || proxy_has_access_token(head, sandbox))
        return 0;
    if (port == SANDBOX_PORT_ENVD && proxy_is_signed_url(head))
        return check_signature(head, sandbox, err);
    return fail(err, -EACCES, "the %s header is %s", ACCESS_TOKEN_HEADER,
                http_head_get(head, ACCESS_TOKEN_HEADER).ptr ? "wrong" : "missing");
}

int proxy_check_access(const struct http_head *head, const struct sandbox *sandbox, uint16_t port,
                       struct error *err)
{
    struct slice token = http_head_get(head, TRAFFIC_TOKEN_HEADER);

    if (port != SANDBOX_PORT_ENVD && sandbox->traffic_token[0] &&
        !is_token(token, sandbox->traffic_token))
        return fail(err, -EPERM, "The sandbox is not public, and the %s header is %s",
                    TRAFFIC_TOKEN_HEADER, token.ptr ? "wrong" : "missing");
    return proxy_is_guest_port(port) ? check_guest_access(head, sandbox, port, err) : 0;
}
