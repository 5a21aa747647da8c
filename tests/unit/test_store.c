#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/thread.h"
#include "store/migrations.h"
#include "store/setting.h"

#include <cmocka.h>

#include "scratch_store.h"

struct fixture {
    char folder[32];
    struct store *store;
};

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof *f);
    struct error err;

    *f = (struct fixture){.folder = "/tmp/areia-store-XXXXXX"};
    return mkdtemp(f->folder) ? scratch_store_open(f->folder, &f->store, &err) : -1;
}

static int tear_down(void **state)
{
    _auto_free_ struct fixture *f = *state;

    store_close(&f->store);
    _auto_closedir_ DIR *folder = opendir(f->folder);
    for (const char *name; (name = directory_next(folder));)
        unlinkat(dirfd(folder), name, 0);
    return rmdir(f->folder);
}

static bool is_on_disk(const struct fixture *f, const char *text)
{
    _auto_closedir_ DIR *folder = opendir(f->folder);
    _auto_buffer_ struct buffer all = BUFFER(64 * MIB);
    struct error err;

    for (const char *name; (name = directory_next(folder));)
        assert_int_equal(file_read(dirfd(folder), name, &all, &err), 0);
    return memmem(all.data, all.len, text, strlen(text));
}

static void values_keep_their_numbers_types_and_bytes(void **state)
{
    const struct fixture *f = *state;
    _auto_rows_ struct store_rows rows = {0};
    struct error err;

    assert_int_equal(store_query(f->store, "SELECT $4, $3, $2, $1",
                                 STORE_ARGS(STORE_INT(INT64_MIN), STORE_BLOB("a\0b", 3),
                                            STORE_TEXT(""), STORE_NULL),
                                 &rows, &err),
                     1);
    const struct store_value *row = store_row(&rows, 0);
    assert_int_equal(row[0].type, STORE_TYPE_NULL);
    assert_int_equal(row[1].type, STORE_TYPE_TEXT);
    assert_true(slice_equal(row[2].bytes, SLICE("a\0b")));
    assert_true(row[3].number == INT64_MIN);
    assert_int_equal(store_run(f->store, "SELECT $2", STORE_ARGS(STORE_NULL), &err), -EIO);
}

static void a_failed_transaction_leaves_nothing(void **state)
{
    const struct fixture *f = *state;
    struct error err;
    char value[8];

    assert_int_equal(store_begin(f->store, &err), 0);
    assert_int_equal(setting_write(f->store, "a", "1", &err), 1);
    int r = store_run(f->store, "INSERT INTO settings VALUES ('a', '2')", NULL, &err);
    assert_int_equal(store_end(f->store, r, &err), -EEXIST);
    assert_int_equal(setting_read(f->store, "a", value, sizeof value, &err), 0);
}

static void a_taken_key_does_not_spoil_a_transaction(void **state)
{
    const struct fixture *f = *state;
    _auto_rows_ struct store_rows rows = {0};
    struct error err;

    assert_int_equal(store_begin(f->store, &err), 0);
    assert_int_equal(setting_write(f->store, "a", "1", &err), 1);
    assert_int_equal(store_run(f->store, "INSERT INTO settings VALUES ('a', '2')", NULL, &err),
                     -EEXIST);
    assert_int_equal(store_end(f->store, setting_write(f->store, "b", "\xff", &err), &err), 1);

    assert_int_equal(
        store_query(f->store, "SELECT sum($3) FROM settings WHERE name IN ('a', 'b')",
                    STORE_ARGS(STORE_NULL, STORE_TEXT("skipped"), STORE_INT(-50000000)), &rows,
                    &err),
        1);
    assert_true(store_row(&rows, 0)->number == -100000000);
}

static void purging_erases_what_was_replaced(void **state)
{
    const struct fixture *f = *state;
    struct error err;

    if (store_is_shared(f->store))
        skip(); /* PostgreSQL cannot */

    setting_write(f->store, "a", "the canary, longer than what follows", &err);
    setting_write(f->store, "a", "", &err);
    assert_true(is_on_disk(f, "the canary"));
    assert_int_equal(store_purge(f->store, &err), 0);
    assert_false(is_on_disk(f, "the canary"));
}

/* The reader's open transaction keeps the old value in the log. */
static void replace_the_canary_under_a_reader(const struct fixture *f, struct store **ret_reader)
{
    char value[64];
    struct error err;

    assert_int_equal(store_open(f->folder, ret_reader, &err), 0);
    setting_write(f->store, "a", "the canary, longer than what follows", &err);
    assert_int_equal(store_run_script(*ret_reader, "BEGIN", &err), 0);
    assert_int_equal(setting_read(*ret_reader, "a", value, sizeof value, &err), 1);
    setting_write(f->store, "a", "", &err);
}

