#include "store/audit.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"

#define SELECT_ENTRIES "SELECT number, time_ms, team, actor, request, action, subject FROM audit"

static _Thread_local char actor[64];

void audit_set_actor(const char *kind, const char *name)
{
    (void)snprintf(actor, sizeof actor, "%s%s%s", kind, name ? ":" : "", name ?: "");
}

int audit_add(struct store *store, struct audit_event event, struct error *err)
{
    return store_run(
        store,
        "INSERT INTO audit VALUES ((SELECT coalesce(max(number), 0) + 1 FROM audit),"
        " $1, $2, coalesce((SELECT name FROM teams WHERE id = $2), ''), $3, $4, $5, $6)",
        STORE_ARGS(STORE_INT(clock_unix_ms()), STORE_TEXT(event.team_id ?: ""),
                   STORE_TEXT(*actor ? actor : "server"), STORE_TEXT(log_request()),
                   STORE_TEXT(event.action), STORE_TEXT(event.subject)),
        err);
}

int audit_run(struct store *store, struct audit_event event, const char *sql,
              const struct store_value *args, struct error *err)
{
    int r = store_begin(store, err);
    if (r < 0)
        return r;

    r = store_run(store, sql, args, err);
    if (r > 0 && audit_add(store, event, err) < 0)
        r = err->code;
    return store_end(store, r, err);
}

int audit_list(struct store *store, const char *team_id, int64_t after, int64_t limit,
               json_t *entries, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = team_id
                ? store_query(store,
                              SELECT_ENTRIES " WHERE number > $1 AND team_id = $3"
                                             " ORDER BY number LIMIT $2",
                              STORE_ARGS(STORE_INT(after), STORE_INT(limit), STORE_TEXT(team_id)),
                              &rows, err)
                : store_query(store, SELECT_ENTRIES " WHERE number > $1 ORDER BY number LIMIT $2",
                              STORE_ARGS(STORE_INT(after), STORE_INT(limit)), &rows, err);

    for (size_t i = 0; i < rows.count; i++) {
        static const char *const texts[] = {"team", "actor", "requestID", "action", "subject"};
        const struct store_value *row = store_row(&rows, i);
        json_t *entry = json_pack("{s:I, s:o}", "number", (json_int_t)row[0].number, "time",
                                  json_from_time(row[1].number));

        for (size_t column = 0; column < ARRAY_SIZE(texts); column++)
            json_object_set_new(entry, texts[column], json_from_bytes(row[2 + column].bytes));
        json_array_append_new(entries, entry);
    }
    return r;
}
