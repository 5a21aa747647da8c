/* Shelves and their rows, on a bucket in memory. tests/cluster has a real one. */
#include "text_checks.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "base/thread.h"
#include "objects/dialect.h"
#include "objects/stock.h"
#include "vault/vault.h"

static char folder[] = "/tmp/areia-shelves-XXXXXX";
static struct objects objects;
static struct error err;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *contents;

/* These three stand in for bucket.c. */
int bucket_put(struct bucket *bucket, const char *key, struct slice bytes, struct error *unused)
{
    WITH_LOCK(&lock);

    (void)bucket, (void)unused;
    return json_object_set_new(contents, key, json_stringn_nocheck(bytes.ptr, bytes.len));
}

int bucket_get(struct bucket *bucket, const char *key, struct buffer *bytes, struct error *failure)
{
    WITH_LOCK(&lock);

    (void)bucket;
    if (!json_object_get(contents, key))
        return failure->code = -ENOENT;
    return buffer_append(bytes, json_slice(json_object_get(contents, key))) ? 0 : -EFBIG;
}

int bucket_sweep(struct bucket *bucket, const char *prefix,
                 bool (*is_litter)(struct slice name, void *context), void *context,
                 struct error *unused)
{
    const char *key;
    json_t *value;
    void *next;

    (void)bucket, (void)unused;
    json_object_foreach_safe (contents, next, key, value) {
        struct slice name = slice_of(key);

        if (slice_take_prefix(&name, prefix) && is_litter(name, context))
            json_object_del(contents, key);
    }
    return 0;
}

static int set_up(void **state)
{
    struct master_keys masters = {0};

    (void)state;
    contents = json_object();
    master_keys_add(&masters);
    if (!mkdtemp(folder) || store_open(folder, &objects.store, &err) < 0)
        return -1;
    return vault_open(objects.store, &masters, &objects.vault, &err);
}

static int tear_down(void **state)
{
    (void)state;
    json_decref(contents);
    vault_close(objects.vault);
    store_close(&objects.store);
    return subprocess_run((const char *[]){"rm", "-r", folder, NULL}, -1, &err);
}

/* A chunk for each letter, which it starts with; a space is a hole. The last one is short. */
static int file_of(const char *letters)
{
    int fd = memfd_create("file", MFD_CLOEXEC);

    assert_int_equal(ftruncate(fd, (off_t)(strlen(letters) * CHUNK_SIZE) - 3), 0);
    for (size_t i = 0; letters[i]; i++)
        if (letters[i] != ' ')
            assert_int_equal(pwrite(fd, letters + i, 1, (off_t)(i * CHUNK_SIZE)), 1);
    return fd;
}

static int put(struct stock *stock, const char *letters)
{
    _auto_close_ int fd = file_of(letters);

    return stock_store(&objects, stock, fd, "", &err);
}

static void assert_holds(const char *subject, const char *letters)
{
    _auto_buffer_ struct buffer wanted = BUFFER(16 * MIB), found = BUFFER(16 * MIB);
    _auto_close_ int original = file_of(letters), copy = memfd_create("copy", MFD_CLOEXEC);
    struct stock stock;

    assert_int_equal(stock_find(&objects, STOCK_WORKSPACE, subject, &stock, &err), 1);
    assert_int_equal(shelf_load(&stock.shelf, &stock.version, copy, &err), 0);
    assert_int_equal(fd_read_all(original, &wanted, INT64_MAX), 0);
    assert_int_equal(fd_read_all(copy, &found, INT64_MAX), 0);
    assert_true(slice_equal(buffer_slice(&wanted), buffer_slice(&found)));
}

static struct stock open_stock(const char *subject)
{
    struct stock stock;

    assert_int_equal(stock_open(&objects, STOCK_WORKSPACE, subject, &stock, &err), 0);
    return stock;
}

static void a_version_stores_only_new_chunks(void **state)
{
    struct stock stock = open_stock("sparse");
    size_t before = json_object_size(contents);

    (void)state;
    assert_int_equal(put(&stock, "ab  cad "), 0);
    assert_int_equal(json_object_size(contents) - before, 4 + 1);
    assert_int_equal(put(&stock, "db  cae f"), 0);
    assert_int_equal(json_object_size(contents) - before, 6 + 2);
    assert_holds("sparse", "db  cae f");
}

static void a_late_sweep_spares_what_later_versions_need(void **state)
{
    struct stock stock = open_stock("swept");
    size_t before = json_object_size(contents);

    (void)state;
    assert_int_equal(put(&stock, "ab"), 0);
    assert_int_equal(put(&stock, "ac"), 0);
    const struct version seen = stock.version;
    assert_int_equal(put(&stock, "ab"), 0);

    assert_int_equal(shelf_sweep(&stock.shelf, &seen, &err), 0);
    assert_holds("swept", "ab");
    assert_int_equal(shelf_sweep(&stock.shelf, &stock.version, &err), 0);
    assert_int_equal(json_object_size(contents) - before, 2 + 1);
    assert_holds("swept", "ab");
}

static void a_former_owner_cannot_commit(void **state)
{
    struct stock former = open_stock("fenced");

    (void)state;
    assert_int_equal(put(&former, "a"), 0);
    assert_int_equal(stock_fence(objects.store, "fenced", &err), 1);
    assert_int_equal(put(&former, "b"), -ESTALE);
    assert_holds("fenced", "a");

    /* The epoch was all that stood in its way. */
    struct stock heir = open_stock("fenced"), twin = heir;
    assert_int_equal(put(&heir, "c"), 0);
    assert_int_equal(put(&twin, "d"), -ESTALE);
    assert_holds("fenced", "c");
}

static void credentials_are_read_as_people_save_them(void **state)
{
    static const char *const texts[] = {
        "AWS_ACCESS_KEY_ID=id\nAWS_SECRET_ACCESS_KEY=a/b=",
        "\xEF\xBB\xBF"
        "export AWS_ACCESS_KEY_ID='id'\r\nexport AWS_SECRET_ACCESS_KEY=\"a/b=\" \r\n\r\n",
        "[default]\n# aws_access_key_id = old\naws_access_key_id = id\naws_secret_access_key = "
        "a/b=",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        struct s3_credentials credentials = {0};

        assert_int_equal(s3_parse_credentials(slice_of(texts[i]), &credentials, &err), 0);
        assert_string_equal(credentials.id, "id");
        assert_string_equal(credentials.secret, "a/b=");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_version_stores_only_new_chunks),
        cmocka_unit_test(a_late_sweep_spares_what_later_versions_need),
        cmocka_unit_test(a_former_owner_cannot_commit),
        cmocka_unit_test(credentials_are_read_as_people_save_them),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
