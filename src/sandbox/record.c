#include "sandbox/record.h"

#include <errno.h>

#include "cluster/cluster.h"

#define COLUMNS                                                                                   \
    "id, team_id, template, cpu, memory_mb, disk_mb, started_ms, end_ms, cause, ready, metadata," \
    " ingress, idempotency_key, request_digest, mounts, on_timeout, auto_resume, timeout_s,"      \
    " retention_s, depth, expires_ms, pause_note, template_id, template_alias, isolation"

#define SELECT_MATCHING                                                            \
    "SELECT " COLUMNS ", saved_id FROM sandboxes WHERE team_id = $1 AND ready = 1" \
    " AND CASE WHEN cause <> 0 THEN $3 WHEN depth <> 0 THEN $8 ELSE $2 END = 1"    \
    " AND ($4 = '' OR $4 IN (template, template_id, template_alias)) AND started_ms >= $5"

void record_free(struct record *record)
{
    json_decref(take_ptr(&record->metadata));
    json_decref(take_ptr(&record->mounts));
    json_decref(take_ptr(&record->ingress));
}

int record_insert(struct store *store, const struct record *record, struct error *err)
{
    const struct sandbox_size *size = &record->spec.size;
    const struct pause_policy *policy = &record->policy;
    _auto_free_ char *metadata = json_to_text(record->metadata);
    _auto_free_ char *mounts = record->mounts ? json_to_text(record->mounts) : xstrdup("[]");
    _auto_free_ char *ingress = json_to_text(record->ingress);

    return store_run(
        store,
        "INSERT INTO sandboxes (" COLUMNS ", node)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 0, 0, $9, $10, $11, $12, $13,"
        " $14, $15, $16, $17, 0, 0, '', $18, $19, $20, $21)",
        STORE_ARGS(STORE_TEXT(record->id), STORE_TEXT(record->team_id),
                   STORE_TEXT(record->spec.template_name), STORE_INT(size->cpu),
                   STORE_INT(size->memory_mb), STORE_INT(size->disk_mb),
                   STORE_INT(record->started_unix_ms), STORE_INT(record->end_unix_ms),
                   STORE_TEXT(metadata), STORE_TEXT(ingress), STORE_TEXT(record->idempotency.key),
                   STORE_TEXT(record->idempotency.digest), STORE_TEXT(mounts),
                   STORE_INT(policy->on_timeout), STORE_INT(policy->auto_resume),
                   STORE_INT(policy->timeout_s), STORE_INT(policy->retention_s),
                   STORE_TEXT(record->origin.template_id), STORE_TEXT(record->origin.alias),
                   STORE_INT(record->spec.isolation), STORE_TEXT(node_self())),
        err);
}

int record_set_ready(struct store *store, const char *id, struct error *err)
{
    return store_run(store, "UPDATE sandboxes SET ready = 1 WHERE id = $1",
                     STORE_ARGS(STORE_TEXT(id)), err);
}

int record_set_deadline(struct store *store, const char *id, int64_t unix_ms, struct error *err)
{
    return store_run(store, "UPDATE sandboxes SET end_ms = $2 WHERE id = $1 AND cause = 0",
                     STORE_ARGS(STORE_TEXT(id), STORE_INT(unix_ms)), err);
}

int record_set_end(struct store *store, const char *id, enum end_cause cause, int64_t unix_ms,
                   struct error *err)
{
    return store_run(
        store,
        "UPDATE sandboxes SET cause = $2, end_ms = $3, setup = NULL"
        " WHERE id = $1 AND cause = 0 AND node = $4",
        STORE_ARGS(STORE_TEXT(id), STORE_INT(cause), STORE_INT(unix_ms), STORE_TEXT(node_self())),
        err);
}

int record_delete(struct store *store, const char *id, struct error *err)
{
    return store_run(store, "DELETE FROM sandboxes WHERE id = $1", STORE_ARGS(STORE_TEXT(id)), err);
}

