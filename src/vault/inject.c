#include "vault/inject.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/random.h"
#include "http/head.h"
#include "vault/binding.h"
#include "vault/secret.h"

#define INJECTED_MAX 256

/* The secret is not what the request's path names, so its absence is a bad request. */
static int reveal(struct vault *vault, const char *team_id, struct slice reference,
                  struct buffer *value, json_t **ret_hosts, struct error *err)
{
    int r = secret_reveal(vault, team_id, reference, value, ret_hosts, err);
    return r == -ENOENT ? fail(err, -EINVAL, "%s", err->message) : r;
}

static bool is_variable_name(const char *name)
{
    for (const char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '_')
            return false;
    return *name && !isdigit((unsigned char)*name);
}

/* `item` is "NAME", or "VARIABLE=NAME". */
static int inject_one(struct vault *vault, const char *team_id, struct slice item, json_t *env,
                      json_t *brokered, struct error *err)
{
    _auto_wipe_buffer_ struct buffer value = BUFFER(SECRET_VALUE_MAX);
    _auto_json_ json_t *hosts = NULL;
    struct slice name = item, left = item;
    char variable[SECRET_NAME_MAX + 1], random[33];

    slice_take_until(&name, '=', &left);
    if (!slice_copy(left, variable, sizeof variable) || !is_variable_name(variable))
        return fail(err, -EINVAL, "'%.*s' cannot name a variable; write VARIABLE=SECRET",
                    SLICE_ARG(left));
    if (json_object_get(env, variable))
        return fail(err, -EINVAL, "the variable %s is set twice", variable);

    int r = reveal(vault, team_id, name, &value, &hosts, err);
    if (r < 0)
        return r;
    if (json_array_size(hosts) == 0)
        return json_object_set_new(env, variable, json_from_bytes(buffer_slice(&value)));

    random_text(random, sizeof random, RANDOM_HEX);
    json_t *placeholder = json_sprintf("areia_placeholder_%s", random);
    json_array_append_new(brokered, json_pack("{s:s%, s:O, s:s, s:O}", "name", item.ptr, item.len,
                                              "placeholder", placeholder, "value",
                                              buffer_text(&value), "hosts", hosts));
    return json_object_set_new(env, variable, placeholder);
}

int secrets_inject(struct vault *vault, const char *team_id, const char *names, json_t *env,
                   json_t *brokered, struct error *err)
{
    struct slice list = slice_of(names), item;

    for (int count = 1; slice_take_field(&list, ',', &item); count++) {
        if (count > INJECTED_MAX)
            return fail(err, -EINVAL, "areia.secrets: at most %d secrets", INJECTED_MAX);
        if (inject_one(vault, team_id, slice_trim(item), env, brokered, err) < 0)
            return fail_context(err, "areia.secrets");
    }
    return 0;
}

static int expand_one(struct vault *vault, const char *team_id, const char *host,
                      struct slice reference, struct buffer *expanded, json_t *used,
                      struct error *err)
{
    _auto_wipe_buffer_ struct buffer value = BUFFER(SECRET_VALUE_MAX);
    _auto_json_ json_t *hosts = NULL;

    int r = reveal(vault, team_id, reference, &value, &hosts, err);
    if (r < 0)
        return r;
    if (json_array_size(hosts) > 0 && !binding_covers(hosts, host))
        return fail(err, -EINVAL, "secret '%.*s' is bound to other hosts than %s",
                    SLICE_ARG(reference), host);
    if (!http_is_field_value(buffer_slice(&value)))
        return fail(err, -EINVAL, "secret '%.*s' cannot go in a header: it is not one line",
                    SLICE_ARG(reference));

    buffer_append(expanded, buffer_slice(&value));
    if (value.len > 0)
        json_array_append_new(used, json_from_bytes(buffer_slice(&value)));
    return 0;
}

int secrets_expand(struct vault *vault, const char *team_id, const char *host, const char *text,
                   struct buffer *expanded, json_t *used, struct error *err)
{
    struct slice rest = slice_of(text), piece;

    while (rest.len > 0 && !expanded->overflowed) {
        if (!slice_take_prefix(&rest, SECRET_REFERENCE_PREFIX)) {
            slice_take(&rest, 1, &piece);
            buffer_append(expanded, piece);
        } else if (!slice_take_until(&rest, '}', &piece)) {
            return fail(err, -EINVAL, "'" SECRET_REFERENCE_PREFIX "' lacks its '}'");
        } else if (expand_one(vault, team_id, host, piece, expanded, used, err) < 0) {
            return err->code;
        }
    }
    if (expanded->overflowed)
        return fail(err, -EINVAL, "a header is longer than %zu bytes", expanded->max);
    return 0;
}
