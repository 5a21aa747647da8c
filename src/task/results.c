#include "task/results.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "contract/guest.h"
#include "http/client.h"
#include "job/guest.h"

#define PIECE_SIZE (256 * KIB) /* at least, except for a file's last */
#define PIECES_PER_FILE 1024
#define KEEPER_STALL_MS 30000

static json_t *finish_hash(crypto_hash_sha256_state *hash)
{
    unsigned char digest[crypto_hash_sha256_BYTES];
    char text[2 * sizeof digest + 1];

    crypto_hash_sha256_final(hash, digest);
    return json_string(sodium_bin2hex(text, sizeof text, digest, sizeof digest));
}

int results_begin(struct results *results, const json_t *event, struct error *err)
{
    results_free(results);
    results->file = json_pack("{s:s, s:I, s:O, s:O, s:O}", "type", "file", "number",
                              (json_int_t)++results->count, "path", json_field(event, "path"),
                              "size", json_field(event, "size"), "mode", json_field(event, "mode"));
    results->missing = json_integer_value(json_field(event, "size"));
    results->piece = BUFFER(TASK_PART_MAX);
    results->piece_count = 0;
    results->is_kept = results->keeps_copies &&
                       results->missing <= RESULTS_KEPT_MB * (int64_t)MIB - results->kept_bytes;
    results->kept_bytes += results->is_kept ? results->missing : 0;
    crypto_hash_sha256_init(&results->hash);
    return results_add(results, SLICE(""), err);
}

static int keep(struct results *results, struct slice bytes, struct error *err)
{
    buffer_append(&results->piece, bytes);
    if (results->piece.len < (results->missing > 0 ? PIECE_SIZE : 1))
        return 0;

    int r = history_put(results->history, results->task, PART_DATA,
                        results->count * PIECES_PER_FILE + results->piece_count++,
                        buffer_slice(&results->piece), err);
    buffer_clear(&results->piece);
    return r;
}

int results_add(struct results *results, struct slice bytes, struct error *err)
{
    results->missing -= (int64_t)bytes.len;
    crypto_hash_sha256_update(&results->hash, (const unsigned char *)bytes.ptr, bytes.len);
    if (results->is_kept && keep(results, bytes, err) < 0)
        return err->code;
    if (results->missing > 0)
        return 0;

    json_object_set_new(results->file, "sha256", finish_hash(&results->hash));
    return history_put_json(results->history, results->task, PART_FILE, results->count,
                            results->file, err)
               ?: 1;
}

void results_free(struct results *results)
{
    json_decref(take_ptr(&results->file));
    buffer_free(&results->piece);
}

struct sending {
    const struct result_download *download;
    const json_t *file;
    const char *path;
    int64_t size, sent;
    crypto_hash_sha256_state hash;
};

static int fail_replaced(const struct sending *sending, struct error *err)
{
    return fail(err, -ENOENT, "'%.200s' has been changed or removed in workspace '%s'",
                sending->path, sending->download->workspace);
}

/* A browser must save it, and never show it as a page of ours. */
static void start_response(const struct sending *sending)
{
    struct http_exchange *exchange = sending->download->exchange;
    const char *slash = strrchr(sending->path, '/');
    _auto_free_ char *disposition =
        guest_target("attachment; filename*=UTF-8''", slash ? slash + 1 : sending->path);

    http_add_header(exchange, "Content-Disposition", "%s", disposition);
    http_add_header(exchange, "X-Content-Type-Options", "nosniff");
    http_start(exchange, 200, "application/octet-stream", sending->size);
}

static int send_piece(void *context, int64_t number, struct slice piece, struct error *err)
{
    struct sending *sending = context;

    (void)number;
    if (sending->sent == 0)
        start_response(sending);
    sending->sent += (int64_t)piece.len;

    int r = http_write(sending->download->exchange, piece);
    return r < 0 ? fail_code(err, r, "send the file") : 0;
}

static int send_checked_piece(struct sending *sending, struct slice piece, struct error *err)
{
    crypto_hash_sha256_update(&sending->hash, (const unsigned char *)piece.ptr, piece.len);
    if (sending->sent + (int64_t)piece.len == sending->size) {
        _auto_json_ json_t *digest = finish_hash(&sending->hash);
        if (!json_equal(digest, json_field(sending->file, "sha256")))
            return fail_replaced(sending, err);
    }
    return send_piece(sending, 0, piece, err);
}

static int send_from_workspace(struct sending *sending, struct error *err)
{
    const struct result_download *download = sending->download;
    const struct http_field port = {SLICE("E2b-Sandbox-Port"), SLICE(GUEST_VOLUME_PORT)};
    _auto_free_ char *target = guest_target("/volumecontent/-/file?path=", sending->path);
    _auto_keeper_visit_ struct keeper_visit visit = NO_VISIT;
    _auto_message_ struct http_message response = {0};
    struct workspace workspace;
    struct slice piece;
    int r;

    if (catalogue_find(download->history->store, download->task->team_id, "", download->workspace,
                       &workspace, err) < 0 ||
        keeper_visit(download->workspaces, &workspace, download->workspace_key, &visit, err) < 0 ||
        http_send(&visit.stream,
                  &(struct http_request){"GET", target, .fields = &port, .field_count = 1},
                  &response, deadline_in(KEEPER_STALL_MS), err) < 0)
        return err->code;
    if (response.head.status != 200 || response.head.body_length != sending->size)
        return fail_replaced(sending, err);

    crypto_hash_sha256_init(&sending->hash);
    while ((r = http_message_read(&response, &piece, deadline_in(KEEPER_STALL_MS), err)) > 0)
        if (send_checked_piece(sending, piece, err) < 0)
            return err->code;
    return r;
}

int results_send(const struct result_download *download, int64_t number, struct error *err)
{
    _auto_json_ json_t *found = json_array();

    int r =
        history_read_json(download->history, download->task, PART_FILE, number, number, found, err);
    if (r <= 0)
        return r ?: fail(err, -ENOENT, "task %s has no file %" PRId64, download->task->id, number);

    const json_t *file = json_array_get(found, 0);
    struct sending sending = {download, file, json_string_value(json_field(file, "path")),
                              json_integer_value(json_field(file, "size"))};
    struct history_reader copy = {PART_DATA, number * PIECES_PER_FILE,
                                  (number + 1) * PIECES_PER_FILE - 1, send_piece, &sending};

    if (sending.size == 0) {
        start_response(&sending);
        return 0;
    }
    if ((r = history_read(download->history, download->task, &copy, err)) != 0)
        return r < 0 ? r : 0;
    if (!download->workspace)
        return fail(err, -ENOENT,
                    "'%.200s' is past the limit of the history, and the task had no "
                    "workspace",
                    sending.path);
    return send_from_workspace(&sending, err);
}
