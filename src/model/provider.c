#include "model/provider.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/random.h"
#include "store/audit.h"
#include "vault/server_key.h"

static const struct preset {
    const char *name, *kind, *url;
} presets[] = {
    {"anthropic", "anthropic", "https://api.anthropic.com"},
    {"deepseek", "openai", "https://api.deepseek.com/v1"},
    {"gemini", "gemini", "https://generativelanguage.googleapis.com"},
    {"llamacpp", "openai", "http://127.0.0.1:8080/v1"},
    {"ollama", "openai", "http://127.0.0.1:11434/v1"},
    {"openai", "openai", "https://api.openai.com/v1"},
    {"openrouter", "openai", "https://openrouter.ai/api/v1"},
    {"vllm", "openai", "http://127.0.0.1:8000/v1"},
    {0},
};

void provider_wipe(struct provider *provider)
{
    explicit_bzero(provider->key, sizeof provider->key);
}

static bool is_one_word(struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!isgraph((unsigned char)text.ptr[i]))
            return false;
    return true;
}

static void drop_suffix(struct slice *text, const char *suffix)
{
    if (slice_ends_with(*text, suffix))
        text->len -= strlen(suffix);
}

/* People paste the base URL, or that of the call itself. */
static int set_url(struct provider *provider, const char *typed, struct error *err)
{
    struct slice url = slice_trim(slice_of(typed));

    drop_suffix(&url, "/");
    drop_suffix(&url, "/chat/completions");
    if (provider->adapter != &openai_adapter) {
        drop_suffix(&url, "/messages");
        drop_suffix(&url, "/v1");
        drop_suffix(&url, "/v1beta");
    }
    if ((!slice_starts_with(url, "http://") && !slice_starts_with(url, "https://")) ||
        !is_one_word(url) || !slice_copy(url, provider->url, sizeof provider->url))
        return fail(err, -EINVAL,
                    "the URL starts with http:// or https://, and has at most %d "
                    "characters of ASCII and no space",
                    PROVIDER_URL_SIZE - 1);
    if (strpbrk(provider->url, "@?#"))
        return fail(err, -EINVAL, "the URL may hold no password, query or fragment");
    return 0;
}

static int check_name(const char *name, struct error *err)
{
    size_t length = strspn(name, RANDOM_ALPHANUMERIC "._-");

    if (length == 0 || length >= PROVIDER_NAME_SIZE || name[length])
        return fail(err, -EINVAL,
                    "a provider's name is 1 to %d lower-case letters, digits and . _ -",
                    PROVIDER_NAME_SIZE - 1);
    return 0;
}

int provider_define(const char *name, const char *kind, const char *url, struct provider *provider,
                    struct error *err)
{
    const struct preset *preset = presets;

    if (check_name(name, err) < 0)
        return err->code;
    while (preset->name && strcmp(preset->name, name) != 0)
        preset++;
    if (!preset->name && (!kind || !url))
        return fail(err, -EINVAL, "'%s' is not a preset (see --help), so give --kind and --url",
                    name);

    slice_copy(slice_of(name), provider->name, sizeof provider->name);
    provider->adapter = adapter_find(kind ?: preset->kind);
    if (!provider->adapter)
        return fail(err, -EINVAL, "the kind is openai, anthropic or gemini");
    if (set_url(provider, url ?: preset->url, err) < 0)
        return err->code;
    return !url && slice_starts_with(slice_of(provider->url), "https://");
}

int provider_set_key(struct provider *provider, struct slice typed, struct error *err)
{
    slice_take_prefix(&typed, "\xef\xbb\xbf");
    typed = slice_trim(typed);
    if (!is_one_word(typed) || !slice_copy(typed, provider->key, sizeof provider->key))
        return fail(err, -EINVAL,
                    "a key is one line of at most %d characters of ASCII, with no space",
                    PROVIDER_KEY_SIZE - 1);
    return 0;
}

/* A key opens only for the URL that it was given for. */
static char *purpose_of(const struct provider *provider)
{
    return xasprintf("provider/%s %s", provider->name, provider->url);
}

