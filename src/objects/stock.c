#include "objects/stock.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/random.h"
#include "vault/server_key.h"
#include "vault/vault.h"

#define KEY_PURPOSE "shelf-key-1/%s"
#define SELECT                                                                               \
    "SELECT id, sealed_key, serial, chunk_count, digest, epoch, detail, kind, voucher FROM " \
    "shelves"

#define HOUR_MS ((int64_t)60 * 60 * 1000)
#define SWEEP_AFTER_PERIODS 6
#define SWEEP_RETRY_PERIODS 24
/* An upload that was under way at the drop may go on for this long. */
#define DROPPED_LINGER_MS (2 * HOUR_MS)

void stock_wipe(struct stock *stock)
{
    sodium_memzero(stock, sizeof *stock);
}

static int read_row(struct objects *objects, const struct store_value *row, struct stock *stock,
                    struct error *err)
{
    _auto_free_ char *purpose = xasprintf(KEY_PURPOSE, row[0].bytes.ptr);
    _auto_wipe_buffer_ struct buffer key = BUFFER(KIB);

    *stock = (struct stock){
        .shelf.bucket = objects->bucket,
        .version = {(uint32_t)row[2].number, (uint32_t)row[3].number},
        .epoch = row[5].number,
    };
    slice_copy(row[0].bytes, stock->shelf.id, sizeof stock->shelf.id);
    slice_copy(row[6].bytes, stock->detail, sizeof stock->detail);
    slice_copy(row[8].bytes, stock->voucher, sizeof stock->voucher);
    if (row[4].bytes.len == CHUNK_DIGEST_SIZE)
        memcpy(stock->version.digest, row[4].bytes.ptr, CHUNK_DIGEST_SIZE);
    if (row[7].number == STOCK_DROPPED)
        return 0;

    if (vault_unseal_for_server(objects->vault, purpose, row[1].bytes, &key, err) < 0 ||
        key.len != SHELF_KEY_SIZE)
        return fail(err, -EUCLEAN, "the vault cannot open the key of its copy in the object store");
    memcpy(stock->shelf.key, key.data, SHELF_KEY_SIZE);
    return 0;
}

static int look_up(struct objects *objects, enum stock_kind kind, const char *subject,
                   struct stock *stock, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(objects->store, SELECT " WHERE kind = $1 AND subject = $2",
                        STORE_ARGS(STORE_INT(kind), STORE_TEXT(subject)), &rows, err);
    return r <= 0 ? r : read_row(objects, store_row(&rows, 0), stock, err) ?: 1;
}

int stock_find(struct objects *objects, enum stock_kind kind, const char *subject,
               struct stock *stock, struct error *err)
{
    int r = look_up(objects, kind, subject, stock, err);

    return r <= 0 ? r : stock->version.serial > 0;
}

static int add(struct store *store, enum stock_kind kind, const char *subject, struct error *err)
{
    _auto_buffer_ struct buffer sealed = BUFFER(KIB);
    char id[SHELF_ID_SIZE], key[SHELF_KEY_SIZE];

    random_text(id, sizeof id, RANDOM_ALPHANUMERIC);
    random_bytes(key, sizeof key);
    _auto_free_ char *purpose = xasprintf(KEY_PURPOSE, id);
    int r = server_key_seal(store, purpose, (struct slice){key, sizeof key}, &sealed, err);
    sodium_memzero(key, sizeof key);
    if (r < 0)
        return r;
    return store_run_durably(store,
                             "INSERT INTO shelves (id, kind, subject, sealed_key)"
                             " VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
                             STORE_ARGS(STORE_TEXT(id), STORE_INT(kind), STORE_TEXT(subject),
                                        STORE_BLOB(sealed.data, sealed.len)),
                             err);
}

int stock_open(struct objects *objects, enum stock_kind kind, const char *subject,
               struct stock *stock, struct error *err)
{
    int r = look_up(objects, kind, subject, stock, err);