static int query_record(struct store *store, const char *sql, const struct store_value *args,
                        struct record *ret_record, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store, sql, args, &rows, err);
    if (r <= 0)
        return r;

    const struct store_value *row = store_row(&rows, 0);
    struct record record = {
        .spec.size = {(uint32_t)row[3].number, (uint32_t)row[4].number, (uint32_t)row[5].number},
        .spec.isolation = (uint32_t)row[24].number,
        .started_unix_ms = row[6].number,
        .end_unix_ms = row[7].number,
        .cause = (enum end_cause)row[8].number,
        .ready = row[9].number != 0,
        .policy = {(enum on_timeout)row[15].number, row[16].number != 0, row[17].number,
                   row[18].number},
        .depth = (enum depth)row[19].number,
        .expires_unix_ms = row[20].number,
    };
    slice_copy(row[0].bytes, record.id, sizeof record.id);
    slice_copy(row[1].bytes, record.team_id, sizeof record.team_id);
    slice_copy(row[2].bytes, record.spec.template_name, sizeof record.spec.template_name);
    slice_copy(row[12].bytes, record.idempotency.key, sizeof record.idempotency.key);
    slice_copy(row[13].bytes, record.idempotency.digest, sizeof record.idempotency.digest);
    slice_copy(row[21].bytes, record.pause_note, sizeof record.pause_note);
    slice_copy(row[22].bytes, record.origin.template_id, sizeof record.origin.template_id);
    slice_copy(row[23].bytes, record.origin.alias, sizeof record.origin.alias);
    slice_copy(row[rows.columns - 1].bytes, record.saved_id, sizeof record.saved_id);
    if (json_parse_object(row[10].bytes, &record.metadata, err) < 0 ||
        json_parse_object(row[11].bytes, &record.ingress, err) < 0 ||
        json_parse(row[14].bytes, &record.mounts, err) < 0) {
        record_free(&record);
        return fail(err, -EIO, "the record of sandbox %s is damaged", record.id);
    }
    *ret_record = record;
    return 1;
}

int record_load(struct store *store, const char *id, struct record *ret_record, struct error *err)
{
    return query_record(store, "SELECT " COLUMNS ", saved_id FROM sandboxes WHERE id = $1",
                        STORE_ARGS(STORE_TEXT(id)), ret_record, err);
}

int record_next_running(struct store *store, const char *after, struct record *ret_record,
                        struct error *err)
{
    return query_record(
        store,
        "SELECT " COLUMNS
        ", saved_id FROM sandboxes WHERE node = $2 AND id > $1 AND cause = 0 ORDER BY id LIMIT 1",
        STORE_ARGS(STORE_TEXT(after), STORE_TEXT(node_self())), ret_record, err);
}

static bool has_pairs(const json_t *metadata, json_t *pairs)
{
    for (void *it = json_object_iter(pairs); it; it = json_object_iter_next(pairs, it))
        if (!json_equal(json_object_iter_value(it),
                        json_object_get(metadata, json_object_iter_key(it))))
            return false;
    return true;
}

/* A row per query: a long listing then never keeps a create waiting for the store. */
int record_next(struct store *store, const struct record_filter *filter,
                struct record_position *position, struct record *ret_record, struct error *err)
{
    const char *sql = filter->oldest_first ? SELECT_MATCHING " AND (started_ms, id) > ($6, $7)"
                                                             " ORDER BY started_ms, id LIMIT 1"
                                           : SELECT_MATCHING
                          " AND (started_ms, id) < ($6, $7)"
                          " ORDER BY started_ms DESC, id DESC LIMIT 1";

    if (!*position->id)
        position->started_unix_ms = filter->oldest_first ? INT64_MIN : INT64_MAX;

    for (;;) {
        struct record record = {0};

        int r = query_record(store, sql,
                             STORE_ARGS(STORE_TEXT(filter->team_id), STORE_INT(filter->running),
                                        STORE_INT(filter->ended), STORE_TEXT(filter->template_name),
                                        STORE_INT(filter->started_from_unix_ms),
                                        STORE_INT(position->started_unix_ms),
                                        STORE_TEXT(position->id), STORE_INT(filter->paused)),
                             &record, err);
        if (r <= 0)
            return r;

        position->started_unix_ms = record.started_unix_ms;
        slice_copy(slice_of(record.id), position->id, sizeof position->id);
        if (has_pairs(record.metadata, filter->metadata)) {
            *ret_record = record;
            return 1;
        }
        record_free(&record);
    }
}

int record_find_expired(struct store *store, int64_t unix_ms, int64_t keep,
                        struct store_rows *ret_ids, struct error *err)
{
    _auto_rows_ struct store_rows surplus = {0};

    int r = store_query(
        store,
        "SELECT end_ms FROM sandboxes WHERE cause <> 0 ORDER BY end_ms DESC LIMIT 1 OFFSET $1",
        STORE_ARGS(STORE_INT(keep)), &surplus, err);
    if (r < 0)
        return r;
    if (r > 0 && store_row(&surplus, 0)->number > unix_ms)
        unix_ms = store_row(&surplus, 0)->number;

    return store_query(
        store,
        "SELECT id FROM sandboxes WHERE cause <> 0 AND end_ms <= $1 AND (node = $2"
        " OR node IN (SELECT id FROM nodes WHERE state = $3)) LIMIT 1000",
        STORE_ARGS(STORE_INT(unix_ms), STORE_TEXT(node_self()), STORE_INT(NODE_DEAD)), ret_ids,
        err);
}
