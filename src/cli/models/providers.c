#include <errno.h>
#include <stdio.h>

#include "cli/client/output.h"
#include "cli/models/models.h"
#include "cli/prompt.h"
#include "model/sync.h"

static int read_key(struct provider *provider, bool is_needed, struct error *err)
{
    _auto_wipe_buffer_ struct buffer typed = BUFFER(2 * (size_t)PROVIDER_KEY_SIZE);

    int r = prompt_read_unseen("Key of", provider->name, &typed);
    if (r == -EFBIG)
        return fail(err, r, "a key has at most %d characters", PROVIDER_KEY_SIZE - 1);
    if (r < 0)
        return fail_code(err, r, "read the key");
    if (provider_set_key(provider, buffer_slice(&typed), err) < 0)
        return err->code;
    if (is_needed && !*provider->key)
        return fail(err, -EINVAL, "%s needs a key, and none came on standard input",
                    provider->name);
    return 0;
}

int run_provider_add(const void *options, char **args, struct error *err)
{
    const struct models_settings *settings = options;
    _auto_wipe_provider_ struct provider provider = {0};
    _auto_store_ struct store *store = NULL;

    if (args[1])
        return fail(err, -EINVAL,
                    "other users can see arguments, so the key comes from standard input or a "
                    "prompt: areia provider add NAME < file");

    int needs_key = provider_define(args[0], settings->kind, settings->url, &provider, err);
    if (needs_key < 0 || admin_open(&settings->instance, &store, err) < 0 ||
        (!settings->no_key && read_key(&provider, needs_key, err) < 0) ||
        provider_save(store, &provider, err) < 0)
        return err->code;

    printf("Provider %s is at %s, with %s key. Next: `areia model sync %s` or `areia model add`.\n",
           provider.name, provider.url, *provider.key ? "a" : "no", provider.name);
    return 0;
}

int run_provider_list(const void *options, char **args, struct error *err)
{
    static const struct column columns[] = {
        {"NAME", "name"},     {"KIND", "kind"}, {"KEY", "key"},
        {"MODELS", "models"}, {"URL", "url"},   {0},
    };
    const struct models_settings *settings = options;
    _auto_store_ struct store *store = NULL;
    _auto_json_ json_t *providers = NULL;
    json_t *provider;
    size_t i;

    (void)args;
    if (admin_open(&settings->instance, &store, err) < 0 ||
        provider_list(store, &providers, err) < 0)
        return err->code;
    if (settings->json)
        return output_json(take_ptr(&providers), err);

    json_array_foreach (providers, i, provider)
        if (json_is_true(json_field(provider, "hasKey")))
            json_object_set_new(provider, "key", json_string("set"));
    output_table(columns, providers);
    return 0;
}

int run_provider_remove(const void *options, char **args, struct error *err)
{
    const struct models_settings *settings = options;
    _auto_store_ struct store *store = NULL;

    int r = admin_open(&settings->instance, &store, err);
    return r < 0 ? r : provider_remove(store, args[0], err);
}

/* Only root can read the master key, so that comes first, before we know whether it is needed. */
struct keyholder {
    struct store *store;
    struct vault *vault; /* NULL if it did not open */
    struct error why_shut;
};

static void keyholder_close(struct keyholder *holder)
{
    vault_close(holder->vault);
    store_close(&holder->store);
}

static int keyholder_open(const struct models_settings *settings, struct keyholder *holder,
                          struct error *err)
{
    _auto_wipe_master_ struct master_keys master = {0};
    struct instance instance;

    if (instance_open(&settings->instance, true, &instance, err) < 0)
        return err->code;
    int r = master_keys_read(&settings->master, instance.data, &master, &holder->why_shut);
    if (admin_open_store(&instance, &holder->store, err) < 0)
        return err->code;
    if (r >= 0)
        (void)vault_open(holder->store, &master, &holder->vault, &holder->why_shut);
    return 0;
}

static int sync_one(const struct keyholder *holder, const char *name, struct error *err)
{
    _auto_wipe_provider_ struct provider provider = {0};
    struct sync_counts counts;

    int has_key = provider_load(holder->store, holder->vault, name, &provider, err);
    if (has_key > 0 && !holder->vault)
        return fail(err, -ENOKEY, "the key of %s needs the master key (see --help): %s", name,
                    holder->why_shut.message);
    if (has_key < 0 || models_sync(holder->store, &provider, &counts, err) < 0)
        return err->code;

    printf("%s lists %zu models, %zu with a price.\n", name, counts.listed, counts.priced);
    if (counts.priced)
        printf("`auto` takes only those that you pick: areia model add %s/ID\n", name);
    if (counts.priced < counts.listed)
        printf("Those with no price need one: areia model add %s/ID --input-price X --output-price "
               "Y\n",
               name);
    return 0;
}

int run_model_sync(const void *options, char **args, struct error *err)
{
    _cleanup_(keyholder_close) struct keyholder holder = {0};
    _auto_json_ json_t *providers = NULL;
    int status = 0;

    if (keyholder_open(options, &holder, err) < 0 ||
        provider_list(holder.store, &providers, err) < 0)
        return err->code;
    if (args[0])
        return sync_one(&holder, args[0], err);
    if (json_array_size(providers) == 0)
        return fail(err, -ENOENT, "there is no provider yet; add one with `areia provider add`");

    for (size_t i = 0; i < json_array_size(providers); i++) {
        const json_t *name = json_field(json_array_get(providers, i), "name");

        if (sync_one(&holder, json_string_value(name), err) < 0) {
            fprintf(stderr, "areia model sync: %s\n", err->message);
            status = 1;
        }
    }
    return status;
}
