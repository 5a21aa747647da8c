#include <stdio.h>

#include "base/clock.h"
#include "cli/admin.h"

int admin_key_create(const void *settings, char **args, struct error *err)
{
    const struct admin_settings *admin = settings;
    _auto_store_ struct store *store = NULL;
    char key[API_KEY_SIZE], id[API_KEY_ID_SIZE];
    struct team team = {0};

    (void)args;
    api_key_generate(key);
    api_key_id(slice_of(key), id);
    if (admin_open(&admin->instance, &store, err) < 0 ||
        team_find(store, admin->team, &team, err) < 0 ||
        api_key_add(store, &team, key, admin->label ? admin->label : "", err) < 0)
        return err->code;

    _auto_json_ json_t *made =
        json_pack("{s:s, s:s, s:s}", "id", id, "team", team.name, "key", key);
    if (admin->json)
        admin_print_json(made);
    else
        puts(key);
    return 0;
}

static void print_keys_as_json(const struct api_key *keys, int count)
{
    _auto_json_ json_t *list = json_array();

    for (const struct api_key *key = keys; key < keys + count; key++)
        json_array_append_new(list, json_pack("{s:s, s:s, s:s, s:o}", "id", key->id, "team",
                                              key->team_name, "label", key->label, "createdAt",
                                              json_from_time(key->created_unix_ms)));
    admin_print_json(list);
}

static void print_keys(const struct api_key *keys, int count)
{
    char created[TIMESTAMP_SIZE];

    printf("%-12s  %-20s %-24s  %s\n", "ID", "TEAM", "CREATED", "LABEL");
    for (const struct api_key *key = keys; key < keys + count; key++)
        printf("%-12s  %-20s %-24s  %s\n", key->id, key->team_name,
               clock_format(key->created_unix_ms, created), key->label);
}

int admin_key_list(const void *settings, char **args, struct error *err)
{
    const struct admin_settings *admin = settings;
    _auto_store_ struct store *store = NULL;
    _auto_free_ struct api_key *keys = NULL;

    (void)args;
    int r = admin_open(&admin->instance, &store, err);
    int count = r < 0 ? r : api_key_list(store, &keys, err);
    if (count < 0)
        return count;

    if (admin->json)
        print_keys_as_json(keys, count);
    else
        print_keys(keys, count);
    return 0;
}

int admin_key_revoke(const void *settings, char **args, struct error *err)
{
    const struct admin_settings *admin = settings;
    _auto_store_ struct store *store = NULL;
    bool is_key = slice_starts_with(slice_of(args[0]), API_KEY_PREFIX);
    char id[API_KEY_ID_SIZE];

    api_key_id(slice_of(args[0]), id);
    int r = admin_open(&admin->instance, &store, err);
    return r < 0 ? r : api_key_revoke(store, is_key ? id : args[0], err);
}