    if (r == 0 && (r = add(objects->store, kind, subject, err)) >= 0)
        r = look_up(objects, kind, subject, stock, err);
    return r < 0 ? r : r == 0 ? fail(err, -ENOENT, "it has been deleted") : 0;
}

int stock_set_detail(struct objects *objects, struct stock *stock, const char *detail,
                     struct error *err)
{
    slice_copy(slice_of(detail), stock->detail, sizeof stock->detail);
    int r = store_run(
        objects->store, "UPDATE shelves SET detail = $3 WHERE id = $1 AND epoch = $2",
        STORE_ARGS(STORE_TEXT(stock->shelf.id), STORE_INT(stock->epoch), STORE_TEXT(detail)), err);
    return r < 0 ? r : 0;
}

/* A shelf that was dropped during an upload may have been swept too early. */
static void sweep_again_if_dropped(struct store *store, const char *id)
{
    (void)store_run(
        store, "UPDATE shelves SET sweep_ms = $2 WHERE id = $1 AND kind = $3",
        STORE_ARGS(STORE_TEXT(id), STORE_INT(clock_unix_ms()), STORE_INT(STOCK_DROPPED)),
        &(struct error){0});
}

int stock_store(struct objects *objects, struct stock *stock, int fd, const char *detail,
                struct error *err)
{
    struct version next;

    if (shelf_store(&stock->shelf, &stock->version, fd, &next, err) < 0) {
        sweep_again_if_dropped(objects->store, stock->shelf.id);
        return err->code;
    }

    int r = store_run_durably(
        objects->store,
        "UPDATE shelves SET serial = $3, chunk_count = $4, digest = $5, detail = $6,"
        " voucher = $9, stored_ms = $7, sweep_ms = CASE sweep_ms WHEN 0 THEN $8 ELSE sweep_ms END"
        " WHERE id = $1 AND epoch = $2 AND serial + 1 = $3",
        STORE_ARGS(STORE_TEXT(stock->shelf.id), STORE_INT(stock->epoch), STORE_INT(next.serial),
                   STORE_INT(next.chunk_count), STORE_BLOB(next.digest, sizeof next.digest),
                   STORE_TEXT(detail), STORE_INT(clock_unix_ms()),
                   STORE_INT(clock_unix_ms() + SWEEP_AFTER_PERIODS * objects->sync_ms),
                   STORE_TEXT(stock->voucher)),
        err);
    if (r == 0)
        sweep_again_if_dropped(objects->store, stock->shelf.id);
    if (r <= 0)
        return r < 0 ? r : fail(err, -ESTALE, "another node has taken it over, or it was deleted");
    stock->version = next;
    if (detail != stock->detail)
        slice_copy(slice_of(detail), stock->detail, sizeof stock->detail);
    return 0;
}

int stock_load(struct objects *objects, const struct stock *stock, int *ret_fd, struct error *err)
{
    _auto_free_ char *folder = xasprintf("%s/store", objects->instance->run);
    _auto_close_ int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    if (fd < 0)
        return fail_errno(err, "make a file in %s", folder);
    if (shelf_load(&stock->shelf, &stock->version, fd, err) < 0)
        return err->code;
    *ret_fd = take_fd(&fd);
    return 0;
}

int stock_fence(struct store *store, const char *workspace_id, struct error *err)
{
    return store_run(store, "UPDATE shelves SET epoch = epoch + 1 WHERE kind = $1 AND subject = $2",
                     STORE_ARGS(STORE_INT(STOCK_WORKSPACE), STORE_TEXT(workspace_id)), err);
}

/* The key goes at once. The row stays for as long as objects may be left, because a sweep touches
 * only the folders that this database made. */
