#include "text_checks.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "scratch_store.h"
#include "vault/binding.h"
#include "vault/inject.h"
#include "vault/secret.h"
#include "vault/team_key.h"

#define WRITERS 4
#define UPDATES 5

static char folder[32];
static struct store *store;
static struct vault *vault;
static struct master_keys masters;
static struct team red, blue;
static struct error err;

#define assert_ok(call)                  \
    do {                                 \
        if ((call) < 0)                  \
            fail_msg("%s", err.message); \
    } while (0)

static void add_team(const char *name, struct team *team)
{
    assert_ok(team_create(store, name, &team_default_limits, &err));
    assert_ok(team_find(store, name, team, &err));
}

static int set_up(void **state)
{
    (void)state;
    (void)snprintf(folder, sizeof folder, "/tmp/areia-vault-XXXXXX");
    assert_non_null(mkdtemp(folder));
    assert_ok(scratch_store_open(folder, &store, &err));
    add_team("red", &red);
    add_team("blue", &blue);
    masters.count = 0;
    master_keys_add(&masters);
    return vault_open(store, &masters, &vault, &err);
}

static int remove_entry(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
    (void)st, (void)kind, (void)walk;
    return remove(path);
}

static int tear_down(void **state)
{
    (void)state;
    vault_close(take_ptr(&vault));
    store_close(&store);
    return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static int unseal(const struct team *team, const char *purpose, struct slice sealed)
{
    _auto_buffer_ struct buffer plain = BUFFER(KIB);

    int r = vault_unseal(vault, team->id, purpose, sealed, &plain, &err);
    assert_slice_equal(buffer_slice(&plain), r == 0 ? SLICE("plain") : SLICE(""));
    return r;
}

static void sealed_bytes_open_only_unchanged_and_in_their_place(void **state)
{
    _auto_buffer_ struct buffer sealed = BUFFER(KIB);
    _auto_buffer_ struct buffer other = BUFFER(KIB);

    (void)state;
    assert_ok(vault_seal(vault, red.id, "a", SLICE("plain"), &sealed, &err));
    assert_ok(vault_seal(vault, blue.id, "a", SLICE("plain"), &other, &err));
    assert_int_equal(unseal(&red, "a", buffer_slice(&sealed)), 0);
    assert_int_equal(unseal(&red, "b", buffer_slice(&sealed)), -EBADMSG);
    assert_int_equal(unseal(&blue, "a", buffer_slice(&sealed)), -EBADMSG);
    for (size_t i = 0; i < sealed.len; i++) {
        assert_int_equal(unseal(&red, "a", (struct slice){sealed.data, i}), -EBADMSG);
        sealed.data[i] ^= 1;
        assert_int_equal(unseal(&red, "a", buffer_slice(&sealed)), -EBADMSG);
        sealed.data[i] ^= 1;
    }
}

static void rotation_needs_the_old_key_and_retires_it(void **state)
{
    _auto_buffer_ struct buffer before = BUFFER(KIB);
    _auto_buffer_ struct buffer after = BUFFER(KIB);
    const struct master_keys old = masters;

    (void)state;
    assert_ok(vault_seal(vault, red.id, "a", SLICE("plain"), &before, &err));
    master_keys_add(&masters);
    masters.count = 1;
    assert_int_equal(team_keys_rewrap(store, &masters, &err), -EKEYREJECTED);
    masters.count = 2;
    assert_int_equal(team_keys_rewrap(store, &masters, &err), 1);

    /* The vault that was open all along makes this team's key under the new master key. */
    assert_ok(vault_seal(vault, blue.id, "a", SLICE("plain"), &after, &err));
    vault_close(take_ptr(&vault));
    assert_int_equal(vault_open(store, &old, &vault, &err), -EKEYREJECTED);
    masters.count = 1;
    assert_ok(vault_open(store, &masters, &vault, &err));
    assert_int_equal(unseal(&red, "a", buffer_slice(&before)), 0);
    assert_int_equal(unseal(&blue, "a", buffer_slice(&after)), 0);
}

static void add_secret(const char *name, const char *value, const char *hosts)
{
    _auto_json_ json_t *metadata = json_pack("{s:s}", BINDING_METADATA_KEY, hosts);
    _auto_json_ json_t *secret = NULL;

    assert_ok(secret_create(vault, red.id, name, &(struct secret_change){value, metadata}, &secret,
                            &err));
}

static void assert_expands(const char *host, const char *text, const char *expected)
{
    _auto_buffer_ struct buffer expanded = BUFFER(KIB);
    _auto_json_ json_t *used = json_array();

    assert_int_equal(secrets_expand(vault, red.id, host, text, &expanded, used, &err),
                     expected ? 0 : -EINVAL);
    if (expected)
        assert_string_equal(buffer_text(&expanded), expected);
}

static void references_expand_once_and_only_for_bound_hosts(void **state)
{
    static const char *const refused[] = {"b.test",      "xa.test", "x.a.test", "*.a.test",
                                          "api.b.test.", "xb.test", "*.test",   "*"};

    (void)state;
    add_secret("free", "${e2b.secrets.bound}", "");
    add_secret("lines", "a\r\nInjected: b", "");
    add_secret("bound", "v", "A.test, *.b.test");
    assert_expands("x.test", "${x} ${e2b.secrets.FREE}", "${x} ${e2b.secrets.bound}");
    assert_expands("x.test", "${e2b.secrets.lines}", NULL);
    assert_expands("x.test", "${e2b.secrets.missing}", NULL);
    assert_expands("x.test", "${e2b.secrets.free", NULL);
    assert_expands("a.test", "Bearer ${e2b.secrets.bound}", "Bearer v");
    assert_expands("x.y.B.test", "${e2b.secrets.bound}", "v");
    assert_expands("*.b.test", "${e2b.secrets.bound}", "v");
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_expands(refused[i], "${e2b.secrets.bound}", NULL);
}

static void *update_often(void *unused)
{
    struct error own;

    for (int i = 0; i < UPDATES; i++) {
        _auto_json_ json_t *secret = NULL;
        secret_update(vault, red.id, "shared", &(struct secret_change){"next"}, &secret, &own);
    }
    return unused;
}

static void no_concurrent_update_is_lost(void **state)
{
    _auto_json_ json_t *secret = NULL;
    pthread_t threads[WRITERS];

    (void)state;
    add_secret("shared", "first", "");
    for (size_t i = 0; i < WRITERS; i++)
        assert_int_equal(thread_start(update_often, NULL, &threads[i]), 0);
    for (size_t i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    assert_ok(secret_describe(vault, red.id, "shared", &secret, &err));
    assert_int_equal(json_integer_value(json_field(secret, "currentVersion")),
                     1 + WRITERS * UPDATES);
}

#define with_vault(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        with_vault(sealed_bytes_open_only_unchanged_and_in_their_place),
        with_vault(rotation_needs_the_old_key_and_retires_it),
        with_vault(references_expand_once_and_only_for_bound_hosts),
        with_vault(no_concurrent_update_is_lost),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
