#include "vault/secret.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/random.h"
#include "http/head.h"
#include "store/audit.h"
#include "store/store.h"
#include "vault/binding.h"

#define ID_PREFIX "sec_"
#define RANDOMIZED_PREFIX "v2."
#define NAME_CHARACTERS RANDOM_ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZ_-."

#define METADATA_ENTRIES_MAX 32
#define METADATA_KEY_MAX 128
#define METADATA_VALUE_MAX 1024
#define METADATA_TOTAL_MAX 8192

#define COLUMNS "id, name, reference, version, metadata, created_ms, updated_ms"
enum {
    ID,
    NAME,
    REFERENCE,
    VERSION,
    METADATA,
    CREATED,
    UPDATED
};

int secret_check_name(const char *name, struct error *err)
{
    size_t length = strlen(name);

    if (length == 0 || length > SECRET_NAME_MAX || strspn(name, NAME_CHARACTERS) != length ||
        name[0] == '.')
        return fail(err, -EINVAL,
                    "a secret's name has 1 to %d letters, digits, '_', '-' and '.', and does not "
                    "start with '.'",
                    SECRET_NAME_MAX);
    if (strncasecmp(name, ID_PREFIX, strlen(ID_PREFIX)) == 0 ||
        strncasecmp(name, RANDOMIZED_PREFIX, strlen(RANDOMIZED_PREFIX)) == 0)
        return fail(err, -EINVAL,
                    "names that start with " ID_PREFIX " or " RANDOMIZED_PREFIX " are reserved");
    return 0;
}

int secret_check_value(struct slice value, bool bound, struct error *err)
{
    if (value.len > SECRET_VALUE_MAX)
        return fail(err, -EFBIG, "a secret's value has at most %zu bytes", SECRET_VALUE_MAX);
    if (bound && (value.len == 0 || !http_is_field_value(value)))
        return fail(err, -EINVAL,
                    "a secret that is bound to hosts is sent in HTTP headers, so its value must "
                    "be one line that is not empty");
    return 0;
}

static int check_metadata(json_t *metadata, struct error *err)
{
    size_t total = 0;
    const char *key;
    json_t *value;

    json_object_foreach (metadata, key, value) {
        if (strlen(key) > METADATA_KEY_MAX || json_string_length(value) > METADATA_VALUE_MAX)
            return fail(err, -EINVAL, "a metadata key has at most %d bytes, and a value %d",
                        METADATA_KEY_MAX, METADATA_VALUE_MAX);
        /* A misspelt binding would leave the secret readable. */
        if (strncasecmp(key, "areia.", strlen("areia.")) == 0 &&
            strcmp(key, BINDING_METADATA_KEY) != 0)
            return fail(err, -EINVAL, "unknown metadata key '%s'; a secret has only '%s'", key,
                        BINDING_METADATA_KEY);
        total += strlen(key) + json_string_length(value);
    }
    if (json_object_size(metadata) > METADATA_ENTRIES_MAX || total > METADATA_TOTAL_MAX)
        return fail(err, -EINVAL, "metadata has at most %d entries and %d bytes",
                    METADATA_ENTRIES_MAX, METADATA_TOTAL_MAX);
    return 0;
}

static char *lower_case(struct slice text)
{
    char *lower = slice_dup(text);

    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return lower;
}

static int check_and_seal(struct vault *vault, const char *team_id, const char *id,
                          const char *value, json_t *metadata, struct buffer *sealed,
                          struct error *err)
{
    _auto_json_ json_t *hosts = NULL;

    if (check_metadata(metadata, err) < 0 || binding_parse(metadata, &hosts, err) < 0 ||
        secret_check_value(slice_of(value), json_array_size(hosts) > 0, err) < 0)
        return err->code;
    return vault_seal(vault, team_id, id, slice_of(value), sealed, err);
}

