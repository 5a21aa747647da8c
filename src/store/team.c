#include "store/team.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "store/audit.h"

#define TEAM_COLUMNS                                                                        \
    "teams.id, name, teams.created_ms, max_sandboxes, max_cpu, max_memory_mb, max_disk_mb," \
    " max_timeout_s, max_network, least_isolation"

const struct team_limits team_default_limits = {
    .sandboxes = 10000,
    .cpu = 64,
    .memory_mb = 65536,
    .disk_mb = 262144,
    .timeout_s = 86400,
    .network = "open",
};

static struct team team_of_row(const struct store_value *row)
{
    struct team team = {
        .created_unix_ms = row[2].number,
        .limits = {row[3].number, row[4].number, row[5].number, row[6].number, row[7].number},
    };

    slice_copy(row[0].bytes, team.id, sizeof team.id);
    slice_copy(row[1].bytes, team.name, sizeof team.name);
    slice_copy(row[8].bytes, team.limits.network, sizeof team.limits.network);
    team.limits.isolation = (uint32_t)row[9].number;
    return team;
}

/* Returns 1 or 0, as a team is found or not. */
static int query_team(struct store *store, const char *sql, const char *value,
                      struct team *ret_team, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store, sql, STORE_ARGS(STORE_TEXT(value)), &rows, err);
    if (r > 0)
        *ret_team = team_of_row(store_row(&rows, 0));
    return r;
}

static int check_name(const char *what, const char *name, struct error *err)
{
    size_t length = strlen(name);

    if (length == 0 || length >= TEAM_NAME_SIZE || strspn(name, RANDOM_ALPHANUMERIC "-_.") < length)
        return fail(err, -EINVAL, "a %s is 1 to %d lower-case letters, digits, '-', '_' or '.'",
                    what, TEAM_NAME_SIZE - 1);
    return 0;
}

int team_create(struct store *store, const char *name, const struct team_limits *limits,
                struct error *err)
{
    char id[TEAM_ID_SIZE];

    int r = check_name("team's name", name, err);
    if (r < 0)
        return r;

    random_uuid(id);
    r = audit_run(store, (struct audit_event){id, "team.create", name},
                  "INSERT INTO teams (id, name, created_ms, max_sandboxes, max_cpu, max_memory_mb,"
                  " max_disk_mb, max_timeout_s, max_network, least_isolation)"
                  " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
                  STORE_ARGS(STORE_TEXT(id), STORE_TEXT(name), STORE_INT(clock_unix_ms()),
                             STORE_INT(limits->sandboxes), STORE_INT(limits->cpu),
                             STORE_INT(limits->memory_mb), STORE_INT(limits->disk_mb),
                             STORE_INT(limits->timeout_s), STORE_TEXT(limits->network),
                             STORE_INT(limits->isolation)),
                  err);
    if (r == -EEXIST)
        return fail(err, r, "there is a team '%s' already", name);
    return r < 0 ? r : 0;
}

int team_find(struct store *store, const char *name, struct team *ret_team, struct error *err)
{
    int r = query_team(store, "SELECT " TEAM_COLUMNS " FROM teams WHERE name = $1", name, ret_team,
                       err);
    if (r == 0)
        return fail(err, -ENOENT, "there is no team '%s'", name);
    return r < 0 ? r : 0;
}

int team_load(struct store *store, const char *id, struct team *ret_team, struct error *err)
{
    int r =
        query_team(store, "SELECT " TEAM_COLUMNS " FROM teams WHERE id = $1", id, ret_team, err);
    if (r == 0)
        return fail(err, -ENOENT, "the team has been deleted");
    return r < 0 ? r : 0;
}

int team_set_limits(struct store *store, const struct team *team, struct error *err)
{
    const struct team_limits *limits = &team->limits;

    int r = audit_run(store, (struct audit_event){team->id, "team.set", team->name},
                      "UPDATE teams SET max_sandboxes = $2, max_cpu = $3, max_memory_mb = $4,"
                      " max_disk_mb = $5, max_timeout_s = $6, max_network = $7,"
                      " least_isolation = $8 WHERE id = $1",
                      STORE_ARGS(STORE_TEXT(team->id), STORE_INT(limits->sandboxes),
                                 STORE_INT(limits->cpu), STORE_INT(limits->memory_mb),
                                 STORE_INT(limits->disk_mb), STORE_INT(limits->timeout_s),
                                 STORE_TEXT(limits->network), STORE_INT(limits->isolation)),
                      err);
    return r < 0 ? r : 0;
}

int team_delete(struct store *store, const struct team *team, struct error *err)
{
    _auto_rows_ struct store_rows workspaces = {0};

    int r = store_query(store, "SELECT id FROM workspaces WHERE team_id = $1 LIMIT 1",
                        STORE_ARGS(STORE_TEXT(team->id)), &workspaces, err);
    if (r != 0)
        return r < 0 ? r
                     : fail(err, -EBUSY, "team '%s' has workspaces; delete them first", team->name);

    r = audit_run(store, (struct audit_event){team->id, "team.delete", team->name},
                  "DELETE FROM teams WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM sandboxes"
                  " WHERE team_id = $1 AND cause = 0"
                  " AND (end_ms > $2 OR depth <> 0 OR on_timeout <> 0))",
                  STORE_ARGS(STORE_TEXT(team->id), STORE_INT(clock_unix_ms())), err);
    if (r == 0)
        return fail(err, -EBUSY, "team '%s' has running sandboxes, or paused ones; kill them first",
                    team->name);
    return r < 0 ? r : store_purge(store, err);
}

