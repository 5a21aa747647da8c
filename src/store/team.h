/* Teams, their limits, and their API keys. Only a key's hash is stored. */
#pragma once

#include "base/random.h"
#include "store/store.h"

#define TEAM_ID_SIZE UUID_SIZE
#define TEAM_NAME_SIZE 64
#define TEAM_NETWORK_SIZE 16
#define TEAM_DEFAULT_NAME "default"

#define API_KEY_PREFIX "e2b_"
#define API_KEY_SIZE 45    /* "e2b_", 40 hex digits, NUL */
#define API_KEY_ID_SIZE 13 /* the start of the key's hash, in hex */
#define KEY_HASH_SIZE 65

struct team_limits {
    int64_t sandboxes;               /* running at once */
    int64_t cpu, memory_mb, disk_mb; /* of one sandbox */
    int64_t timeout_s;
    char network[TEAM_NETWORK_SIZE]; /* the widest preset: "open", "packages" or "none" */
    uint32_t isolation;              /* the weakest level: an enum isolation */
};

struct team {
    char id[TEAM_ID_SIZE];
    char name[TEAM_NAME_SIZE];
    struct team_limits limits;
    int64_t created_unix_ms;
};

struct api_key {
    char id[API_KEY_ID_SIZE];
    char team_name[TEAM_NAME_SIZE];
    char label[TEAM_NAME_SIZE];
    int64_t created_unix_ms;
};

struct key_holder {
    struct team team;
    char key_id[API_KEY_ID_SIZE];
    char maker_id[API_KEY_ID_SIZE]; /* "" unless it is one of made_key.h */
};

extern const struct team_limits team_default_limits;

/* -EEXIST if the name is taken; the others give -ENOENT for an unknown one. */
int team_create(struct store *store, const char *name, const struct team_limits *limits,
                struct error *err);
int team_find(struct store *store, const char *name, struct team *ret_team, struct error *err);
int team_load(struct store *store, const char *id, struct team *ret_team, struct error *err);
int team_set_limits(struct store *store, const struct team *team, struct error *err);
/* Takes along every row that refers to it. -EBUSY while it has running or paused sandboxes. */
int team_delete(struct store *store, const struct team *team, struct error *err);
/* Returns the number of teams in the array, which is to be freed. */
int team_list(struct store *store, struct team **ret_teams, struct error *err);

/* -EACCES unless `key` is some team's. */
int team_authenticate(struct store *store, struct slice key, struct team *ret_team,
                      struct error *err);
/* The same, and says which key it is. */
int key_holder_find(struct store *store, struct slice key, struct key_holder *ret_holder,
                    struct error *err);
/* -EACCES unless the key with this id is in force. */
int key_holder_load(struct store *store, const char *id, struct key_holder *ret_holder,
                    struct error *err);

char *api_key_hash(struct slice key, char hash[static KEY_HASH_SIZE]);
int api_key_check_label(const char *label, struct error *err);
void api_key_generate(char ret_key[static API_KEY_SIZE]);
void api_key_id(struct slice key, char ret_id[static API_KEY_ID_SIZE]);
/* -EEXIST if the key is known, whether it is revoked or not. */
int api_key_add(struct store *store, const struct team *team, const char *key, const char *label,
                struct error *err);
/* And the keys that it made. */
int api_key_revoke(struct store *store, const char *id, struct error *err);
/* The keys in force. Returns the number in the array, which is to be freed. */
int api_key_list(struct store *store, struct api_key **ret_keys, struct error *err);
