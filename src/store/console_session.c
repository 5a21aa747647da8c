#include "store/console_session.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "store/audit.h"

#define LINK_PREFIX "link_"
#define LINK_LIFE_MS (INT64_C(5) * 60 * 1000)
#define SESSION_LIFE_MS (INT64_C(7) * 24 * 60 * 60 * 1000)
#define SESSIONS_OF_KEY_MAX 100

static struct console_session generate(const char *prefix, int64_t life_ms)
{
    struct console_session session = {.expires_unix_ms = clock_unix_ms() + life_ms};
    char *digits = stpcpy(session.token, prefix);

    random_text(digits, sizeof session.token - strlen(prefix), RANDOM_HEX);
    return session;
}

static int add_link(struct store *store, const struct key_holder *holder,
                    const struct console_session *link, struct error *err)
{
    char hash[KEY_HASH_SIZE];

    int r = store_run(store,
                      "DELETE FROM console_sessions WHERE key_id = $1 AND hash NOT IN ("
                      " SELECT hash FROM console_sessions WHERE key_id = $1 AND expires_ms > $2"
                      " ORDER BY expires_ms DESC LIMIT $3)",
                      STORE_ARGS(STORE_TEXT(holder->key_id), STORE_INT(clock_unix_ms()),
                                 STORE_INT(SESSIONS_OF_KEY_MAX - 1)),
                      err);
    if (r >= 0)
        r = store_run(store, "INSERT INTO console_sessions VALUES ($1, $2, 1, $3)",
                      STORE_ARGS(STORE_TEXT(api_key_hash(slice_of(link->token), hash)),
                                 STORE_TEXT(holder->key_id), STORE_INT(link->expires_unix_ms)),
                      err);
    if (r < 0)
        return r;
    return audit_add(store, (struct audit_event){holder->team.id, "console.link", holder->key_id},
                     err);
}

int console_session_offer(struct store *store, const struct key_holder *holder,
                          struct console_session *ret_link, struct error *err)
{
    const struct console_session link = generate(LINK_PREFIX, LINK_LIFE_MS);

    if (store_begin(store, err) < 0 ||
        store_end(store, add_link(store, holder, &link, err), err) < 0)
        return err->code;
    *ret_link = link;
    return 0;
}

/* Of a link or a session that has not expired. */
static int find_holder(struct store *store, struct slice token, bool is_link,
                       struct key_holder *ret_holder, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};
    char hash[KEY_HASH_SIZE];

    int r = store_query(store,
                        "SELECT key_id FROM console_sessions"
                        " WHERE hash = $1 AND is_link = $2 AND expires_ms > $3",
                        STORE_ARGS(STORE_TEXT(api_key_hash(token, hash)), STORE_INT(is_link),
                                   STORE_INT(clock_unix_ms())),
                        &rows, err);
    if (r <= 0)
        return r < 0 ? r : -EACCES;
    return key_holder_load(store, store_row(&rows, 0)->bytes.ptr, ret_holder, err);
}

int console_session_start(struct store *store, struct slice code,
                          struct console_session *ret_session, struct error *err)
{
    const struct console_session session = generate(CONSOLE_TOKEN_PREFIX, SESSION_LIFE_MS);
    char old_hash[KEY_HASH_SIZE], new_hash[KEY_HASH_SIZE];
    struct key_holder holder;

    /* Anyone may try a code, so only a good one gets to hold up other writers. */
    int r = find_holder(store, code, true, &holder, err);
    if (r >= 0)
        r = store_run_durably(
            store,
            "UPDATE console_sessions SET hash = $2, is_link = 0, expires_ms = $3 WHERE hash = $1",
            STORE_ARGS(STORE_TEXT(api_key_hash(code, old_hash)),
                       STORE_TEXT(api_key_hash(slice_of(session.token), new_hash)),
                       STORE_INT(session.expires_unix_ms)),
            err);
    if (r == 0 || r == -EACCES)
        return fail(err, -EACCES, "this link has been used, or has expired");
    if (r < 0)
        return r;
    *ret_session = session;
    return 0;
}

int console_session_find(struct store *store, struct slice token, struct key_holder *ret_holder,
                         struct error *err)
{
    int r = find_holder(store, token, false, ret_holder, err);

    return r == -EACCES ? fail(err, r, "this session has ended, or its key was revoked") : r;
}

int console_session_end(struct store *store, struct slice token, struct error *err)
{
    char hash[KEY_HASH_SIZE];

    return store_run_durably(store, "DELETE FROM console_sessions WHERE hash = $1",
                             STORE_ARGS(STORE_TEXT(api_key_hash(token, hash))), err);
}
