#include <string.h>

#include "ledger/lease.h"
#include "ledger_fixture.h"

#define BALANCE "SELECT balance FROM credit_balances"
#define HELD "SELECT held FROM credit_balances"

static void top_up(const struct fixture *f, int64_t amount)
{
    struct error err;

    assert_int_equal(account_top_up(f->ledger.store, f->team.id, amount, NULL, &err), 1);
}

/* What was charged, or the refusal. */
static int64_t spend(const struct fixture *f, const char *key, const char *task, int64_t cost,
                     struct error *err)
{
    const struct payer payer = payer_of(f->team.id, key, task);
    struct reservation reservation = {0};
    int64_t charged = 0;

    return ledger_reserve(&f->ledger, &payer, "m", cost, cost, &reservation, err)
               ?: ledger_settle(&f->ledger, &reservation, &(struct ledger_usage){cost, 2, 3},
                                &charged, err)
                      ?: charged;
}

static void amounts_are_exact(void **state)
{
    static const char *const good[][2] = {
        {"0", "0"},
        {"10", "10"},
        {" .5\n", "0.5"},
        {"100.", "100"},
        {"0.000001", "0.000001"},
        {"1.50000000", "1.5"},
        {"999999999.999999", "999999999.999999"},
    };
    static const char *const bad[] = {"",   ".",  "-1",    "1e3",       "1,5",       "1.2.3",
                                      "$5", "5€", "1 000", "0.0000001", "1000000000"};
    struct error err;
    int64_t amount = 0, again = 0;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        assert_int_equal(amount_parse(slice_of(good[i][0]), &amount, &err), 0);
        assert_string_equal(AMOUNT_TEXT(amount), good[i][1]);

        _auto_json_ json_t *object = json_pack("{s:o}", "a", amount_to_json(amount));
        assert_int_equal(amount_read(object, "a", &again, &err), 1);
        assert_int_equal(again, amount);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(amount_parse(slice_of(bad[i]), &amount, &err), -EINVAL);

    assert_int_equal(amount_cost(1, 1, 1000000), 1);
    assert_int_equal(amount_cost(INT64_MAX, AMOUNT_MAX, 1), AMOUNT_MAX);
    assert_int_equal(amount_buys(5, 2, 1), 2);
}

static void an_unmetered_team_is_recorded_and_capped(void **state)
{
    const struct fixture *f = *state;
    const struct payer payer = payer_of(f->team.id, NULL, "task");
    struct reservation early = {0};
    struct ledger_usage usage = {0};
    struct error err;

    assert_int_equal(ledger_reserve(&f->ledger, &payer, "m", 1, 50, &early, &err), 0);
    assert_int_equal(ask(f, "SELECT COUNT(*) FROM credit_holds"), 0);

    assert_int_equal(ledger_cap_task(&f->ledger, &payer, 10, &err), 0);
    assert_int_equal(spend(f, NULL, "task", 7, &err), 7);
    assert_int_equal(spend(f, NULL, "task", 7, &err), -ENOCREDIT);
    assert_non_null(strstr(err.message, "the task's budget of 0.00001 leaves 0.000003"));
    assert_int_equal(ledger_task_usage(&f->ledger, &payer, &usage, &err), 0);
    assert_memory_equal(&usage, (&(struct ledger_usage){7, 2, 3}), sizeof usage);

    /* What began before the first top-up is not taken from it. */
    top_up(f, 5);
    assert_int_equal(ledger_settle(&f->ledger, &early, &(struct ledger_usage){50}, NULL, &err), 0);
    assert_int_equal(ask(f, BALANCE), 5);
}

static void an_overrun_spares_what_others_have_reserved(void **state)
{
    const struct fixture *f = *state;
    const struct payer payer = payer_of(f->team.id, NULL, NULL);
    struct reservation first = {0}, second = {0};
    struct error err;
    int64_t charged = 0;

    top_up(f, 100);
    assert_int_equal(ledger_reserve(&f->ledger, &payer, "m", 10, 10, &first, &err), 0);
    assert_int_equal(ledger_reserve(&f->ledger, &payer, "m", 30, 30, &second, &err), 0);
    assert_int_equal(ledger_settle(&f->ledger, &first, &(struct ledger_usage){500}, &charged, &err),
                     0);
    assert_int_equal(charged, 70);
    assert_int_equal(ledger_admit(&f->ledger, &payer, &err), -ENOCREDIT);
    assert_int_equal(ledger_settle(&f->ledger, &second, NULL, NULL, &err), 0);
    assert_int_equal(ask(f, BALANCE), 30);
}

