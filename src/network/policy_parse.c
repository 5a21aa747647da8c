/* From a policy's document to its struct. The messages are for the client that wrote it. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "http/head.h"
#include "network/policy.h"

#define SOCKS_CREDENTIAL_MAX 255
#define DEFAULT_RESOLVER 0x08080808 /* E2B's */

static int read_preset(const json_t *document, const char *key, enum preset *ret_preset,
                       struct error *err)
{
    static const char *const names[] = {"none", "packages", "open"};
    struct slice name = json_slice(json_field(document, key));

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (slice_is(name, names[i])) {
            *ret_preset = (enum preset)i;
            return 0;
        }
    }
    return fail(err, -EINVAL, "unknown network %s '%.*s': use open, packages or none", key,
                SLICE_ARG(name));
}

/* Calls `add` for each string of a list that may be absent. */
static int read_list(struct policy *policy, const char *key,
                     int (*add)(struct policy *, const char *, struct error *), struct error *err)
{
    json_t *list = NULL;

    int r = json_read_text_list(policy->document, key, &list, err);
    if (json_array_size(list) > POLICY_LIST_MAX)
        return fail(err, -EINVAL, "%s has more than %d entries", key, POLICY_LIST_MAX);
    for (size_t i = 0; r >= 0 && i < json_array_size(list); i++)
        r = add(policy, json_string_value(json_array_get(list, i)), err);
    return r;
}

static int add_allowed(struct policy *policy, const char *entry, struct error *err)
{
    char pattern[HOSTNAME_SIZE];
    struct range range;

    if (range_parse(slice_of(entry), &range))
        ranges_add(&policy->allowed, range);
    else if (strcmp(entry, "*") == 0)
        json_array_append_new(policy->allowed_names, json_string(entry));
    else if (hostname_parse_pattern(slice_of(entry), pattern))
        json_array_append_new(policy->allowed_names, json_string(pattern));
    else
        return fail(err, -EINVAL, "allowOut: '%.300s' is not an address, a CIDR range or a domain",
                    entry);
    return 0;
}

static int add_denied(struct policy *policy, const char *entry, struct error *err)
{
    struct range range;

    if (!range_parse(slice_of(entry), &range))
        return fail(err, -EINVAL, "denyOut: '%.300s' is not an address or a CIDR range", entry);
    ranges_add(&policy->denied, range);
    /* The SDKs' ALL_TRAFFIC. It would be a trap if it left IPv6 open. */
    policy->denies_by_default |= address_is_v4(range.base) && range.prefix == 96;
    return 0;
}

/* Egress answers for every resolver. One that allowOut lets through stands for "any name". */
static int add_resolver(struct policy *policy, const char *entry, struct error *err)
{
    struct address address;

    if (!address_parse(slice_of(entry), &address) || !address_is_v4(address))
        return fail(err, -EINVAL, "dnsServers: '%.300s' is not an IPv4 address", entry);
    policy->allows_any_lookup |= ranges_contain(&policy->allowed, address);
    return 0;
}

static int add_registry(struct policy *policy, const char *entry, struct error *err)
{
    struct destination registry;

    if (!destination_parse(slice_of(entry), &registry))
        return fail(err, -EINVAL, "the template's registry '%.300s' is not a host", entry);
    policy->registries =
        xreallocarray(policy->registries, policy->registry_count + 1, sizeof registry);
    policy->registries[policy->registry_count++] = registry;
    return 0;
}

static int read_reach(struct policy *policy, struct error *err)
{
    bool internet = true;

    if (read_preset(policy->document, "preset", &policy->preset, err) < 0 ||
        read_preset(policy->document, "ceiling", &policy->ceiling, err) < 0 ||
        json_read_bool(policy->document, "allow_internet_access", &internet, err) < 0 ||
        read_list(policy, "allowOut", add_allowed, err) < 0 ||
        read_list(policy, "denyOut", add_denied, err) < 0 ||
        read_list(policy, "dnsServers", add_resolver, err) < 0 ||
        read_list(policy, "registries", add_registry, err) < 0)
        return err->code;

    policy->denies_by_default |= !internet || policy->preset != PRESET_OPEN;
    policy->allows_registries = internet && policy->preset == PRESET_PACKAGES;
    policy->allows_any_lookup |= !policy->denies_by_default ||
                                 ranges_contain(&policy->allowed, address_of_v4(DEFAULT_RESOLVER));
    if (json_array_size(policy->allowed_names) == 0)
        return 0;

    policy->allows_any_lookup = false;
    if (!policy->denies_by_default)
        return fail(err, -EINVAL,
                    "when allowOut has domains, denyOut must have ALL_TRAFFIC (0.0.0.0/0) to block "
                    "all other traffic");
    return 0;
}

static int check_header(const char *name, struct slice value, struct error *err)
{
    static const char *const framing[] = {"Host",       "Content-Length", "Transfer-Encoding",
                                          "Connection", "Upgrade",        "Expect"};

    if (!http_is_token(slice_of(name)))
        return fail(err, -EINVAL, "'%.100s' is not a header name", name);
    for (size_t i = 0; i < ARRAY_SIZE(framing); i++)
        if (strcasecmp(name, framing[i]) == 0)
            return fail(err, -EINVAL, "the header %s cannot be set", framing[i]);
    if (value.len > POLICY_HEADER_VALUE_MAX || !http_is_field_value(value))
        return fail(err, -EINVAL, "the value of %.100s has a control character or over %zu bytes",
                    name, POLICY_HEADER_VALUE_MAX);
    return 0;
}

