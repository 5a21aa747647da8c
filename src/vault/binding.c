#include "vault/binding.h"

#include <errno.h>
#include <string.h>

#include "base/hostname.h"

/* "*.com" would bind a secret to nearly everyone. */
static bool is_too_wide(const char *pattern)
{
    return pattern[0] == '*' && !strchr(pattern + strlen("*."), '.');
}

int binding_parse(const json_t *metadata, json_t **ret_hosts, struct error *err)
{
    struct slice list = json_slice(json_field(metadata, BINDING_METADATA_KEY)), item;
    _auto_json_ json_t *hosts = json_array();

    while (slice_take_field(&list, ',', &item)) {
        char host[HOSTNAME_SIZE];

        item = slice_trim(item);
        if (!hostname_parse_pattern(item, host) || is_too_wide(host))
            return fail(err, -EINVAL,
                        "'%.*s' is not a host to bind to: give a name such as api.example.com or "
                        "*.example.com, without a scheme, port or path",
                        SLICE_ARG(item));
        json_array_append_new(hosts, json_string(host));
    }
    *ret_hosts = take_ptr(&hosts);
    return 0;
}

bool binding_covers(const json_t *hosts, const char *host)
{
    for (size_t i = 0; i < json_array_size(hosts); i++)
        if (hostname_matches(json_string_value(json_array_get(hosts, i)), host))
            return true;
    return false;
}
