/* 100 spenders in 4 gateways share one store. The gateways are killed at seeded points, wherever
 * their other threads happen to be. Each spender notes in shared memory what it tried and what it
 * was told, and the ledger must agree with those notes. LEDGER_SEED picks another run. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/thread.h"
#include "ledger_fixture.h"

#define GATEWAYS 4
#define SPENDERS_EACH 25
#define CALLS 3000
#define TASKS 8
#define CRASH_ONE_IN 400
#define TOP_UP_EVERY 300
#define TOP_UP 30000
#define KEY_CAP 40000
#define TASK_CAP 12000

struct call {
    int64_t reserved;
    int64_t progress_tried, progress_told;
    int64_t cost_tried, charged;
    bool is_settled, was_refused;
};

struct notes {
    _Atomic size_t next;
    struct call calls[CALLS];
};

struct gateway {
    const struct fixture *fixture;
    struct notes *notes;
    struct ledger ledger;
    pthread_barrier_t start;
};

static const char *const owners[GATEWAYS] = {"a", "b", "c", "d"};
static uint64_t seed = 20260131;

/* SplitMix64. A call's choices depend on the seed and on its number alone. */
static int64_t draw(uint64_t *state, int64_t below)
{
    uint64_t mixed = *state += 0x9e3779b97f4a7c15;

    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return (int64_t)((mixed ^ (mixed >> 31)) % (uint64_t)below);
}

static void maybe_crash(uint64_t *state)
{
    if (draw(state, CRASH_ONE_IN) == 0)
        kill(getpid(), SIGKILL);
}

/* cmocka's assertions work only in the test's own thread. */
static void give_up(const char *why)
{
    (void)fprintf(stderr, "%s\n", why);
    _exit(1);
}

static void check(int result, const struct error *err)
{
    if (result < 0)
        give_up(err->message);
}

static void stream_and_settle(const struct ledger *ledger, struct reservation *reservation,
                              struct call *call, uint64_t *state)
{
    struct reservation copy = *reservation;
    struct error err;
    int64_t again = 0;

    for (int64_t steps = draw(state, 3); steps > 0; steps--) {
        call->progress_tried += draw(state, call->reserved / 2 + 1);
        check(ledger_progress(ledger, reservation, &(struct ledger_usage){call->progress_tried},
                              &err),
              &err);
        call->progress_told = call->progress_tried;
        maybe_crash(state);
    }

    /* Some are cancelled, and some cost more than they reserved. */
    const struct ledger_usage usage = {call->progress_told + draw(state, call->reserved + 1)};
    bool is_cancelled = draw(state, 5) == 0;
    call->cost_tried = is_cancelled ? 0 : usage.cost;
    check(ledger_settle(ledger, reservation, is_cancelled ? NULL : &usage, &call->charged, &err),
          &err);
    call->is_settled = true;
    maybe_crash(state);

    if (draw(state, 4) == 0)
        check(ledger_settle(ledger, &copy, &usage, &again, &err), &err);
    if (again)
        give_up("a retry was charged");
}

static void make_call(struct gateway *gateway, size_t number)
{
    const struct fixture *f = gateway->fixture;
    struct call *call = &gateway->notes->calls[number];
    uint64_t state = seed ^ (number * 0xd1342543de82ef95);
    struct reservation reservation = {0};
    char name[32], task[32];
    struct error err;

    /* Three calls in a row send the same top-up. */
    (void)snprintf(name, sizeof name, "%zu", number / TOP_UP_EVERY);
    if (number % TOP_UP_EVERY < 3)
        check(account_top_up(gateway->ledger.store, f->team.id, TOP_UP, name, &err), &err);

    (void)snprintf(name, sizeof name, "%zu", number);
    (void)snprintf(task, sizeof task, "%" PRId64, draw(&state, TASKS));
    const char *key = f->key_ids[draw(&state, KEY_COUNT)];
    const struct payer payer = payer_of(f->team.id, key, draw(&state, 2) ? task : NULL);
    int64_t least = draw(&state, 100), most = least + draw(&state, 600);

    int r = ledger_reserve(&gateway->ledger, &payer, name, least, most, &reservation, &err);
    call->was_refused = r == -ENOCREDIT;
    if (call->was_refused)
        return;
    check(r, &err);
    if (reservation.amount < least || reservation.amount > most)
        give_up("a reservation is not what was asked for");
    call->reserved = reservation.amount;
    maybe_crash(&state);
    stream_and_settle(&gateway->ledger, &reservation, call, &state);
}

static void *spend(void *context)
{
    struct gateway *gateway = context;

    pthread_barrier_wait(&gateway->start);
    for (size_t number; (number = gateway->notes->next++) < CALLS;)
        make_call(gateway, number);
    return NULL;
}

static pid_t start_gateway(const struct fixture *f, struct notes *notes, const char *owner)
{
    struct gateway gateway = {f, notes, {.owner = owner}};
    pthread_t threads[SPENDERS_EACH];
    struct error err;

    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid > 0)
        return pid;

    check(store_open(f->folder, &gateway.ledger.store, &err), &err);
    check(ledger_recover(gateway.ledger.store, owner, &err), &err);
    pthread_barrier_init(&gateway.start, NULL, SPENDERS_EACH);
    for (size_t i = 0; i < SPENDERS_EACH; i++)
        if (thread_start(spend, &gateway, &threads[i]) < 0)
            _exit(1);
    for (size_t i = 0; i < SPENDERS_EACH; i++)
        pthread_join(threads[i], NULL);
    _exit(0);
}

