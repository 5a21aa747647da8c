#include "vault/binding.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#define HOST_LENGTH_MAX 253
#define LABEL_LENGTH_MAX 63

static bool is_label(struct slice label)
{
    for (size_t i = 0; i < label.len; i++)
        if (!isalnum((unsigned char)label.ptr[i]) && label.ptr[i] != '-' && label.ptr[i] != '_')
            return false;
    return label.len > 0 && label.len <= LABEL_LENGTH_MAX;
}

static bool is_host_pattern(struct slice name)
{
    /* "*.com" would bind a secret to nearly everyone. */
    size_t labels_needed = slice_take_prefix(&name, "*.") ? 2 : 1, labels = 1;
    struct slice label;
    int64_t number;

    for (; slice_take_until(&name, '.', &label); labels++)
        if (!is_label(label))
            return false;
    return is_label(name) && labels >= labels_needed && !slice_to_int(name, 0, INT64_MAX, &number);
}

int binding_parse(const json_t *metadata, json_t **ret_hosts, struct error *err)
{
    struct slice list = json_slice(json_field(metadata, BINDING_METADATA_KEY)), item;
    _auto_json_ json_t *hosts = json_array();

    while (slice_take_field(&list, ',', &item)) {
        char host[HOST_LENGTH_MAX + 1];

        item = slice_trim(item);
        if (!is_host_pattern(item) || !slice_copy(item, host, sizeof host))
            return fail(err, -EINVAL,
                        "'%.*s' is not a host to bind to: give a name such as api.example.com or "
                        "*.example.com, without a scheme, port or path",
                        SLICE_ARG(item));
        for (char *c = host; *c; c++)
            *c = (char)tolower((unsigned char)*c);
        json_array_append_new(hosts, json_string(host));
    }
    *ret_hosts = take_ptr(&hosts);
    return 0;
}

bool binding_covers(const json_t *hosts, const char *host)
{
    size_t length = strlen(host);

    for (size_t i = 0; i < json_array_size(hosts); i++) {
        struct slice bound = json_slice(json_array_get(hosts, i));
        bool wildcard = slice_take_prefix(&bound, "*");

        if (wildcard ? length > bound.len && strcasecmp(host + length - bound.len, bound.ptr) == 0
                     : slice_is_nocase(bound, host))
            return true;
    }
    return false;
}