static int drop_unnamed(struct store *store, struct error *err)
{
    return store_run(
        store,
        "UPDATE shelves SET kind = $1, subject = id, sealed_key = '', epoch = epoch + 1,"
        " detail = '', stored_ms = $5, sweep_ms = $5 WHERE"
        " (kind = $2 AND NOT EXISTS (SELECT 1 FROM workspaces w WHERE w.id = shelves.subject))"
        " OR (kind = $3 AND NOT EXISTS (SELECT 1 FROM saved_states v WHERE v.id = shelves.subject))"
        " OR (kind = $4 AND NOT EXISTS"
        "  (SELECT 1 FROM shared_layers l WHERE l.subject = shelves.subject))",
        STORE_ARGS(STORE_INT(STOCK_DROPPED), STORE_INT(STOCK_WORKSPACE), STORE_INT(STOCK_STATE),
                   STORE_INT(STOCK_LAYER), STORE_INT(clock_unix_ms())),
        err);
}

/* A store may yet carry out a write that it was given up on, so the sweeps go on, ever rarer. */
static int linger(struct objects *objects, struct store_value id, int64_t now, int64_t retry_ms,
                  struct error *err)
{
    return store_run(objects->store, "DELETE FROM shelves WHERE id = $1 AND stored_ms < $2",
                     STORE_ARGS(id, STORE_INT(now - DROPPED_LINGER_MS)), err)
               ?: store_run(objects->store,
                            "UPDATE shelves SET sweep_ms = $2 + $3 + ($2 - stored_ms)"
                            " WHERE id = $1 AND sweep_ms = $4",
                            STORE_ARGS(id, STORE_INT(now),
                                       STORE_INT(SWEEP_AFTER_PERIODS * objects->sync_ms),
                                       STORE_INT(retry_ms)),
                            err);
}

static int sweep(struct objects *objects, const struct store_value *row, struct error *err)
{
    _auto_stock_ struct stock stock = {0};
    bool is_dropped = row[7].number == STOCK_DROPPED;
    int64_t now = clock_unix_ms(), retry_ms = now + (SWEEP_RETRY_PERIODS * objects->sync_ms);

    /* Putting it off keeps other nodes away, and brings it back if this one fails. One that was
     * dropped since its row was read stays due. */
    int r =
        store_run(objects->store,
                  "UPDATE shelves SET sweep_ms = $2 WHERE id = $1 AND sweep_ms <= $3 AND kind = $4",
                  STORE_ARGS(row[0], STORE_INT(retry_ms), STORE_INT(now), row[7]), err);
    if (r <= 0)
        return r;
    if (read_row(objects, row, &stock, err) < 0 ||
        shelf_sweep(&stock.shelf, is_dropped ? NULL : &stock.version, err) < 0)
        return err->code;

    if (is_dropped)
        return linger(objects, row[0], now, retry_ms, err);
    return store_run(
        objects->store,
        "UPDATE shelves SET sweep_ms = CASE serial WHEN $2 THEN 0"
        " ELSE CAST($3 AS BIGINT) END WHERE id = $1 AND kind = $4",
        STORE_ARGS(row[0], row[2], STORE_INT(now + SWEEP_AFTER_PERIODS * objects->sync_ms), row[7]),
        err);
}

int stock_collect(struct objects *objects, struct error *err)
{
    _auto_rows_ struct store_rows due = {0};

    if (drop_unnamed(objects->store, err) < 0 ||
        store_query(objects->store,
                    SELECT " WHERE sweep_ms <> 0 AND sweep_ms <= $1 ORDER BY sweep_ms LIMIT 256",
                    STORE_ARGS(STORE_INT(clock_unix_ms())), &due, err) < 0)
        return err->code;

    for (size_t i = 0; i < due.count; i++) {
        int r = sweep(objects, store_row(&due, i), err);

        if (r == -EAGAIN) {
            (void)store_run(objects->store, "UPDATE shelves SET sweep_ms = $2 WHERE id = $1",
                            STORE_ARGS(*store_row(&due, i), STORE_INT(clock_unix_ms())),
                            &(struct error){0});
            return r;
        }
        if (r < 0)
            log_warning("sweep the shelf %s: %s", store_row(&due, i)->bytes.ptr, err->message);
    }
    return 0;
}