static void a_purge_that_a_reader_prevented_is_made_up_for(void **state)
{
    const struct fixture *f = *state;
    _auto_store_ struct store *reader = NULL;
    struct error err;

    if (store_is_shared(f->store))
        skip(); /* PostgreSQL cannot purge */

    replace_the_canary_under_a_reader(f, &reader);
    assert_int_equal(store_purge(f->store, &err), -EBUSY);

    assert_int_equal(store_run_script(reader, "COMMIT", &err), 0);
    assert_int_equal(store_maintain(f->store, &err), 0);
    assert_false(is_on_disk(f, "the canary"));
}

static void *purge_once(void *store)
{
    struct error err;

    return store_purge(store, &err) < 0 ? NULL : store;
}

/* As a command's does beside a running server. A reader keeps the first one busy for a while. */
static void a_purge_waits_for_that_of_another_process(void **state)
{
    const struct fixture *f = *state;
    _auto_store_ struct store *other = NULL, *reader = NULL;
    void *succeeded[2];
    pthread_t threads[2];
    struct error err;

    if (store_is_shared(f->store))
        skip(); /* PostgreSQL cannot purge */

    assert_int_equal(store_open(f->folder, &other, &err), 0);
    replace_the_canary_under_a_reader(f, &reader);

    assert_int_equal(thread_start(purge_once, f->store, &threads[0]), 0);
    assert_int_equal(thread_start(purge_once, other, &threads[1]), 0);
    clock_sleep_ms(200);
    assert_int_equal(store_run_script(reader, "COMMIT", &err), 0);
    pthread_join(threads[0], &succeeded[0]);
    pthread_join(threads[1], &succeeded[1]);
    assert_true(succeeded[0] && succeeded[1]);
    assert_false(is_on_disk(f, "the canary"));
}

static void a_newer_database_is_refused(void **state)
{
    const struct fixture *f = *state;
    _auto_store_ struct store *again = NULL;
    struct error err;

    assert_int_equal(store_open(f->folder, &again, &err), 0);
    store_close(&again);
    store_run(f->store, "INSERT INTO migrations VALUES (9999)", NULL, &err);
    assert_int_equal(store_open(f->folder, &again, &err), -ENOTSUP);
    assert_non_null(strstr(err.message, "newer release"));
}

#define WRITERS 12 /* more than a pool has connections */
#define WRITES 170

static int add_alone(struct store *store, struct error *err)
{
    return store_run(store,
                     "UPDATE settings SET value = CAST(value AS BIGINT) + 1 WHERE name = 'count'",
                     NULL, err);
}

/* This loses others' writes unless a transaction excludes them. */
static int add_in_steps(struct store *store, struct error *err)
{
    char value[24];

    if (store_begin_unsynced(store, err) < 0)
        return err->code;
    if (setting_read(store, "count", value, sizeof value, err) < 0)
        return store_end(store, err->code, err);

    _auto_free_ char *next = xasprintf("%ld", strtol(value, NULL, 10) + 1);
    return store_end(store, setting_write(store, "count", next, err), err);
}

static void *write_many(void *store)
{
    struct error err;

    for (int i = 0; i < WRITES; i++)
        if ((i % 8 ? add_alone(store, &err) : add_in_steps(store, &err)) != 1 ||
            store_maintain(store, &err) < 0)
            return NULL;
    return store;
}

static void threads_lose_no_write_across_checkpoints(void **state)
{
    const struct fixture *f = *state;
    pthread_t threads[WRITERS];
    struct error err;
    char value[64];

    setting_write(f->store, "count", "0", &err);
    for (size_t i = 0; i < WRITERS; i++)
        assert_int_equal(thread_start(write_many, f->store, &threads[i]), 0);
    for (size_t i = 0; i < WRITERS; i++) {
        void *succeeded = NULL;

        pthread_join(threads[i], &succeeded);
        assert_non_null(succeeded);
    }
    setting_read(f->store, "count", value, sizeof value, &err);
    assert_int_equal(strtol(value, NULL, 10), WRITERS * WRITES);
    assert_int_equal(setting_read(f->store, "checkpointed", value, sizeof value, &err),
                     !store_is_shared(f->store));
}

#define STORE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(values_keep_their_numbers_types_and_bytes),
        STORE_TEST(a_failed_transaction_leaves_nothing),
        STORE_TEST(a_taken_key_does_not_spoil_a_transaction),
        STORE_TEST(purging_erases_what_was_replaced),
        STORE_TEST(a_purge_that_a_reader_prevented_is_made_up_for),
        STORE_TEST(a_purge_waits_for_that_of_another_process),
        STORE_TEST(a_newer_database_is_refused),
        STORE_TEST(threads_lose_no_write_across_checkpoints),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