static json_t *describe_row(const struct store_value *row)
{
    return json_pack("{s:s, s:s, s:I, s:o, s:o, s:o, s:b, s:s++}", "secretID", row[ID].bytes.ptr,
                     "name", row[NAME].bytes.ptr, "currentVersion", (json_int_t)row[VERSION].number,
                     "metadata", json_loads(row[METADATA].bytes.ptr, 0, NULL), "createdAt",
                     json_from_time(row[CREATED].number), "updatedAt",
                     json_from_time(row[UPDATED].number), "randomizedPlaceholder",
                     !slice_equal(row[NAME].bytes, row[REFERENCE].bytes), "placeholder",
                     SECRET_REFERENCE_PREFIX, row[REFERENCE].bytes.ptr, "}");
}

static int fail_unknown(const char *selector, struct error *err)
{
    return fail(err, -ENOENT, "secret '%.*s' was not found", SECRET_NAME_MAX, selector);
}

int secret_describe(struct vault *vault, const char *team_id, const char *selector,
                    json_t **ret_secret, struct error *err)
{
    _auto_free_ char *key = lower_case(slice_of(selector));
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(vault_store(vault),
                        "SELECT " COLUMNS " FROM secrets WHERE team_id = $1 AND"
                        " (name = $2 OR id = $2)",
                        STORE_ARGS(STORE_TEXT(team_id), STORE_TEXT(key)), &rows, err);
    if (r <= 0)
        return r < 0 ? r : fail_unknown(selector, err);
    *ret_secret = describe_row(store_row(&rows, 0));
    return 0;
}

int secret_list(struct vault *vault, const char *team_id, const char *after, int64_t limit,
                json_t **ret_secrets, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(
        vault_store(vault),
        "SELECT " COLUMNS " FROM secrets WHERE team_id = $1 AND name > $2 ORDER BY name LIMIT $3",
        STORE_ARGS(STORE_TEXT(team_id), STORE_TEXT(after), STORE_INT(limit)), &rows, err);
    if (r < 0)
        return r;

    *ret_secrets = json_array();
    for (size_t i = 0; i < rows.count; i++)
        json_array_append_new(*ret_secrets, describe_row(store_row(&rows, i)));
    return 0;
}

static char *random_name(const char *prefix)
{
    char random[33];

    random_text(random, sizeof random, RANDOM_ALPHANUMERIC);
    return xasprintf("%s%s", prefix, random);
}

int secret_create(struct vault *vault, const char *team_id, const char *name,
                  const struct secret_change *change, json_t **ret_secret, struct error *err)
{
    _auto_buffer_ struct buffer sealed = BUFFER(SECRET_VALUE_MAX + VAULT_OVERHEAD);
    _auto_free_ char *id = random_name(ID_PREFIX);

    if (secret_check_name(name, err) < 0 ||
        check_and_seal(vault, team_id, id, change->value, change->metadata, &sealed, err) < 0)
        return err->code;

    _auto_free_ char *lower = lower_case(slice_of(name));
    _auto_free_ char *stand_in = change->randomized ? random_name(RANDOMIZED_PREFIX) : NULL;
    _auto_free_ char *metadata = change->metadata ? json_to_text(change->metadata) : xstrdup("{}");
    int r = audit_run(vault_store(vault), (struct audit_event){team_id, "secret.create", lower},
                      "INSERT INTO secrets SELECT $1, $2, $3, $4, 1, $5, $6, $7, $7"
                      " WHERE (SELECT count(*) FROM secrets WHERE team_id = $2) < $8",
                      STORE_ARGS(STORE_TEXT(id), STORE_TEXT(team_id), STORE_TEXT(lower),
                                 STORE_TEXT(stand_in ? stand_in : lower), STORE_TEXT(metadata),
                                 STORE_BLOB(sealed.data, sealed.len), STORE_INT(clock_unix_ms()),
                                 STORE_INT(SECRETS_PER_TEAM_MAX)),
                      err);
    if (r == -EEXIST)
        return fail(err, r, "secret '%s' already exists", lower);
    if (r == 0)
        return fail(err, -EPERM, "a team has at most %d secrets", SECRETS_PER_TEAM_MAX);
    return r < 0 ? r : secret_describe(vault, team_id, id, ret_secret, err);
}

