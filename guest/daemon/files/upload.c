#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "daemon/files/gzip.h"
#include "daemon/files/metadata.h"
#include "daemon/files/multipart.h"
#include "daemon/files/sink.h"
#include "daemon/files/transfer.h"
#include "daemon/journal.h"
#include "daemon/path.h"

/* Room for some 100,000 files in one request. */
#define REPLY_MAX (16 * MIB)

struct upload {
    struct transfer_target target; /* `path` moves on with each part, unless the query gave it */
    json_t *metadata;
    struct multipart *parser; /* NULL if the body is the file */
    struct sink *sink;        /* NULL between files */
    size_t file_count;
    struct buffer reply;
};

static void upload_free(struct upload *upload)
{
    sink_discard(&upload->sink);
    json_decref(upload->metadata);
    free(upload->parser);
    buffer_free(&upload->reply);
}

static int begin_file(struct upload *upload, struct error *err)
{
    return sink_open(upload->target.path, &upload->target.account, &upload->sink, err);
}

static int end_file(struct upload *upload, struct error *err)
{
    const char *path = upload->target.path;
    _auto_json_ json_t *entry =
        json_pack("{so so ss sO*}", "name", json_from_bytes(slice_of(path_name(path))), "path",
                  json_from_bytes(slice_of(path)), "type", "file", "metadata",
                  json_object_size(upload->metadata) > 0 ? upload->metadata : NULL);

    if (upload->file_count++ > 0)
        buffer_append_byte(&upload->reply, ',');
    if (!json_append(&upload->reply, entry) || upload->reply.len == upload->reply.max)
        return fail(err, -EFBIG, "too many files in one upload: %zu", upload->file_count);
    return sink_commit(&upload->sink, upload->metadata, err);
}

static int begin_part(struct upload *upload, struct error *err)
{
    struct transfer_target *target = &upload->target;

    if (strcmp(upload->parser->name, "file") != 0)
        return 0;
    if (target->has_path && upload->file_count > 0)
        return fail(err, -EINVAL, "you cannot upload multiple files to the same path '%s'",
                    target->path);
    if (!target->has_path && !*upload->parser->filename)
        return fail(err, -EINVAL, "a part needs a filename when the query has no path");
    if (!target->has_path &&
        path_resolve(upload->parser->filename, &target->account, target->path, err) < 0)
        return err->code;
    return begin_file(upload, err);
}

static int take_bytes(struct slice bytes, void *context, struct error *err)
{
    struct upload *upload = context;
    int r = 0;

    if (!upload->parser)
        return sink_write(upload->sink, bytes, err);

    while (r >= 0 && bytes.len > 0) {
        r = multipart_next(upload->parser, &bytes, err);
        if (r == MULTIPART_BEGIN)
            r = begin_part(upload, err);
        else if (r == MULTIPART_CONTENT && upload->sink)
            r = sink_write(upload->sink, upload->parser->content, err);
        else if (r == MULTIPART_END && upload->sink)
            r = end_file(upload, err);
    }
    return r;
}

static int begin_body(struct upload *upload, struct slice content_type, struct error *err)
{
    struct slice parameters = content_type, type = {0};

    slice_take_field(&parameters, ';', &type);
    if (slice_is_nocase(slice_trim(type), "multipart/form-data")) {
        upload->parser = xcalloc(1, sizeof *upload->parser);
        return multipart_init(upload->parser, content_type, err);
    }
    if (!slice_is_nocase(slice_trim(type), "application/octet-stream"))
        return fail(err, -EINVAL,
                    "Content-Type must be multipart/form-data or application/octet-stream");
    if (!upload->target.has_path)
        return fail(err, -EINVAL, "an application/octet-stream upload needs 'path' in the query");
    return begin_file(upload, err);
}

static int receive(struct http_exchange *exchange, struct upload *upload, struct error *err)
{
    struct slice encoding = http_header(exchange, "Content-Encoding"), piece;
    _auto_gzip_ struct gzip *gzip = NULL;

    if (slice_is_nocase(encoding, "gzip"))
        gzip = gzip_new_decompressor(take_bytes, upload);
    else if (encoding.len > 0 && !slice_is_nocase(encoding, "identity"))
        return fail(err, -EINVAL, "Content-Encoding must be gzip or identity");

    int r = transfer_read_query(exchange, &upload->target, err);
    if (r < 0 || (r = metadata_from_head(&exchange->request.head, &upload->metadata, err)) < 0)
        return r;

    r = begin_body(upload, http_header(exchange, "Content-Type"), err);
    while (r >= 0 && (r = http_read(exchange, &piece, err)) > 0)
        r = gzip ? gzip_write(gzip, piece, err) : take_bytes(piece, upload, err);
    if (r < 0 || (gzip && (r = gzip_finish(gzip, err)) < 0))
        return r;
    return upload->parser ? multipart_finish(upload->parser, err) : end_file(upload, err);
}

void upload_serve(struct http_exchange *exchange)
{
    _cleanup_(upload_free) struct upload upload = {.reply = BUFFER(REPLY_MAX)};
    struct error err;

    buffer_append_byte(&upload.reply, '[');
    int r = receive(exchange, &upload, &err);
    if (r >= 0) {
        buffer_append_byte(&upload.reply, ']');
        http_respond(exchange, 200, "application/json", buffer_slice(&upload.reply));
        return;
    }

    sink_discard(&upload.sink);
    if (r == -ENOSPC)
        journal_warning("an upload failed: disk full");
    http_respond_error(exchange, transfer_status(r), "%s", err.message);
}