int provider_save(struct store *store, const struct provider *provider, struct error *err)
{
    _auto_buffer_ struct buffer sealed = BUFFER(2 * PROVIDER_KEY_SIZE);
    _auto_free_ char *purpose = purpose_of(provider);

    if (*provider->key &&
        server_key_seal(store, purpose, slice_of(provider->key), &sealed, err) < 0)
        return err->code;

    int r = audit_run(store, (struct audit_event){NULL, "provider.set", provider->name},
                      "INSERT INTO providers (name, kind, url, sealed_key) VALUES ($1, $2, $3, $4)"
                      " ON CONFLICT (name) DO UPDATE SET kind = $2, url = $3, sealed_key = $4",
                      STORE_ARGS(STORE_TEXT(provider->name), STORE_TEXT(provider->adapter->kind),
                                 STORE_TEXT(provider->url),
                                 STORE_BLOB(buffer_text(&sealed), sealed.len)),
                      err);
    return r < 0 ? r : store_purge(store, err);
}

static int fail_unknown(const char *name, struct error *err)
{
    return fail(err, -ENOENT, "there is no provider '%s'; add it with `areia provider add`", name);
}

int provider_remove(struct store *store, const char *name, struct error *err)
{
    if (check_name(name, err) < 0)
        return err->code;

    int r = audit_run(store, (struct audit_event){NULL, "provider.delete", name},
                      "DELETE FROM providers WHERE name = $1", STORE_ARGS(STORE_TEXT(name)), err);
    if (r <= 0)
        return r < 0 ? r : fail_unknown(name, err);
    return store_purge(store, err);
}

static int unseal_key(struct vault *vault, struct slice sealed, struct provider *provider,
                      struct error *err)
{
    _auto_wipe_buffer_ struct buffer key = BUFFER(PROVIDER_KEY_SIZE - 1);
    _auto_free_ char *purpose = purpose_of(provider);

    if (vault_unseal_for_server(vault, purpose, sealed, &key, err) < 0)
        return fail(err, -EREMOTEIO,
                    "the vault cannot open the key of provider '%s'; give it again with "
                    "`areia provider add`",
                    provider->name);
    return slice_copy(buffer_slice(&key), provider->key, sizeof provider->key);
}

int provider_load(struct store *store, struct vault *vault, const char *name,
                  struct provider *provider, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    if (check_name(name, err) < 0 ||
        store_query(store, "SELECT kind, url, sealed_key FROM providers WHERE name = $1",
                    STORE_ARGS(STORE_TEXT(name)), &rows, err) < 0)
        return err->code;
    if (rows.count == 0)
        return fail_unknown(name, err);

    const struct store_value *row = store_row(&rows, 0);
    provider->adapter = adapter_find(row[0].bytes.ptr);
    if (!provider->adapter)
        return fail(err, -EREMOTEIO, "provider '%s' is of a kind that this release lacks", name);
    slice_copy(slice_of(name), provider->name, sizeof provider->name);
    slice_copy(row[1].bytes, provider->url, sizeof provider->url);
    provider->key[0] = '\0';

    bool has_key = row[2].bytes.len > 0;
    return has_key && vault ? unseal_key(vault, row[2].bytes, provider, err) : has_key;
}

int provider_list(struct store *store, json_t **ret_providers, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    if (store_query(store,
                    "SELECT name, kind, url, sealed_key,"
                    " (SELECT COUNT(*) FROM models WHERE provider = providers.name)"
                    " FROM providers ORDER BY name",
                    NULL, &rows, err) < 0)
        return err->code;

    *ret_providers = json_array();
    for (size_t i = 0; i < rows.count; i++) {
        const struct store_value *row = store_row(&rows, i);
        json_array_append_new(*ret_providers,
                              json_pack("{ss ss ss sb sI}", "name", row[0].bytes.ptr, "kind",
                                        row[1].bytes.ptr, "url", row[2].bytes.ptr, "hasKey",
                                        row[3].bytes.len > 0, "models", (json_int_t)row[4].number));
    }
    return 0;
}
