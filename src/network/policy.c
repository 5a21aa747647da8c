#include "network/policy.h"

#include <stdio.h>
#include <string.h>

#include "http/url.h"

bool port_is_web(uint16_t port)
{
    return port == 80 || port == 443;
}

bool destination_parse(struct slice text, struct destination *ret_destination)
{
    struct destination parsed = {0};
    struct slice host;

    if (!url_split_host(text, &host, &parsed.port))
        return false;
    parsed.has_address = address_parse(host, &parsed.address);
    if (!parsed.has_address && !hostname_parse(host, parsed.name))
        return false;
    *ret_destination = parsed;
    return true;
}

char *destination_host(const struct destination *destination, char text[static HOSTNAME_SIZE])
{
    if (destination->name[0])
        return memcpy(text, destination->name, HOSTNAME_SIZE);
    return address_format(destination->address, text);
}

char *destination_format(const struct destination *destination,
                         char text[static DESTINATION_TEXT_SIZE])
{
    char host[HOSTNAME_SIZE];

    if (strchr(destination_host(destination, host), ':'))
        (void)snprintf(text, DESTINATION_TEXT_SIZE, "[%s]:%u", host, destination->port);
    else if (destination->port == 0)
        (void)snprintf(text, DESTINATION_TEXT_SIZE, "%s", host);
    else
        (void)snprintf(text, DESTINATION_TEXT_SIZE, "%s:%u", host, destination->port);
    return text;
}

static bool any_matches(const json_t *patterns, const char *name)
{
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *pattern = json_string_value(json_array_get(patterns, i));
        if (pattern && hostname_matches(pattern, name))
            return true;
    }
    return false;
}

static bool is_at(const struct destination *registry, const struct destination *destination)
{
    uint16_t port = destination->port;

    if (port != 0 && (registry->port ? port != registry->port : !port_is_web(port)))
        return false;
    if (registry->has_address)
        return destination->has_address && address_equal(registry->address, destination->address);
    return strcmp(registry->name, destination->name) == 0;
}

bool policy_is_registry(const struct policy *policy, const struct destination *destination)
{
    for (size_t i = 0; i < policy->registry_count; i++)
        if (is_at(&policy->registries[i], destination))
            return true;
    return false;
}

bool policy_allows_name(const struct policy *policy, const struct destination *destination)
{
    return any_matches(policy->allowed_names, destination->name) ||
           (policy->allows_registries && policy_is_registry(policy, destination));
}

static const char *ceiling_refusal(const struct policy *policy,
                                   const struct destination *destination)
{
    if (policy->ceiling == PRESET_NONE)
        return "the team's network ceiling is 'none'";
    /* It was set before the ceiling came down, and could pass traffic on to anywhere. */
    if (policy->ceiling == PRESET_PACKAGES && policy->has_proxy)
        return "the team's network ceiling is 'packages', which allows no egressProxy";
    if (policy->ceiling == PRESET_PACKAGES && !policy_is_registry(policy, destination))
        return "the team's network ceiling is 'packages', and this is not a package registry";
    return NULL;
}

static const char *default_refusal(const struct policy *policy)
{
    if (policy->allows_registries)
        return "the network is 'packages', and this is neither a package registry nor in allowOut";
    if (policy->allowed.count > 0 || json_array_size(policy->allowed_names) > 0)
        return "it is not in allowOut";
    return "this sandbox has no internet access";
}

const char *policy_refusal(const struct policy *policy, const struct destination *destination)
{
    const char *refusal = ceiling_refusal(policy, destination);

    if (refusal || policy_allows_name(policy, destination))
        return refusal;
    if (destination->has_address && ranges_contain(&policy->allowed, destination->address))
        return NULL;
    if (policy->denies_by_default)
        return default_refusal(policy);
    if (destination->has_address && ranges_contain(&policy->denied, destination->address))
        return "it is in denyOut";
    return NULL;
}

const char *policy_lookup_refusal(const struct policy *policy, const char *name)
{
    struct destination destination = {0};

    slice_copy(slice_of(name), destination.name, sizeof destination.name);
    const char *refusal = ceiling_refusal(policy, &destination);
    if (refusal || policy->allows_any_lookup || policy_allows_name(policy, &destination))
        return refusal;
    return default_refusal(policy);
}

json_t *policy_headers(const struct policy *policy, const char *name)
{
    char pattern[HOSTNAME_SIZE + 1];
    json_t *headers = json_object_get(policy->headers, name);

    for (const char *dot = strchr(name, '.'); dot && !headers; dot = strchr(dot + 1, '.')) {
        (void)snprintf(pattern, sizeof pattern, "*%s", dot);
        headers = json_object_get(policy->headers, pattern);
    }
    return headers;
}

bool policy_secret_is_for(const json_t *secret, const char *name)
{
    return any_matches(json_field(secret, "hosts"), name);
}

bool policy_intercepts(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < json_array_size(policy->secrets); i++)
        if (policy_secret_is_for(json_array_get(policy->secrets, i), name))
            return true;
    return json_object_size(policy_headers(policy, name)) > 0;
}

bool policy_intercepts_any(const struct policy *policy)
{
    return json_array_size(policy->secrets) > 0 || json_object_size(policy->headers) > 0;
}
