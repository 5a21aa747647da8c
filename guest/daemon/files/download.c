#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/fd.h"
#include "daemon/files/gzip.h"
#include "daemon/files/range.h"
#include "daemon/files/transfer.h"
#include "daemon/path.h"

/* Files in /proc and /sys claim to be empty or one page long, whatever they hold. */
#define DOUBTFUL_SIZE 4096
#define DOUBTFUL_CONTENT_MAX (8 * MIB)

/* Only types that run no script: a signed URL shares its origin with the API. */
static const struct {
    const char *extension, *type;
} types[] = {
    {".csv", "text/csv; charset=utf-8"},
    {".gif", "image/gif"},
    {".jpeg", "image/jpeg"},
    {".jpg", "image/jpeg"},
    {".json", "application/json"},
    {".mp3", "audio/mpeg"},
    {".mp4", "video/mp4"},
    {".pdf", "application/pdf"},
    {".png", "image/png"},
    {".txt", "text/plain; charset=utf-8"},
    {".webp", "image/webp"},
};

static const char *type_of(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (slice_is_nocase(slice_of(strrchr(path, '.')), types[i].extension))
            return types[i].type;
    return "application/octet-stream";
}

static void add_headers(struct http_exchange *exchange, const char *path)
{
    _auto_buffer_ struct buffer name = BUFFER(3 * (size_t)PATH_MAX);

    percent_encode(&name, slice_of(path_name(path)));
    http_add_header(exchange, "Content-Disposition", "inline; filename*=utf-8''%s",
                    buffer_text(&name));
    http_add_header(exchange, "X-Content-Type-Options", "nosniff");
    http_add_header(exchange, "Accept-Ranges", "bytes");
    http_add_header(exchange, "Vary", "Accept-Encoding");
}

static int sent(int result, struct error *err)
{
    return result < 0 ? fail_code(err, result, "send the file") : 0;
}

static int send_bytes(struct slice bytes, void *exchange, struct error *err)
{
    return sent(http_write(exchange, bytes), err);
}

static int send_compressed(struct http_exchange *exchange, int fd, const char *path,
                           struct error *err)
{
    _auto_gzip_ struct gzip *gzip = gzip_new_compressor(send_bytes, exchange);
    char bytes[32 * KIB];

    http_add_header(exchange, "Content-Encoding", "gzip");
    int r = sent(http_start(exchange, 200, type_of(path), HTTP_CHUNKED), err);
    for (ssize_t count; r >= 0 && (count = read(fd, bytes, sizeof bytes)) != 0;)
        r = count < 0 ? fail_errno(err, "read '%s'", path)
                      : gzip_write(gzip, (struct slice){bytes, (size_t)count}, err);
    return r < 0 ? r : gzip_finish(gzip, err);
}

static int send_range(struct http_exchange *exchange, int fd, const char *path, struct slice header,
                      struct error *err)
{
    _auto_buffer_ struct buffer content = BUFFER(DOUBTFUL_CONTENT_MAX);
    struct byte_range range;
    struct stat st;

    int r = fstat(fd, &st) < 0 ? -errno : 0;
    bool is_doubtful = r == 0 && st.st_size <= DOUBTFUL_SIZE;
    if (r < 0 || (is_doubtful && (r = fd_read_all(fd, &content, 0)) < 0))
        return fail_code(err, r, "read '%s'", path);

    int64_t size = is_doubtful ? (int64_t)content.len : st.st_size;
    int status = byte_range_parse(header, size, &range);
    if (status == 416) {
        http_add_header(exchange, "Content-Range", "bytes */%" PRId64, size);
        http_respond_error(exchange, status, "the range lies outside the file");
        return 0;
    }
    if (status == 206)
        http_add_header(exchange, "Content-Range", "bytes %" PRId64 "-%" PRId64 "/%" PRId64,
                        range.offset, range.offset + range.count - 1, size);

    if (is_doubtful)
        http_respond(exchange, status, type_of(path),
                     (struct slice){buffer_text(&content) + range.offset, (size_t)range.count});
    else if ((r = http_start(exchange, status, type_of(path), range.count)) >= 0)
        r = http_write_file(exchange, fd, range.offset, (uint64_t)range.count);
    return sent(r, err);
}

static int download(struct http_exchange *exchange, struct error *err)
{
    /* We give out no validator, so no If-Range can match. */
    struct slice range =
        http_header(exchange, "If-Range").ptr ? SLICE("") : http_header(exchange, "Range");
    struct transfer_target target;

    int r = transfer_read_query(exchange, &target, err);
    if (r < 0 || (r = path_open_file(target.path, O_RDONLY, err)) < 0)
        return r;
    _auto_close_ int fd = r;

    /* HTTP libraries list gzip among others by default, and it is slower than most links. The
     * SDKs name it alone when their caller asks for it. */
    add_headers(exchange, target.path);
    if (range.len == 0 && slice_is_nocase(http_header(exchange, "Accept-Encoding"), "gzip"))
        return send_compressed(exchange, fd, target.path, err);
    return send_range(exchange, fd, target.path, range, err);
}

void download_serve(struct http_exchange *exchange)
{
    struct error err;

    int r = download(exchange, &err);
    if (r < 0 && exchange->progress == RESPONSE_NONE)
        http_respond_error(exchange, transfer_status(r), "%s", err.message);
    else if (r < 0)
        http_abort(exchange);
}
