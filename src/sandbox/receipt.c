#include "sandbox/receipt.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "ledger/lease.h"
#include "sandbox/network.h"
#include "sandbox/pause/state.h"
#include "supervisor_client/client.h"
#include "vault/secret.h"

#define TEARDOWN_WAIT_MS 15000
#define POLL_MS 10

static int note_secret(struct store *store, const char *id, struct slice reference,
                       struct error *err)
{
    _auto_free_ char *text = slice_dup(reference);

    return store_run(store,
                     "INSERT INTO sandbox_secrets (sandbox_id, name)"
                     " SELECT $1, name FROM secrets WHERE reference = lower($2)"
                     " AND team_id = (SELECT team_id FROM sandboxes WHERE id = $1)"
                     " ON CONFLICT DO NOTHING",
                     STORE_ARGS(STORE_TEXT(id), STORE_TEXT(text)), err);
}

static int note_references(struct store *store, const char *id, const char *text, struct error *err)
{
    while ((text = strstr(text, SECRET_REFERENCE_PREFIX))) {
        text += strlen(SECRET_REFERENCE_PREFIX);
        struct slice reference = {text, strcspn(text, "}")};

        if (note_secret(store, id, reference, err) < 0)
            return err->code;
        text += reference.len;
    }
    return 0;
}

static int note_rules(struct store *store, const char *id, const json_t *rules, struct error *err)
{
    for (size_t i = 0; i < json_array_size(rules); i++) {
        json_t *headers = json_field(json_field(json_array_get(rules, i), "transform"), "headers");
        const char *name;
        json_t *value;

        json_object_foreach (headers, name, value)
            if (json_is_string(value) &&
                note_references(store, id, json_string_value(value), err) < 0)
                return err->code;
    }
    return 0;
}

int receipt_note_secrets(struct store *store, const char *id, const char *injected,
                         const json_t *network, struct error *err)
{
    json_t *by_host = json_field(network, "rules"), *rules;
    const char *host;

    for (struct slice list = slice_of(injected), item, variable;
         slice_take_field(&list, ',', &item);) {
        slice_take_until(&item, '=', &variable);
        if (note_secret(store, id, slice_trim(item), err) < 0)
            return err->code;
    }
    json_object_foreach (by_host, host, rules)
        if (note_rules(store, id, rules, err) < 0)
            return err->code;
    return 0;
}

int receipt_inherit_secrets(struct store *store, const char *id, const char *parent_id,
                            struct error *err)
{
    return store_run(store,
                     "INSERT INTO sandbox_secrets (sandbox_id, name)"
                     " SELECT $1, name FROM sandbox_secrets WHERE sandbox_id = $2"
                     " ON CONFLICT DO NOTHING",
                     STORE_ARGS(STORE_TEXT(id), STORE_TEXT(parent_id)), err);
}

/* The number is the version of the list's format, which is protocol.h's. */
static char *purpose_of(const struct record *record)
{
    return xasprintf("changes-1/%s", record->id);
}

/* Leaves `sealed` empty if the supervisor has no list. */
static int seal_changes(struct sandboxes *all, const struct record *record, struct buffer *sealed,
                        struct error *err)
{
    _auto_buffer_ struct buffer list = BUFFER(CHANGES_MAX_BYTES);
    _auto_free_ char *purpose = purpose_of(record);
    _auto_close_ int fd = -1;

    int r = supervisor_changes(all->instance, record->id, &fd, err);
    if (r < 0)
        return r == -ENODATA || r == -ESRCH ? 0 : r;

    ssize_t size = pread(fd, buffer_reserve(&list, list.max), list.max, 0);
    if (size < 0)
        return fail_errno(err, "read the list of changed files");
    buffer_commit(&list, (size_t)size);
    return vault_seal(all->vault, record->team_id, purpose, buffer_slice(&list), sealed, err);
}

int receipt_store(struct sandboxes *all, const struct sandbox_status *status, struct error *err)
{
    _auto_buffer_ struct buffer sealed = BUFFER(CHANGES_MAX_BYTES + VAULT_OVERHEAD);
    _auto_record_ struct record record = {0};
    struct sandbox_usage usage = status->usage;

    /* A keeper has no record. */
    int r = record_load(all->store, status->id, &record, err);
    if (r <= 0)
        return r;
    if (seal_changes(all, &record, &sealed, err) < 0 ||
        pause_add_past_usage(all->store, record.id, &usage, err) < 0)
        return err->code;

    struct store_value changes = sealed.len ? STORE_BLOB(sealed.data, sealed.len) : STORE_NULL;
    return store_run(all->store,
                     "INSERT INTO sandbox_receipts"
                     " (sandbox_id, cpu_ns, memory_peak_bytes, oom_kills, changes)"
                     " VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
                     STORE_ARGS(STORE_TEXT(record.id), STORE_INT(usage.cpu_ns),
                                STORE_INT(usage.memory_peak_bytes), STORE_INT(usage.oom_kills),
                                changes),
                     err);
}

static json_t *render_usage(const struct sandbox_usage *usage)
{
    return json_pack("{sI sI sI}", "cpuMs", (json_int_t)(usage->cpu_ns / 1000000),
                     "memoryPeakBytes", (json_int_t)usage->memory_peak_bytes, "oomKills",
                     (json_int_t)usage->oom_kills);
}