int team_list(struct store *store, struct team **ret_teams, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r =
        store_query(store, "SELECT " TEAM_COLUMNS " FROM teams ORDER BY name", NULL, &rows, err);
    if (r < 0)
        return r;

    struct team *teams = xcalloc(rows.count + 1, sizeof *teams);
    for (size_t i = 0; i < rows.count; i++)
        teams[i] = team_of_row(store_row(&rows, i));
    *ret_teams = teams;
    return r;
}

/* A key has 160 random bits, so a fast hash without salt leaves nothing to guess. */
char *api_key_hash(struct slice key, char hash[static KEY_HASH_SIZE])
{
    unsigned char digest[crypto_hash_sha256_BYTES];

    crypto_hash_sha256(digest, (const unsigned char *)key.ptr, key.len);
    return sodium_bin2hex(hash, KEY_HASH_SIZE, digest, sizeof digest);
}

#define HOLDER_WHERE                                                          \
    "SELECT api_keys.id, maker_id, " TEAM_COLUMNS " FROM api_keys JOIN teams" \
    " ON teams.id = team_id WHERE revoked_ms IS NULL AND "

static int query_holder(struct store *store, const char *sql, const char *value,
                        struct key_holder *ret_holder, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store, sql, STORE_ARGS(STORE_TEXT(value)), &rows, err);
    if (r == 0)
        return fail(err, -EACCES, "invalid API key: this server does not know it, or revoked it");
    if (r < 0)
        return r;

    const struct store_value *row = store_row(&rows, 0);
    slice_copy(row[0].bytes, ret_holder->key_id, sizeof ret_holder->key_id);
    slice_copy(row[1].bytes, ret_holder->maker_id, sizeof ret_holder->maker_id);
    ret_holder->team = team_of_row(row + 2);
    return 0;
}

int key_holder_find(struct store *store, struct slice key, struct key_holder *ret_holder,
                    struct error *err)
{
    char hash[KEY_HASH_SIZE];

    if (key.len == 0)
        return fail(err, -EACCES, "no API key: send one in X-API-Key (`areia env` prints one)");
    return query_holder(store, HOLDER_WHERE "hash = $1", api_key_hash(key, hash), ret_holder, err);
}

int key_holder_load(struct store *store, const char *id, struct key_holder *ret_holder,
                    struct error *err)
{
    return query_holder(store, HOLDER_WHERE "api_keys.id = $1", id, ret_holder, err);
}

int team_authenticate(struct store *store, struct slice key, struct team *ret_team,
                      struct error *err)
{
    struct key_holder holder;

    int r = key_holder_find(store, key, &holder, err);
    if (r >= 0)
        *ret_team = holder.team;
    return r;
}

int api_key_check_label(const char *label, struct error *err)
{
    return *label ? check_name("key's label", label, err) : 0;
}

void api_key_generate(char ret_key[static API_KEY_SIZE])
{
    char *digits = stpcpy(ret_key, API_KEY_PREFIX);

    random_text(digits, API_KEY_SIZE - strlen(API_KEY_PREFIX), RANDOM_HEX);
}

void api_key_id(struct slice key, char ret_id[static API_KEY_ID_SIZE])
{
    char hash[KEY_HASH_SIZE];

    slice_copy((struct slice){api_key_hash(key, hash), API_KEY_ID_SIZE - 1}, ret_id,
               API_KEY_ID_SIZE);
}

int api_key_add(struct store *store, const struct team *team, const char *key, const char *label,
                struct error *err)
{
    char hash[KEY_HASH_SIZE], id[API_KEY_ID_SIZE];

    int r = api_key_check_label(label, err);
    if (r < 0)
        return r;

    api_key_id(slice_of(key), id);
    r = audit_run(store, (struct audit_event){team->id, "key.create", id},
                  "INSERT INTO api_keys VALUES ($1, $2, $3, $4, $5, NULL, NULL)",
                  STORE_ARGS(STORE_TEXT(api_key_hash(slice_of(key), hash)), STORE_TEXT(id),
                             STORE_TEXT(team->id), STORE_TEXT(label), STORE_INT(clock_unix_ms())),
                  err);
    return r < 0 ? r : 0;
}

int api_key_revoke(struct store *store, const char *id, struct error *err)
{
    struct team team;

    int r = query_team(store,
                       "SELECT " TEAM_COLUMNS " FROM api_keys JOIN teams ON teams.id = team_id"
                       " WHERE api_keys.id = $1",
                       id, &team, err);
    if (r > 0)
        r = audit_run(store, (struct audit_event){team.id, "key.revoke", id},
                      "UPDATE api_keys SET revoked_ms = $2"
                      " WHERE (id = $1 OR maker_id = $1) AND revoked_ms IS NULL",
                      STORE_ARGS(STORE_TEXT(id), STORE_INT(clock_unix_ms())), err);
    if (r == 0)
        return fail(err, -ENOENT, "no key in force has that ID; `areia key ls` lists them");
    return r < 0 ? r : 0;
}

int api_key_list(struct store *store, struct api_key **ret_keys, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store,
                        "SELECT api_keys.id, name, label, api_keys.created_ms FROM api_keys"
                        " JOIN teams ON teams.id = team_id WHERE revoked_ms IS NULL ORDER BY 2, 4",
                        NULL, &rows, err);
    if (r < 0)
        return r;

    struct api_key *keys = xcalloc(rows.count + 1, sizeof *keys);
    for (size_t i = 0; i < rows.count; i++) {
        const struct store_value *row = store_row(&rows, i);

        slice_copy(row[0].bytes, keys[i].id, sizeof keys[i].id);
        slice_copy(row[1].bytes, keys[i].team_name, sizeof keys[i].team_name);
        slice_copy(row[2].bytes, keys[i].label, sizeof keys[i].label);
        keys[i].created_unix_ms = row[3].number;
    }
    *ret_keys = keys;
    return r;
}
