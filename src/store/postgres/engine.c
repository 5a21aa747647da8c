/* A pool of connections. A transaction keeps one to its thread, and takes an advisory lock that
 * lone changes share: so it excludes all other writers, as on SQLite, and no reader. */
#include "store/engine.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/thread.h"
#include "store/postgres.h"
#include "store/postgres/connection.h"
#include "store/postgres/scrub.h"

#define TURN "418464229729" /* "areia" */
/* The server gives up first, which keeps the connection. */
#define SLACK_MS 1000
#define SCRIPT_PATIENCE_MS ((int64_t)60 * 60 * 1000)
#define SCRUB_EVERY_MS 60000

const struct postgres_settings postgres_defaults = {.connections = 8, .patience_ms = 15000};

struct slot {
    struct pg_connection connection;
    unsigned depth; /* of transactions */
    bool is_taken;  /* this and `taker` are under the pool's lock */
    pthread_t taker;
};

struct waiter {
    pthread_t thread;
    pthread_cond_t served;
    struct slot *given;
    TAILQ_ENTRY(waiter) link;
};

struct pool {
    struct store store;
    struct postgres_settings settings;
    char *url;
    int64_t scrub_at; /* only the one thread that maintains it looks */
    pthread_mutex_t lock;
    TAILQ_HEAD(, waiter) waiters;
    struct slot slots[];
};

static int64_t answer_deadline(const struct pool *pool)
{
    return deadline_in(pool->settings.patience_ms + SLACK_MS);
}

/* This thread's, if it is in a transaction. */
static struct slot *own_slot(struct pool *pool)
{
    WITH_LOCK(&pool->lock);

    for (struct slot *slot = pool->slots; slot < pool->slots + pool->settings.connections; slot++)
        if (slot->is_taken && pthread_equal(slot->taker, pthread_self()))
            return slot;
    return NULL;
}

static struct slot *await_slot(struct pool *pool, int64_t deadline)
{
    struct waiter waiter = {pthread_self(), PTHREAD_COND_INITIALIZER};
    WITH_LOCK(&pool->lock);

    for (struct slot *slot = pool->slots; slot < pool->slots + pool->settings.connections; slot++) {
        if (!slot->is_taken) {
            slot->is_taken = true;
            slot->taker = waiter.thread;
            return slot;
        }
    }

    TAILQ_INSERT_TAIL(&pool->waiters, &waiter, link);
    while (!waiter.given && condition_wait(&waiter.served, &pool->lock, deadline))
        continue;
    if (!waiter.given)
        TAILQ_REMOVE(&pool->waiters, &waiter, link);
    return waiter.given;
}

static void give_back(struct pool *pool, struct slot *slot)
{
    if (slot->depth > 0)
        return;
    if (PQtransactionStatus(slot->connection.link) != PQTRANS_IDLE)
        pg_close(&slot->connection);

    WITH_LOCK(&pool->lock);
    struct waiter *next = TAILQ_FIRST(&pool->waiters);

    /* Handed over, or a busy thread would take it back before the others woke up. */
    slot->is_taken = next != NULL;
    if (next) {
        TAILQ_REMOVE(&pool->waiters, next, link);
        slot->taker = next->thread;
        next->given = slot;
        pthread_cond_signal(&next->served);
    }
}

static struct slot *take(struct pool *pool, struct error *err)
{
    int64_t patience_ms = pool->settings.patience_ms, deadline = deadline_in(patience_ms);
    struct slot *slot = own_slot(pool);

    if (slot)
        return slot;
    slot = await_slot(pool, deadline);
    if (!slot) {
        fail(err, -EAGAIN, "database: all connections are busy");
    } else if (pg_connect(&slot->connection, pool->url, patience_ms, deadline, err) < 0) {
        give_back(pool, slot);
        return NULL;
    }
    return slot;
}

static void undo(struct pool *pool, struct slot *slot, const char *script)
{
    struct error ignored;

    if (pg_run_script(&slot->connection, script, answer_deadline(pool), &ignored) < 0)
        pg_close(&slot->connection);
}

static int query(struct store *store, const char *sql, const struct store_value *args,
                 struct store_rows *ret_rows, struct error *err)
{
    struct pool *pool = (struct pool *)store;
    bool only_reads = slice_starts_with(slice_of(sql), "SELECT");

    for (bool may_repeat = only_reads;; may_repeat = false) {
        struct pg_statement statement = {.sql = sql, .args = args};
        int64_t deadline = answer_deadline(pool);
        struct slot *slot = take(pool, err);
        if (!slot)
            return err->code;

        /* A key that is taken would otherwise spoil the whole transaction. */
        bool is_alone = slot->depth == 0;
        if (!only_reads && !is_alone) {
            statement.before = "SAVEPOINT change";
            statement.after = "RELEASE change";
        } else if (!only_reads && !pool->settings.ignores_turns) {
            statement.before = "SELECT pg_advisory_xact_lock_shared(" TURN ")";
        }

        int r = pg_run(&slot->connection, &statement, answer_deadline(pool), ret_rows, err);
        if (r < 0 && statement.after)
            undo(pool, slot, "ROLLBACK TO change; RELEASE change");
        give_back(pool, slot);
        if (r != -EAGAIN || !is_alone || !may_repeat || clock_now_ms() >= deadline)
            return r;
    }
}

