#include "daemon/files/metadata.h"

#include <ctype.h>
#include <errno.h>
#include <pthread.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>

#include "base/json.h"
#include "base/random.h"
#include "base/utf8.h"

#define FIELD_PREFIX "x-metadata-"
#define PLAIN_PREFIX "user.e2b."
#define SEALED_NAME "user.areia.metadata"
#define SEALED_VERSION 1
/* As on E2B, where a key must fit in an attribute's name. */
#define KEY_MAX (255 - sizeof PLAIN_PREFIX + 1)
/* Each key and value ends with a NUL. */
#define PACKED_MAX (METADATA_MAX + 2 * HTTP_FIELDS_MAX)
#define NAMES_MAX (64 * KIB)

struct sealed {
    unsigned char version;
    unsigned char nonce[crypto_secretbox_NONCEBYTES];
    unsigned char box[crypto_secretbox_MACBYTES + PACKED_MAX];
};

#define SEALED_OVERHEAD (sizeof(struct sealed) - PACKED_MAX)

static unsigned char secret_key[crypto_secretbox_KEYBYTES];
static bool has_key;

static void make_key(void)
{
    random_bytes(secret_key, sizeof secret_key);
    has_key = sodium_init() >= 0;
}

/* On first use, as most sandboxes never need it. */
static bool prepare_key(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_key);
    return has_key;
}

unsigned char *metadata_key(void)
{
    prepare_key();
    return secret_key;
}

int metadata_from_head(const struct http_head *head, json_t **ret_metadata, struct error *err)
{
    _auto_json_ json_t *metadata = json_object();
    size_t total = 0;

    for (size_t i = 0; i < head->field_count; i++) {
        struct slice name = head->fields[i].name, value = head->fields[i].value, prefix;
        char key[KEY_MAX + 1];

        if (!slice_take(&name, strlen(FIELD_PREFIX), &prefix) ||
            !slice_is_nocase(prefix, FIELD_PREFIX))
            continue;
        if (name.len == 0 || !slice_copy(name, key, sizeof key))
            return fail(err, -EINVAL, "a metadata key must have 1 to %zu characters", KEY_MAX);
        if (!utf8_is_valid(value))
            return fail(err, -EINVAL, "the metadata value of '%s' is not UTF-8", key);
        total += name.len + value.len;
        if (total > METADATA_MAX)
            return fail(err, -EINVAL, "the metadata is over the limit of %d bytes", METADATA_MAX);

        for (char *letter = key; *letter; letter++)
            *letter = (char)tolower(*letter);
        json_object_set_new(metadata, key, json_from_bytes(value));
    }
    *ret_metadata = take_ptr(&metadata);
    return 0;
}

/* The names of a file's attributes, each ending with a NUL. `path` is NULL for a descriptor. */
static struct slice list_names(const char *path, int fd, struct buffer *names)
{
    ssize_t size = path ? listxattr(path, NULL, 0) : flistxattr(fd, NULL, 0);
    char *room = size > 0 ? buffer_reserve(names, (size_t)size) : NULL;

    if (room) {
        size = path ? listxattr(path, room, (size_t)size) : flistxattr(fd, room, (size_t)size);
        buffer_commit(names, (size_t)MAX(size, 0));
    }
    return buffer_slice(names);
}

static int write_sealed(int fd, const json_t *metadata, struct error *err)
{
    _auto_buffer_ struct buffer packed = BUFFER(PACKED_MAX);
    struct sealed sealed = {.version = SEALED_VERSION};
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)metadata, key, value)
        buffer_printf(&packed, "%s%c%s%c", key, '\0', json_string_value(value), '\0');

    random_bytes(sealed.nonce, sizeof sealed.nonce);
    if (packed.overflowed || !prepare_key() ||
        crypto_secretbox_easy(sealed.box, (const unsigned char *)buffer_text(&packed), packed.len,
                              sealed.nonce, secret_key) < 0)
        return fail(err, -EIO, "cannot seal the metadata");
    if (fsetxattr(fd, SEALED_NAME, &sealed, SEALED_OVERHEAD + packed.len, 0) < 0)
        return fail_errno(err, "store the metadata");
    return 0;
}

int metadata_write(int fd, const json_t *metadata, struct error *err)
{
    _auto_buffer_ struct buffer text = BUFFER(NAMES_MAX);
    struct slice names = list_names(NULL, fd, &text), name;

    while (slice_take_until(&names, '\0', &name))
        if ((slice_is(name, SEALED_NAME) || slice_starts_with(name, PLAIN_PREFIX)) &&
            fremovexattr(fd, name.ptr) < 0 && errno != ENODATA)
            return fail_errno(err, "remove the old metadata");
    return json_object_size(metadata) > 0 ? write_sealed(fd, metadata, err) : 0;
}

/* What another guest sealed, or a program altered, reads as nothing. */
static void read_sealed(const char *path, json_t *metadata)
{
    unsigned char packed[PACKED_MAX];
    struct slice key, value;
    struct sealed sealed;

    ssize_t size = getxattr(path, SEALED_NAME, &sealed, sizeof sealed);
    if (size < (ssize_t)SEALED_OVERHEAD || sealed.version != SEALED_VERSION || !prepare_key())
        return;

    struct slice rest = {(const char *)packed, (size_t)size - SEALED_OVERHEAD};
    if (crypto_secretbox_open_easy(packed, sealed.box, crypto_secretbox_MACBYTES + rest.len,
                                   sealed.nonce, secret_key) < 0)
        return;
    while (slice_take_until(&rest, '\0', &key) && slice_take_until(&rest, '\0', &value))
        if (!json_object_get(metadata, key.ptr))
            json_object_set_new(metadata, key.ptr, json_from_bytes(value));
}

json_t *metadata_read(const char *path)
{
    _auto_buffer_ struct buffer text = BUFFER(NAMES_MAX);
    struct slice names = list_names(path, -1, &text), name;
    _auto_json_ json_t *metadata = json_object();
    char value[METADATA_MAX];
    size_t room = sizeof value;

    while (slice_take_until(&names, '\0', &name)) {
        struct slice key = name;
        if (slice_is(name, SEALED_NAME))
            read_sealed(path, metadata);
        if (!slice_take_prefix(&key, PLAIN_PREFIX) || key.len >= room)
            continue;

        ssize_t size = getxattr(path, name.ptr, value, room - key.len);
        if (size >= 0) {
            json_object_set_new(metadata, key.ptr,
                                json_from_bytes((struct slice){value, (size_t)size}));
            room -= key.len + (size_t)size;
        }
    }
    return json_object_size(metadata) > 0 ? take_ptr(&metadata) : NULL;
}
