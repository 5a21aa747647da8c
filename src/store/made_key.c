#include "store/made_key.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "store/audit.h"

#define MADE_KEYS_MAX 100

int made_key_add(struct store *store, const struct key_holder *maker, const char *key,
                 const char *label, struct error *err)
{
    char hash[KEY_HASH_SIZE], id[API_KEY_ID_SIZE];

    if (*maker->maker_id)
        return fail(err, -EPERM, "only a key that the operator issued can make keys");
    if (api_key_check_label(label, err) < 0)
        return err->code;

    api_key_id(slice_of(key), id);
    int r = audit_run(
        store, (struct audit_event){maker->team.id, "key.create", id},
        "INSERT INTO api_keys (hash, id, team_id, label, created_ms, maker_id)"
        " SELECT $1, $2, team_id, $3, $4, id FROM api_keys WHERE id = $5 AND revoked_ms IS NULL"
        " AND (SELECT count(*) FROM api_keys WHERE maker_id = $5 AND revoked_ms IS NULL) < $6",
        STORE_ARGS(STORE_TEXT(api_key_hash(slice_of(key), hash)), STORE_TEXT(id), STORE_TEXT(label),
                   STORE_INT(clock_unix_ms()), STORE_TEXT(maker->key_id), STORE_INT(MADE_KEYS_MAX)),
        err);
    if (r == 0)
        return fail(err, -EEXIST, "this key has made %d keys; revoke one first", MADE_KEYS_MAX);
    return r < 0 ? r : 0;
}

int made_key_revoke(struct store *store, const struct key_holder *holder, const char *id,
                    struct error *err)
{
    struct key_holder target;

    int r = key_holder_load(store, id, &target, err);
    if (r == -EACCES || (r >= 0 && strcmp(target.team.id, holder->team.id) != 0))
        return fail(err, -ENOENT, "the team has no key in force with that ID");
    if (r < 0)
        return r;
    if (strcmp(id, holder->key_id) != 0 && strcmp(target.maker_id, holder->key_id) != 0)
        return fail(err, -EPERM, "a key can revoke only itself and the keys that it made");
    return api_key_revoke(store, id, err);
}

int made_key_list(struct store *store, const char *team_id, json_t *keys, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store,
                        "SELECT id, label, created_ms, maker_id FROM api_keys"
                        " WHERE team_id = $1 AND revoked_ms IS NULL ORDER BY created_ms, id",
                        STORE_ARGS(STORE_TEXT(team_id)), &rows, err);
    for (size_t i = 0; i < rows.count; i++) {
        const struct store_value *row = store_row(&rows, i);

        json_array_append_new(keys, json_pack("{s:s, s:s, s:o, s:s?}", "id", row[0].bytes.ptr,
                                              "label", row[1].bytes.ptr, "createdAt",
                                              json_from_time(row[2].number), "madeBy",
                                              row[3].bytes.len ? row[3].bytes.ptr : NULL));
    }
    return r;
}

int made_key_payer(struct store *store, const struct key_holder *holder,
                   char ret_id[static API_KEY_ID_SIZE], struct error *err)
{
    _auto_rows_ struct store_rows capped = {0};

    if (*holder->maker_id &&
        store_query(store,
                    "SELECT substr(subject, 5) FROM credit_counters WHERE team_id = $1"
                    " AND subject IN ('key:' || $2, 'key:' || $3) AND cap IS NOT NULL",
                    STORE_ARGS(STORE_TEXT(holder->team.id), STORE_TEXT(holder->key_id),
                               STORE_TEXT(holder->maker_id)),
                    &capped, err) < 0)
        return err->code;
    slice_copy(capped.count == 1 ? store_row(&capped, 0)->bytes : slice_of(holder->key_id), ret_id,
               API_KEY_ID_SIZE);
    return 0;
}
