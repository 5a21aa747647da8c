/* What one sandbox may reach. The gateway parses a policy to check it, and egress to apply it.
 * The document has E2B's outbound fields, and beside them:
 *   "preset", "ceiling"   "open", "packages" or "none"
 *   "registries"          ["HOST" or "HOST:PORT"], from the template
 *   "secrets"             [{"placeholder", "value", "hosts"}]
 *   "masked"              [the values of the secrets that header rules hold] */
#pragma once

#include <stdatomic.h>

#include "base/hostname.h"
#include "base/json.h"
#include "network/address.h"

#define POLICY_LIST_MAX 1024
#define POLICY_RULE_HEADERS_MAX 64
#define POLICY_HEADER_VALUE_MAX (16 * KIB)
#define DESTINATION_TEXT_SIZE (HOSTNAME_SIZE + 8)

/* From the narrowest to the widest. */
enum preset {
    PRESET_NONE,
    PRESET_PACKAGES,
    PRESET_OPEN,
};

/* With both a name and an address, the address is one that we resolved the name to. */
struct destination {
    char name[HOSTNAME_SIZE]; /* may be empty */
    bool has_address;
    struct address address;
    uint16_t port; /* 0 for a lookup, which is for any port */
};

struct socks_proxy {
    struct destination server;
    const char *username, *password; /* NULL for none */
    bool uses_tls;
    const char *server_name, *ca_pem; /* NULL for the defaults */
};

/* A counted reference that never changes. Everything is borrowed from `document`. */
struct policy {
    atomic_uint references;
    json_t *document;

    enum preset preset, ceiling;
    bool denies_by_default;
    bool allows_registries; /* although it denies by default */
    bool allows_any_lookup;
    struct ranges allowed, denied;
    json_t *allowed_names; /* patterns */
    struct destination *registries;
    size_t registry_count;

    json_t *headers; /* pattern → {name: value} */
    const json_t *secrets, *masked;
    bool has_proxy;
    struct socks_proxy proxy;
};

#define _auto_policy_ _cleanup_(policy_release)

/* -EINVAL names the field that is wrong. */
int policy_parse(json_t *document, struct policy **ret_policy, struct error *err);
struct policy *policy_hold(struct policy *policy);
void policy_release(struct policy **policy);

/* NULL if the policy permits it, or else why not. Private addresses are a matter for egress. */
const char *policy_refusal(const struct policy *policy, const struct destination *destination);
const char *policy_lookup_refusal(const struct policy *policy, const char *name);
bool policy_is_registry(const struct policy *policy, const struct destination *destination);
bool policy_allows_name(const struct policy *policy, const struct destination *destination);

/* The headers of the most specific rule for `name`, or NULL. */
json_t *policy_headers(const struct policy *policy, const char *name);
/* `secret` is an element of the policy's `secrets`. */
bool policy_secret_is_for(const json_t *secret, const char *name);
bool policy_intercepts(const struct policy *policy, const char *name);
bool policy_intercepts_any(const struct policy *policy);

/* "HOST", "HOST:PORT" or "[V6]:PORT", where a host is a name or an address. No port is 0. */
bool destination_parse(struct slice text, struct destination *ret_destination);
/* The name if there is one, or else the address. */
char *destination_host(const struct destination *destination, char text[static HOSTNAME_SIZE]);
/* The reverse of destination_parse(). */
char *destination_format(const struct destination *destination,
                         char text[static DESTINATION_TEXT_SIZE]);
bool port_is_web(uint16_t port);