/* Returns the number of crashes. */
static size_t run_gateways(const struct fixture *f, struct notes *notes)
{
    size_t crashes = 0, running = GATEWAYS;
    pid_t pids[GATEWAYS];

    for (size_t i = 0; i < GATEWAYS; i++)
        pids[i] = start_gateway(f, notes, owners[i]);
    while (running) {
        int status = 0;
        pid_t ended = wait(&status);

        if (status == 0) {
            running--;
            continue;
        }
        assert_int_equal(status, SIGKILL);
        crashes++;
        for (size_t i = 0; i < GATEWAYS; i++)
            if (pids[i] == ended)
                pids[i] = start_gateway(f, notes, owners[i]);
    }
    return crashes;
}

/* Returns whether a crash left the call for the recovery to charge. */
static bool check_call(const struct call *call, int64_t entered)
{
    if (call->is_settled) {
        assert_int_equal(entered, call->charged);
        assert_true(entered <= call->cost_tried);
        assert_true(entered == call->cost_tried || entered >= call->reserved);
        return false;
    }
    if (entered != call->progress_told && entered != call->progress_tried) {
        assert_true(entered <= call->cost_tried);
        assert_true(entered == call->cost_tried || entered >= call->reserved);
    }
    return entered > 0;
}

static void check_entries(const struct fixture *f, const struct notes *notes)
{
    _auto_free_ int64_t *entered = xcalloc(CALLS, sizeof *entered);
    _auto_rows_ struct store_rows rows = {0};
    size_t recovered = 0, refused = 0;
    int64_t balance = 0, number = 0;
    struct error err;

    assert_true(store_query(f->ledger.store,
                            "SELECT kind, item, amount FROM credit_entries ORDER BY number", NULL,
                            &rows, &err) > 0);
    for (size_t i = 0; i < rows.count; i++) {
        const struct store_value *row = store_row(&rows, i);

        if (slice_is(row[0].bytes, "top-up")) {
            balance += row[2].number;
            continue;
        }
        assert_true(slice_to_int(row[1].bytes, 0, CALLS - 1, &number));
        assert_int_equal(entered[number], 0);
        entered[number] = row[2].number;
        balance -= row[2].number;
        assert_true(balance >= 0);
    }
    assert_int_equal(ask(f, "SELECT balance FROM credit_balances"), balance);

    for (size_t i = 0; i < CALLS; i++) {
        recovered += check_call(&notes->calls[i], entered[i]);
        refused += notes->calls[i].was_refused;
    }
    print_message("%zu entries, %zu refusals, %zu cut off and charged\n", rows.count, refused,
                  recovered);
    assert_true(refused > 0 && recovered > 0);
}

static void check_sums(const struct fixture *f)
{
    int64_t spent = ask(f, "SELECT SUM(amount) FROM credit_entries WHERE kind = 'model'");

    assert_int_equal(ask(f, "SELECT COUNT(*) FROM credit_holds"), 0);
    assert_int_equal(ask(f, "SELECT held FROM credit_balances"), 0);
    assert_int_equal(ask(f, "SELECT MAX(held) FROM credit_counters"), 0);
    assert_int_equal(ask(f, "SELECT SUM(amount) FROM credit_days"), spent);
    assert_int_equal(ask(f, "SELECT spent FROM credit_counters WHERE subject = 'team'"), spent);
    assert_int_equal(ask(f, "SELECT SUM(spent) FROM credit_counters WHERE subject LIKE 'key:%'"),
                     spent);
    assert_int_equal(ask(f, "SELECT COUNT(*) - COUNT(DISTINCT item) FROM credit_entries"
                            " WHERE kind = 'top-up'"),
                     0);
    assert_in_range(ask(f, "SELECT SUM(amount) FROM credit_entries WHERE 'key:' || key_id IN"
                           " (SELECT subject FROM credit_counters WHERE cap IS NOT NULL)"),
                    1, KEY_CAP);
    assert_in_range(ask(f, "SELECT SUM(amount) FROM credit_entries WHERE task_id <> ''"
                           " GROUP BY task_id ORDER BY 1 DESC"),
                    1, TASK_CAP);
}

static void the_ledger_stays_exact(void **state)
{
    struct notes *notes =
        mmap(NULL, sizeof *notes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct fixture *f = *state;
    struct error err;

    assert_true(notes != MAP_FAILED);
    assert_int_equal(account_top_up(f->ledger.store, f->team.id, 0, NULL, &err), 1);
    set_cap(f, (struct cap){CAP_KEY, f->key_ids[0], KEY_CAP});
    set_cap(f, (struct cap){CAP_EACH_TASK, .amount = TASK_CAP});

    /* A connection must not cross a fork. */
    store_close(&f->ledger.store);
    size_t crashes = run_gateways(f, notes);
    assert_int_equal(store_open(f->folder, &f->ledger.store, &err), 0);

    print_message("seed %" PRIu64 ": %zu crashes\n", seed, crashes);
    assert_true(crashes > 0);
    check_entries(f, notes);
    check_sums(f);
    munmap(notes, sizeof *notes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_ledger_stays_exact, set_up, tear_down),
    };
    const char *chosen = getenv("LEDGER_SEED");

    if (chosen)
        seed = strtoull(chosen, NULL, 10);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
