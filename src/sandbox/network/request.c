#include "sandbox/network/request.h"

#include <errno.h>
#include <string.h>

#include "network/link.h"
#include "sandbox/network.h"
#include "vault/inject.h"

/* Leaves room for the message around it. */
#define DOCUMENT_MAX (LINK_MESSAGE_MAX - 2 * KIB)

static const char *const outbound_fields[] = {"allowOut", "denyOut", "dnsServers", "egressProxy",
                                              "rules"};

static void copy_field(json_t *target, const json_t *source, const char *key)
{
    const json_t *value = json_field(source, key);

    if (value)
        json_object_set_new(target, key, json_deep_copy(value));
    else
        json_object_del(target, key);
}

static void copy_outbound_fields(json_t *target, const json_t *source)
{
    for (size_t i = 0; i < ARRAY_SIZE(outbound_fields); i++)
        copy_field(target, source, outbound_fields[i]);
}

void request_update(json_t *request, const struct team *team, const json_t *body)
{
    json_object_set_new(request, "ceiling", json_string(team->limits.network));
    copy_field(request, body, "allow_internet_access");
    copy_outbound_fields(request, body);
}

static json_t *without_values(const json_t *brokered)
{
    json_t *secrets = json_array();

    for (size_t i = 0; i < json_array_size(brokered); i++) {
        json_t *secret = json_object();
        copy_field(secret, json_array_get(brokered, i), "name");
        copy_field(secret, json_array_get(brokered, i), "placeholder");
        json_array_append_new(secrets, secret);
    }
    return secrets;
}

int request_from_create(const struct team *team, const json_t *body, const json_t *description,
                        const json_t *brokered, json_t **ret_request, struct error *err)
{
    const char *ceiling = team->limits.network, *preset = ceiling;
    json_t *network = NULL;

    if (json_read_text(json_field(body, "metadata"), NETWORK_METADATA_KEY, &preset, err) < 0 ||
        json_read_object(body, "network", &network, err) < 0)
        return err->code;
    if ((strcmp(preset, "open") == 0 && strcmp(ceiling, "open") != 0) ||
        (strcmp(preset, "packages") == 0 && strcmp(ceiling, "none") == 0))
        return fail(err, -EPERM, "the network '%s' is above this team's ceiling, '%s'", preset,
                    ceiling);

    json_t *request = json_pack("{si ss ss so}", "version", REQUEST_VERSION, "preset", preset,
                                "ceiling", ceiling, "secrets", without_values(brokered));
    copy_field(request, description, "registries");
    copy_field(request, body, "allow_internet_access");
    copy_outbound_fields(request, network);
    *ret_request = request;
    return 0;
}

/* Fills in secrets' values. What fails is left out, and the first failure is kept. */
struct resolution {
    struct vault *vault;
    const char *team_id;
    json_t *masked;
    struct error failure;
};

static bool note(struct resolution *resolution, int result, const struct error *err)
{
    if (result < 0 && resolution->failure.code == 0)
        resolution->failure = *err;
    return result >= 0;
}

static int expand_header(struct resolution *resolution, const char *pattern, json_t *value,
                         struct error *err)
{
    _auto_wipe_buffer_ struct buffer expanded = BUFFER(POLICY_HEADER_VALUE_MAX);
    const char *text = json_string_value(value);

    if (strstr(text, "${e2b.identity."))
        return fail(err, -EINVAL, "rules: %s: identity tokens are not supported", pattern);
    if (secrets_expand(resolution->vault, resolution->team_id, pattern, text, &expanded,
                       resolution->masked, err) < 0)
        return fail_context(err, "rules: %s", pattern);
    if (json_string_set(value, buffer_text(&expanded)) < 0)
        return fail(err, -EINVAL, "rules: %s: a header's value is not UTF-8", pattern);
    return 0;
}