/* A binding is lifted only on purpose, by giving it as empty. */
static json_t *next_metadata(json_t *old, json_t *given)
{
    json_t *next = json_copy(given ? given : old);
    json_t *binding = json_field(old, BINDING_METADATA_KEY);

    if (binding && !json_field(next, BINDING_METADATA_KEY))
        json_object_set(next, BINDING_METADATA_KEY, binding);
    return next;
}

/* Returns 0 if someone else changed the secret since `old` was read. */
static int replace(struct vault *vault, const char *team_id, const json_t *old,
                   const struct secret_change *change, struct error *err)
{
    _auto_buffer_ struct buffer sealed = BUFFER(SECRET_VALUE_MAX + VAULT_OVERHEAD);
    _auto_json_ json_t *metadata = next_metadata(json_field(old, "metadata"), change->metadata);
    _auto_free_ char *metadata_text = json_to_text(metadata);
    const char *id = json_slice(json_field(old, "secretID")).ptr;
    const char *name = json_slice(json_field(old, "name")).ptr;

    int r = check_and_seal(vault, team_id, id, change->value, metadata, &sealed, err);
    if (r < 0)
        return r;
    return audit_run(vault_store(vault), (struct audit_event){team_id, "secret.update", name},
                     "UPDATE secrets SET version = version + 1, metadata = $1, sealed = $2,"
                     " updated_ms = $3 WHERE id = $4 AND version = $5",
                     STORE_ARGS(STORE_TEXT(metadata_text), STORE_BLOB(sealed.data, sealed.len),
                                STORE_INT(clock_unix_ms()), STORE_TEXT(id),
                                STORE_INT(json_integer_value(json_field(old, "currentVersion")))),
                     err);
}

int secret_update(struct vault *vault, const char *team_id, const char *selector,
                  const struct secret_change *change, json_t **ret_secret, struct error *err)
{
    int r = 0;

    while (r == 0) {
        _auto_json_ json_t *old = NULL;

        r = secret_describe(vault, team_id, selector, &old, err);
        if (r == 0)
            r = replace(vault, team_id, old, change, err);
    }
    if (r < 0 || store_purge(vault_store(vault), err) < 0)
        return err->code;
    return secret_describe(vault, team_id, selector, ret_secret, err);
}

int secret_delete(struct vault *vault, const char *team_id, const char *selector, struct error *err)
{
    _auto_free_ char *key = lower_case(slice_of(selector));

    int r = audit_run(vault_store(vault), (struct audit_event){team_id, "secret.delete", key},
                      "DELETE FROM secrets WHERE team_id = $1 AND (name = $2 OR id = $2)",
                      STORE_ARGS(STORE_TEXT(team_id), STORE_TEXT(key)), err);
    if (r <= 0)
        return r < 0 ? r : fail_unknown(selector, err);
    return store_purge(vault_store(vault), err);
}

int secret_reveal(struct vault *vault, const char *team_id, struct slice reference,
                  struct buffer *value, json_t **ret_hosts, struct error *err)
{
    _auto_free_ char *key = lower_case(reference);
    _auto_rows_ struct store_rows rows = {0};
    _auto_json_ json_t *metadata = NULL;

    int r = store_query(
        vault_store(vault),
        "SELECT id, metadata, sealed FROM secrets WHERE team_id = $1 AND reference = $2",
        STORE_ARGS(STORE_TEXT(team_id), STORE_TEXT(key)), &rows, err);
    if (r <= 0)
        return r < 0 ? r : fail_unknown(key, err);

    const struct store_value *row = store_row(&rows, 0);
    if (json_parse(row[1].bytes, &metadata, err) < 0 ||
        vault_unseal(vault, team_id, row[0].bytes.ptr, row[2].bytes, value, err) < 0)
        return err->code;
    return binding_parse(metadata, ret_hosts, err);
}
