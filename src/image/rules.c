#include "image/rules.h"

#include <curl/curl.h>
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "image/name.h"
#include "network/guard.h"

const struct option_spec image_options[] = {
    {OPTION_LIST, offsetof(struct image_settings, mirrors), "registry-mirror",
     .placeholder = "REGISTRY=URL", .help = "Try this mirror first for a registry's images"},
    {OPTION_LIST, offsetof(struct image_settings, insecure), "insecure-registry",
     .placeholder = "HOST[:PORT]", .help = "Pull from this registry over plain HTTP"},
    {0},
};

bool origin_parse(const char *url, struct origin *ret_origin)
{
    char *scheme = NULL, *host = NULL, *port = NULL;
    CURLU *parts = curl_url();
    int64_t number;

    bool parsed = curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK &&
                  curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
                  curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
                  curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK &&
                  (strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0) &&
                  slice_to_int(slice_of(port), 1, UINT16_MAX, &number) &&
                  destination_parse(slice_of(host), &ret_origin->server);
    if (parsed) {
        ret_origin->server.port = (uint16_t)number;
        ret_origin->uses_tls = strcmp(scheme, "https") == 0;
    }
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parts);
    return parsed;
}

bool origin_equal(const struct origin *a, const struct origin *b)
{
    char first[DESTINATION_TEXT_SIZE], second[DESTINATION_TEXT_SIZE];

    return a->uses_tls == b->uses_tls && strcmp(destination_format(&a->server, first),
                                                destination_format(&b->server, second)) == 0;
}

/* Returns the URL, or NULL. */
static const char *split_mirror(const char *text, char ret_registry[static DESTINATION_TEXT_SIZE])
{
    struct slice rest = slice_of(text), registry;

    return slice_take_until(&rest, '=', &registry) && registry_parse(registry, ret_registry)
               ? rest.ptr
               : NULL;
}

int image_check_settings(const struct image_settings *settings, struct error *err)
{
    char registry[DESTINATION_TEXT_SIZE];
    struct origin origin;

    for (size_t i = 0; i < settings->mirrors.count; i++) {
        const char *url = split_mirror(settings->mirrors.items[i], registry);
        if (!url || !origin_parse(url, &origin) || strpbrk(url, "@?#"))
            return fail(err, -EINVAL,
                        "--registry-mirror wants REGISTRY=URL with no password, such as "
                        "docker.io=https://mirror.example.com");
    }
    for (size_t i = 0; i < settings->insecure.count; i++)
        if (!registry_parse(slice_of(settings->insecure.items[i]), registry))
            return fail(err, -EINVAL, "--insecure-registry wants HOST or HOST:PORT, not '%s'",
                        settings->insecure.items[i]);
    return 0;
}

int rules_open(const struct image_job *job, struct rules *rules, struct error *err)
{
    struct range range;

    rules->job = job;
    for (size_t i = 0; job->allow_private && i < job->allow_private->count; i++)
        if (range_parse(slice_of(job->allow_private->items[i]), &range))
            ranges_add(&rules->allowed, range);
    return upstream_parse(job->upstream_proxy ?: getenv("HTTPS_PROXY") ?: getenv("https_proxy"),
                          job->no_proxy ?: getenv("NO_PROXY") ?: getenv("no_proxy"),
                          &rules->upstream, err);
}

void rules_close(struct rules *rules)
{
    free(take_ptr(&rules->allowed.items));
    upstream_free(&rules->upstream);
}

const char *rules_next_mirror(const struct rules *rules, const char *registry, size_t *position)
{
    const struct option_list *mirrors = &rules->job->settings->mirrors;
    char mirrored[DESTINATION_TEXT_SIZE];

    while (*position < mirrors->count) {
        const char *url = split_mirror(mirrors->items[(*position)++], mirrored);
        if (url && (!registry || strcmp(mirrored, registry) == 0))
            return url;
    }
    return NULL;
}

bool rules_is_insecure(const struct rules *rules, const char *registry)
{
    const struct option_list *insecure = &rules->job->settings->insecure;
    char listed[DESTINATION_TEXT_SIZE];

    for (size_t i = 0; i < insecure->count; i++)
        if (registry_parse(slice_of(insecure->items[i]), listed) && strcmp(listed, registry) == 0)
            return true;
    return false;
}

static bool is_at(const char *url, const struct origin *origin)
{
    struct origin named;
    return origin_parse(url, &named) && origin_equal(&named, origin);
}

bool rules_is_named(const struct rules *rules, const struct origin *origin)
{
    const struct option_list *insecure = &rules->job->settings->insecure;
    size_t position = 0;

    for (const char *url; (url = rules_next_mirror(rules, NULL, &position));)
        if (is_at(url, origin))
            return true;
    for (size_t i = 0; i < insecure->count; i++) {
        _auto_free_ char *url = xasprintf("http://%s", insecure->items[i]);
        if (is_at(url, origin))
            return true;
    }
    return false;
}

const char *rules_refusal(const struct rules *rules, struct address address)
{
    static const struct policy no_exceptions;
    const struct destination destination = {.has_address = true, .address = address};

    return guard_refusal(&rules->allowed, &no_exceptions, &destination);
}

/* Where only the proxy can resolve names, the proxy's own rules are all there is. */
const char *rules_refusal_by_proxy(const struct rules *rules, const struct destination *server)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    const char *refusal = NULL;

    if (server->has_address)
        return rules_refusal(rules, server->address);
    if (getaddrinfo(server->name, NULL, &hints, &found) != 0)
        return NULL;
    for (const struct addrinfo *each = found; each && !refusal; each = each->ai_next)
        refusal = rules_refusal(rules, address_of_socket(each->ai_addr, NULL));
    freeaddrinfo(found);
    return refusal;
}