static void expand_rules(struct resolution *resolution, const char *domain, const json_t *rules)
{
    char pattern[HOSTNAME_SIZE];
    struct error err;

    if (!hostname_parse_pattern(slice_of(domain), pattern))
        return;
    for (size_t i = 0; i < json_array_size(rules); i++) {
        json_t *headers = json_field(json_field(json_array_get(rules, i), "transform"), "headers");
        const char *name;
        json_t *value;
        void *next;

        json_object_foreach_safe (headers, next, name, value)
            if (!note(resolution, expand_header(resolution, pattern, value, &err), &err))
                json_object_del(headers, name);
    }
}

/* A secret keeps the placeholder that the sandbox was given. */
static json_t *reveal_secrets(struct resolution *resolution, const json_t *secrets)
{
    json_t *revealed = json_array();
    struct error err;

    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *secret = json_array_get(secrets, i);
        const char *name = json_string_value(json_field(secret, "name"));
        _auto_json_ json_t *unused_env = json_object();
        size_t count = json_array_size(revealed);

        int r = secrets_inject(resolution->vault, resolution->team_id, name, unused_env, revealed,
                               &err);
        if (note(resolution, r, &err) && json_array_size(revealed) > count)
            copy_field(json_array_get(revealed, count), secret, "placeholder");
    }
    return revealed;
}

static json_t *resolve(struct resolution *resolution, const json_t *request)
{
    json_t *document = json_deep_copy(request), *rules;
    const char *domain;

    resolution->masked = json_array();
    json_object_foreach (json_field(document, "rules"), domain, rules)
        expand_rules(resolution, domain, rules);
    json_object_set_new(document, "masked", resolution->masked);
    json_object_set_new(document, "secrets",
                        reveal_secrets(resolution, json_field(request, "secrets")));
    return document;
}

json_t *request_resolve(const json_t *request, struct vault *vault, const char *team_id)
{
    return resolve(&(struct resolution){vault, team_id}, request);
}

/* Egress applies the ceiling whatever is asked for. This tells the client at once. */
static int check_ceiling(const struct policy *policy, struct error *err)
{
    const json_t *entries = json_field(policy->document, "allowOut");
    const char *ceiling = json_string_value(json_field(policy->document, "ceiling"));

    if (policy->ceiling == PRESET_OPEN)
        return 0;
    if (policy->has_proxy)
        return fail(err, -EPERM, "egressProxy is above this team's network ceiling, '%s'", ceiling);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        struct slice entry = json_slice(json_array_get(entries, i));
        struct destination host;
        if (policy->ceiling == PRESET_NONE || !destination_parse(entry, &host) ||
            !policy_is_registry(policy, &host))
            return fail(err, -EPERM, "allowOut: '%.*s' is above this team's network ceiling, '%s'",
                        SLICE_ARG(entry), ceiling);
    }
    return 0;
}

int request_check(const json_t *request, struct vault *vault, const char *team_id,
                  struct policy **ret_policy, struct error *err)
{
    struct resolution resolution = {vault, team_id};
    _auto_policy_ struct policy *policy = NULL;
    _auto_json_ json_t *unresolved = json_copy((json_t *)request);

    /* First as it came, so that resolving can rely on its shape. */
    if (policy_parse(unresolved, &policy, err) < 0 || check_ceiling(policy, err) < 0)
        return err->code;

    _auto_json_ json_t *document = resolve(&resolution, request);
    if (resolution.failure.code < 0) {
        *err = resolution.failure;
        return err->code;
    }
    if (json_dumpb(request, NULL, 0, JSON_COMPACT) > DOCUMENT_MAX ||
        json_dumpb(document, NULL, 0, JSON_COMPACT) > DOCUMENT_MAX)
        return fail(err, -EINVAL, "the network policy, with its secrets, is larger than %zu KiB",
                    DOCUMENT_MAX / KIB);
    return policy_parse(document, ret_policy, err);
}

void request_describe(const json_t *request, json_t *detail)
{
    _auto_json_ json_t *network = json_object();
    json_t *internet = json_field(request, "allow_internet_access");

    if (internet)
        json_object_set(detail, "allowInternetAccess", internet);
    copy_outbound_fields(network, request);
    json_object_del(json_field(network, "egressProxy"), "password");
    json_object_update(network, json_field(detail, "network"));
    if (json_object_size(network) > 0)
        json_object_set(detail, "network", network);
}