static void a_cap_starts_afresh_with_its_period(void **state)
{
    const struct fixture *f = *state;
    const char *key = f->key_ids[0];
    struct error err;

    assert_int_equal(spend(f, key, NULL, 6, &err), 6);
    set_cap(f, (struct cap){CAP_KEY, key, 10, PERIOD_MONTH});
    assert_int_equal(spend(f, key, NULL, 6, &err), -ENOCREDIT);
    assert_int_equal(spend(f, f->key_ids[1], NULL, 6, &err), 6);

    store_run(f->ledger.store, "UPDATE credit_counters SET day = day - 31, month = month - 1", NULL,
              &err);
    assert_int_equal(spend(f, key, NULL, 6, &err), 6);
    set_cap(f, (struct cap){CAP_KEY, key, 15, PERIOD_DAY});
    assert_int_equal(spend(f, key, NULL, 6, &err), 6);
    set_cap(f, (struct cap){CAP_KEY, key, 20, PERIOD_TOTAL});
    assert_int_equal(spend(f, key, NULL, 3, &err), -ENOCREDIT);
    set_cap(f, (struct cap){CAP_KEY, key, LEDGER_UNLIMITED});
    assert_int_equal(spend(f, key, NULL, 3, &err), 3);
}

static void recovery_takes_only_its_owners_reservations(void **state)
{
    const struct fixture *f = *state;
    const struct ledger other = {f->ledger.store, "other"};
    const struct payer payer = payer_of(f->team.id, NULL, NULL);
    struct reservation ours = {0}, theirs = {0};
    struct error err;

    top_up(f, 100);
    assert_int_equal(ledger_reserve(&f->ledger, &payer, "m", 40, 40, &ours, &err), 0);
    assert_int_equal(ledger_reserve(&other, &payer, "m", 25, 25, &theirs, &err), 0);
    assert_int_equal(ledger_progress(&f->ledger, &ours, &(struct ledger_usage){9}, &err), 0);

    assert_int_equal(ledger_recover(f->ledger.store, f->ledger.owner, &err), 0);
    assert_int_equal(ledger_settle(&f->ledger, &ours, &(struct ledger_usage){30}, NULL, &err), 0);
    assert_int_equal(ask(f, BALANCE), 91);
    assert_int_equal(ask(f, HELD), 25);
}

static void a_lease_charges_the_time_that_ran_and_no_more(void **state)
{
    const struct fixture *f = *state;
    const struct lease lease = {"sandbox", "base", payer_of(f->team.id, NULL, NULL), 2, 512, 60000};
    struct error err;
    int64_t until = 0;

    assert_int_equal(lease_renew(&f->ledger, &lease, 0, &until, &err), 0);
    assert_int_equal(until, LEDGER_UNLIMITED);

    /* One credit a second. */
    prices_write(f->ledger.store, &(struct prices){900 * CREDIT, 3600 * CREDIT}, &err);
    top_up(f, 80 * CREDIT);
    assert_int_equal(lease_renew(&f->ledger, &lease, 0, &until, &err), 0);
    assert_int_equal(until, 10000);
    assert_int_equal(lease_end(&f->ledger, "sandbox", 2500, &err), 0);
    assert_int_equal(lease_end(&f->ledger, "sandbox", 9000, &err), 0);
    assert_int_equal(ask(f, BALANCE), 77500000);

    int64_t now = 0;
    while (lease_renew(&f->ledger, &lease, now, &until, &err) == 0)
        now = (now + until + 1) / 2;
    assert_non_null(strstr(err.message, "the team's balance is 0"));
    assert_int_equal(now, 77500);
    assert_int_equal(ask(f, BALANCE), 0);

    top_up(f, 3 * CREDIT);
    assert_int_equal(lease_renew(&f->ledger, &lease, 0, &until, &err), 0);
    assert_int_equal(lease_end(&f->ledger, "sandbox", 999999, &err), 1);
    assert_int_equal(ask(f, "SELECT SUM(sandbox_ms) FROM credit_entries"), 83000);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(amounts_are_exact),
        TEST(an_unmetered_team_is_recorded_and_capped),
        TEST(an_overrun_spares_what_others_have_reserved),
        TEST(a_cap_starts_afresh_with_its_period),
        TEST(recovery_takes_only_its_owners_reservations),
        TEST(a_lease_charges_the_time_that_ran_and_no_more),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