/* A migration may index a large table. */
static int run_script(struct store *store, const char *script, struct error *err)
{
    struct pool *pool = (struct pool *)store;
    struct slot *slot = take(pool, err);
    if (!slot)
        return err->code;

    _auto_free_ char *unhurried = xasprintf("SET LOCAL statement_timeout = 0; %s", script);
    int r = pg_run_script(&slot->connection, unhurried, deadline_in(SCRIPT_PATIENCE_MS), err);
    give_back(pool, slot);
    return r;
}

static int begin(struct store *store, bool synced, struct error *err)
{
    struct pool *pool = (struct pool *)store;
    struct slot *slot = take(pool, err);

    (void)synced;
    if (!slot)
        return err->code;

    int r = pg_run_script(&slot->connection,
                          slot->depth ? "SAVEPOINT nested"
                                      : "BEGIN; SELECT pg_advisory_xact_lock(" TURN ")",
                          answer_deadline(pool), err);
    slot->depth += r >= 0;
    give_back(pool, slot);
    return r;
}

static int end(struct store *store, int result, struct error *err)
{
    struct pool *pool = (struct pool *)store;
    struct slot *slot = own_slot(pool);
    bool is_nested = --slot->depth > 0;

    /* COMMIT would roll back, and call that a success. */
    if (result >= 0 && PQtransactionStatus(slot->connection.link) == PQTRANS_INERROR)
        result = fail(err, -EIO, "database: a query of the transaction failed");
    if (result < 0)
        undo(pool, slot, is_nested ? "ROLLBACK TO nested; RELEASE nested" : "ROLLBACK");
    else if (pg_run_script(&slot->connection, is_nested ? "RELEASE nested" : "COMMIT",
                           answer_deadline(pool), err) < 0)
        result = err->code;
    give_back(pool, slot);
    return result;
}

static int run_alone(struct store *store, const char *statement, struct error *err)
{
    struct pool *pool = (struct pool *)store;
    struct slot *slot = take(pool, err);
    if (!slot)
        return err->code;

    int r = pg_run_script(&slot->connection, statement, answer_deadline(pool), err);
    give_back(pool, slot);
    return r;
}

static int maintain(struct store *store, struct error *err)
{
    struct pool *pool = (struct pool *)store;

    if (clock_now_ms() < pool->scrub_at)
        return 0;
    pool->scrub_at = deadline_in(SCRUB_EVERY_MS);
    return scrub_changed_tables(store, run_alone, err);
}

static void close_pool(struct store *store)
{
    struct pool *pool = (struct pool *)store;

    for (size_t i = 0; i < pool->settings.connections; i++)
        pg_close(&pool->slots[i].connection);
    explicit_bzero(pool->url, strlen(pool->url));
    free(pool->url);
}

/* libpq's own complaint may quote the password. */
static int check_url(const char *url, struct error *err)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool is_valid = options && (slice_starts_with(slice_of(url), "postgres://") ||
                                slice_starts_with(slice_of(url), "postgresql://"));

    PQconninfoFree(options);
    return is_valid ? 0
                    : fail(err, -EINVAL,
                           "--database wants a URL such as postgres://USER:PASSWORD@HOST/NAME, "
                           "with any special characters percent-encoded");
}

/* Listings and pages rely on the order of bytes. */
static int check_database(struct store *store, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store,
                        "SELECT 1 WHERE 'B' < 'a' AND '-b' < 'a'"
                        " AND current_setting('server_encoding') = 'UTF8'",
                        NULL, &rows, err);
    return r != 0 ? r
                  : fail(err, -EINVAL,
                         "the database must be made with CREATE DATABASE … TEMPLATE template0 "
                         "ENCODING 'UTF8' LOCALE 'C'");
}

int postgres_open(const char *url, const struct postgres_settings *settings,
                  struct store **ret_store, struct error *err)
{
    static const struct store_engine engine = {
        .query = query,
        .run_script = run_script,
        .begin = begin,
        .end = end,
        .maintain = maintain,
        .close = close_pool,
    };
    struct pool *pool = xcalloc(1, sizeof *pool + settings->connections * sizeof *pool->slots);
    _auto_store_ struct store *store = &pool->store;

    *pool = (struct pool){
        .store = {&engine, .is_shared = true},
        .settings = *settings,
        .url = xstrdup(url),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .waiters = TAILQ_HEAD_INITIALIZER(pool->waiters),
    };
    if (check_url(url, err) < 0 || check_database(store, err) < 0)
        return err->code;
    *ret_store = take_ptr(&store);
    return 0;
}