static int merge_rule(json_t *merged, const json_t *rule, struct error *err)
{
    json_t *transform = NULL, *headers = NULL, *value;
    const char *name;

    if (!json_is_object(rule))
        return fail(err, -EINVAL, "a rule must be an object");
    if (json_read_object(rule, "transform", &transform, err) < 0 ||
        json_read_text_map(transform, "headers", &headers, err) < 0)
        return err->code;

    json_object_foreach (headers, name, value) {
        if (check_header(name, json_slice(value), err) < 0)
            return err->code;
        json_object_set(merged, name, value);
    }
    if (json_object_size(merged) > POLICY_RULE_HEADERS_MAX)
        return fail(err, -EINVAL, "more than %d headers", POLICY_RULE_HEADERS_MAX);
    return 0;
}

static int read_rules(struct policy *policy, struct error *err)
{
    char pattern[HOSTNAME_SIZE];
    json_t *rules = NULL, *list;
    const char *domain;

    if (json_read_object(policy->document, "rules", &rules, err) < 0)
        return err->code;
    if (json_object_size(rules) > POLICY_LIST_MAX)
        return fail(err, -EINVAL, "rules has more than %d domains", POLICY_LIST_MAX);

    json_object_foreach (rules, domain, list) {
        if (!hostname_parse_pattern(slice_of(domain), pattern))
            return fail(err, -EINVAL, "rules: '%.300s' is not a domain or *.DOMAIN", domain);
        if (!json_is_array(list))
            return fail(err, -EINVAL, "rules: %s must have a list of rules", pattern);
        if (json_object_get(policy->headers, pattern))
            return fail(err, -EINVAL, "rules: %s is there twice", pattern);

        json_t *merged = json_object();
        json_object_set_new(policy->headers, pattern, merged);
        for (size_t i = 0; i < json_array_size(list); i++)
            if (merge_rule(merged, json_array_get(list, i), err) < 0)
                return fail_context(err, "rules: %s", pattern);
    }
    return 0;
}

static int read_proxy(const json_t *object, struct socks_proxy *proxy, struct error *err)
{
    const char *address = NULL;
    json_t *tls = NULL;

    if (json_read_text(object, "address", &address, err) < 0 ||
        json_read_text(object, "username", &proxy->username, err) < 0 ||
        json_read_text(object, "password", &proxy->password, err) < 0 ||
        json_read_object(object, "tls", &tls, err) < 0 ||
        json_read_bool(tls, "enabled", &proxy->uses_tls, err) < 0 ||
        json_read_text(tls, "serverName", &proxy->server_name, err) < 0 ||
        json_read_text(tls, "caCert", &proxy->ca_pem, err) < 0)
        return err->code;

    if (!destination_parse(slice_of(address), &proxy->server) || proxy->server.port == 0)
        return fail(err, -EINVAL, "address must be HOST:PORT");
    if (slice_of(proxy->username).len > SOCKS_CREDENTIAL_MAX ||
        slice_of(proxy->password).len > SOCKS_CREDENTIAL_MAX)
        return fail(err, -EINVAL, "username and password have at most %d bytes",
                    SOCKS_CREDENTIAL_MAX);
    if (!proxy->uses_tls && (proxy->server_name || proxy->ca_pem))
        return fail(err, -EINVAL, "tls.serverName and tls.caCert need tls.enabled");
    if (proxy->ca_pem && !strstr(proxy->ca_pem, "-----BEGIN CERTIFICATE-----"))
        return fail(err, -EINVAL, "tls.caCert is not a PEM certificate");
    return 0;
}

int policy_parse(json_t *document, struct policy **ret_policy, struct error *err)
{
    _auto_policy_ struct policy *policy = xcalloc(1, sizeof *policy);
    json_t *proxy = NULL;

    policy->references = 1;
    policy->document = json_incref(document);
    policy->allowed_names = json_array();
    policy->headers = json_object();
    policy->secrets = json_field(document, "secrets");
    policy->masked = json_field(document, "masked");

    if (read_reach(policy, err) < 0 || read_rules(policy, err) < 0 ||
        json_read_object(document, "egressProxy", &proxy, err) < 0)
        return err->code;
    policy->has_proxy = proxy;
    if (proxy && read_proxy(proxy, &policy->proxy, err) < 0)
        return fail_context(err, "egressProxy");

    *ret_policy = take_ptr(&policy);
    return 0;
}

struct policy *policy_hold(struct policy *policy)
{
    policy->references++;
    return policy;
}

void policy_release(struct policy **policy)
{
    struct policy *released = take_ptr(policy);

    if (!released || --released->references > 0)
        return;
    json_decref(released->document);
    json_decref(released->allowed_names);
    json_decref(released->headers);
    free(released->allowed.items);
    free(released->denied.items);
    free(released->registries);
    free(released);
}
