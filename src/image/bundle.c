#include "image/bundle.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "image/job.h"
#include "image/manifest.h"

#define MEMBERS_MAX 20000
#define DOCUMENTS_MAX (32 * MIB)
#define EXPANDED_MAX (INT64_C(256) << 30)
#define EXPANSION_MAX 200 /* times the size of the file, past the first GiB */

#define _auto_archive_ _cleanup_(close_archive)

static void close_archive(struct archive **tar)
{
    archive_read_free(*tar);
}

static int fail_damaged(struct archive *tar, struct error *err)
{
    return fail(err, -EBADMSG, "the file is not a whole tar archive, plain, gzip or zstd (%s)",
                archive_error_string(tar) ?: "damaged");
}

static int open_archive(int fd, struct archive **ret_tar, struct error *err)
{
    if (lseek(fd, 0, SEEK_SET) < 0)
        return fail_errno(err, "read the archive from its start");
    *ret_tar = archive_read_new();
    archive_read_support_filter_gzip(*ret_tar);
    archive_read_support_filter_zstd(*ret_tar);
    archive_read_support_format_tar(*ret_tar);
    return archive_read_open_fd(*ret_tar, fd, 256 * KIB) == ARCHIVE_OK
               ? 0
               : fail_damaged(*ret_tar, err);
}

/* Paths are only ever looked up in tables, and `docker save` links one folder up. */
static const char *plain_path(const char *path)
{
    struct slice rest = slice_of(path ?: "");

    while (slice_take_prefix(&rest, "./") || slice_take_prefix(&rest, "../")) {
    }
    return rest.ptr;
}

/* Returns 1, or 0 at the end. */
static int next_member(struct archive *tar, struct archive_entry **ret_entry, struct error *err)
{
    int r = archive_read_next_header(tar, ret_entry);

    if (r == ARCHIVE_EOF)
        return 0;
    if (r != ARCHIVE_OK && r != ARCHIVE_WARN)
        return fail_damaged(tar, err);
    if (archive_file_count(tar) > MEMBERS_MAX)
        return fail(err, -EFBIG, "an archive of images can have at most %d files", MEMBERS_MAX);
    return 1;
}

/* Returns the size of the member if it looks like JSON and was kept, or else 0. */
static int keep_document(struct bundle *bundle, struct archive *tar, struct archive_entry *entry,
                         struct error *err)
{
    const int64_t size = archive_entry_size(entry);
    char first;

    if (size < 2 || size > (int64_t)IMAGE_DOCUMENT_MAX)
        return 0;
    if (archive_read_data(tar, &first, 1) != 1)
        return fail_damaged(tar, err);
    if (!first || !strchr("{[ \t\r\n", first))
        return 0;

    _auto_free_ char *text = xcalloc(1, (size_t)size);
    text[0] = first;
    if (archive_read_data(tar, text + 1, (size_t)size - 1) != size - 1)
        return fail_damaged(tar, err);
    json_object_set_new(bundle->documents, plain_path(archive_entry_pathname(entry)),
                        json_stringn_nocheck(text, (size_t)size));
    return (int)size;
}

int bundle_open(int fd, struct bundle *bundle, struct error *err)
{
    const int64_t file_size = MIN(lseek(fd, 0, SEEK_END), EXPANDED_MAX);
    const int64_t expanded_max = MIN((file_size * EXPANSION_MAX) + (1 << 30), EXPANDED_MAX);
    _auto_archive_ struct archive *tar = NULL;
    struct archive_entry *entry;
    size_t kept = 0;
    int r;

    *bundle = (struct bundle){fd, json_object(), json_object()};
    if (open_archive(fd, &tar, err) < 0)
        return err->code;
    while ((r = next_member(tar, &entry, err)) > 0) {
        const char *path = plain_path(archive_entry_pathname(entry));
        const char *target = archive_entry_symlink(entry) ?: archive_entry_hardlink(entry);

        if (archive_entry_size(entry) > expanded_max - archive_filter_bytes(tar, 0))
            return fail(err, -EFBIG,
                        "an archive can expand to at most %d times its size, and 256 GB",
                        EXPANSION_MAX);
        if (target)
            json_object_set_new(bundle->links, path, json_string(plain_path(target)));
        else if ((r = keep_document(bundle, tar, entry, err)) < 0)
            return r;
        kept += (size_t)r + strlen(path) + strlen(target ?: "");
        if (kept > DOCUMENTS_MAX)
            return fail(err, -EFBIG, "an archive can have at most %zu MB of names and JSON",
                        DOCUMENTS_MAX / MIB);
    }
    return r;
}

void bundle_close(struct bundle *bundle)
{
    json_decref(take_ptr(&bundle->documents));
    json_decref(take_ptr(&bundle->links));
}

static const char *resolve(const struct bundle *bundle, const char *path)
{
    return json_string_value(json_object_get(bundle->links, plain_path(path))) ?: plain_path(path);
}

int bundle_document(const struct bundle *bundle, const char *path, struct slice *ret_text,
                    struct error *err)
{
    const json_t *text = json_object_get(bundle->documents, resolve(bundle, path));

    if (!text)
        return fail(err, -ENOENT, "the archive has no JSON file '%.100s'", path);
    *ret_text = json_slice(text);
    return 0;
}

static int copy_member(struct archive *tar, struct feed *feed, struct error *err)
{
    _auto_free_ char *block = xcalloc(1, 256 * KIB);
    la_ssize_t count;

    while ((count = archive_read_data(tar, block, 256 * KIB)) > 0)
        if (image_job_check(feed->job, err) < 0 ||
            feed_write(feed, (struct slice){block, (size_t)count}, err) < 0)
            return err->code;
    return count < 0 ? fail_damaged(tar, err) : 0;
}

/* `wanted` maps a path to the index of its layer. */
static int unpack_members(const struct bundle *bundle, const struct image_job *job, json_t *wanted,
                          struct image *image, struct error *err)
{
    _auto_archive_ struct archive *tar = NULL;
    struct archive_entry *entry;
    struct feed feed;
    int r = 0;

    if (open_archive(bundle->fd, &tar, err) < 0)
        return err->code;
    while (json_object_size(wanted) > 0 && (r = next_member(tar, &entry, err)) > 0) {
        const char *path = plain_path(archive_entry_pathname(entry));
        const json_t *index = json_object_get(wanted, path);
        if (!index)
            continue;

        struct layer *layer = &image->layers[json_integer_value(index)];
        if (feed_open(job, layer, &feed, err) < 0 ||
            feed_close(&feed, copy_member(tar, &feed, err), err) < 0)
            return fail_context(err, "layer %.12s", layer->id);
        image_job_log(job, "Layer %.12s: unpacked", layer->id);
        json_object_del(wanted, path);
    }
    return MIN(r, 0);
}

int bundle_unpack(const struct bundle *bundle, const struct image_job *job, const json_t *paths,
                  struct image *image, struct error *err)
{
    _auto_json_ json_t *wanted = json_object();

    for (size_t i = 0; i < image->layer_count; i++)
        if (!image_job_has_layer(job, &image->layers[i]))
            json_object_set_new(wanted,
                                resolve(bundle, json_string_value(json_array_get(paths, i))),
                                json_integer((json_int_t)i));
    if (unpack_members(bundle, job, wanted, image, err) < 0)
        return err->code;

    /* This also gives a size to the second use of a layer. */
    for (size_t i = 0; i < image->layer_count; i++)
        if (!image_job_has_layer(job, &image->layers[i]))
            return fail(err, -ENOENT, "layer %.12s is not in the archive", image->layers[i].id);
    return 0;
}