static json_t *render_changes(struct slice list)
{
    json_t *created = json_array(), *changed = json_array(), *deleted = json_array();
    struct slice entry, letter;
    bool truncated = false;

    while (slice_take_until(&list, '\0', &entry) && slice_take(&entry, 1, &letter)) {
        json_t *paths = *letter.ptr == CHANGE_CREATED    ? created
                        : *letter.ptr == CHANGE_MODIFIED ? changed
                        : *letter.ptr == CHANGE_DELETED  ? deleted
                                                         : NULL;
        if (paths)
            json_array_append_new(paths, json_from_bytes(entry));
        else
            truncated = true;
    }
    return json_pack("{so so so sb}", "created", created, "changed", changed, "deleted", deleted,
                     "truncated", truncated);
}

/* Returns 0 if no row will ever come, as after a restart of the host. */
static int await_row(struct sandboxes *all, const char *id, struct store_rows *ret_rows,
                     struct error *err)
{
    for (int64_t deadline = deadline_in(TEARDOWN_WAIT_MS);; clock_sleep_ms(POLL_MS)) {
        struct sandbox_status status;

        /* In this order, because the row is stored before the supervisor forgets. */
        bool forgotten = supervisor_status(all->instance, id, &status, err) == -ESRCH;
        int r = store_query(all->store,
                            "SELECT cpu_ns, memory_peak_bytes, oom_kills, changes"
                            " FROM sandbox_receipts WHERE sandbox_id = $1",
                            STORE_ARGS(STORE_TEXT(id)), ret_rows, err);
        if (r != 0 || forgotten)
            return r;
        if (clock_now_ms() > deadline)
            return fail(err, -EAGAIN, "sandbox %s is still being erased; try again", id);
    }
}

static int describe_ended(struct sandboxes *all, const struct record *record, json_t *receipt,
                          struct error *err)
{
    _auto_buffer_ struct buffer list = BUFFER(CHANGES_MAX_BYTES);
    _auto_free_ char *purpose = purpose_of(record);
    _auto_rows_ struct store_rows rows = {0};

    int r = await_row(all, record->id, &rows, err);
    if (r <= 0)
        return r;

    const struct store_value *row = store_row(&rows, 0);
    const struct sandbox_usage usage = {
        .cpu_ns = (uint64_t)row[0].number,
        .memory_peak_bytes = (uint64_t)row[1].number,
        .oom_kills = (uint64_t)row[2].number,
    };
    json_object_set_new(receipt, "usage", render_usage(&usage));
    if (row[3].type == STORE_TYPE_NULL)
        return 0;

    /* After `areia vault reset` the names are gone for good, and the rest is still true. */
    r = vault_unseal(all->vault, record->team_id, purpose, row[3].bytes, &list, err);
    if (r >= 0)
        json_object_set_new(receipt, "files", render_changes(buffer_slice(&list)));
    return r == -EBADMSG ? 0 : r;
}

static int describe_running(struct sandboxes *all, const struct record *record, json_t *receipt,
                            struct error *err)
{
    struct sandbox_status status = {0};

    int r = depth_is_on_disk(record->depth)
                ? 0
                : supervisor_status(all->instance, record->id, &status, err);
    if (r >= 0)
        r = pause_add_past_usage(all->store, record->id, &status.usage, err);
    if (r >= 0)
        json_object_set_new(receipt, "usage", render_usage(&status.usage));
    return r == -ESRCH ? 0 : r;
}

static int describe_cost(struct sandboxes *all, const struct record *record, json_t *receipt,
                         struct error *err)
{
    int64_t cost = 0;

    int r = lease_total(all->ledger, record->team_id, record->id, &cost, err);
    json_object_set_new(receipt, "cost", r > 0 ? amount_to_json(cost) : json_null());
    return r;
}

int receipt_describe(struct sandboxes *all, const struct record *record, json_t *receipt,
                     struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};
    _auto_json_ json_t *network = NULL;

    json_object_set_new(receipt, "usage", json_null());
    json_object_set_new(receipt, "files", json_null());
    json_object_set_new(receipt, "reportedByGuest",
                        json_boolean(record->spec.isolation == ISOLATION_MICROVM));
    int r = record->cause == END_NONE ? describe_running(all, record, receipt, err)
                                      : describe_ended(all, record, receipt, err);
    if (r < 0 || describe_cost(all, record, receipt, err) < 0 ||
        network_record(all->network, record->id, &network, err) < 0 ||
        store_query(all->store,
                    "SELECT name FROM sandbox_secrets WHERE sandbox_id = $1 ORDER BY name",
                    STORE_ARGS(STORE_TEXT(record->id)), &rows, err) < 0)
        return err->code;

    json_t *secrets = json_array();
    for (size_t i = 0; i < rows.count; i++)
        json_array_append_new(secrets, json_from_bytes(store_row(&rows, i)->bytes));
    json_object_set(receipt, "network", network ? network : json_null());
    json_object_set_new(receipt, "secrets", secrets);
    return 0;
}
