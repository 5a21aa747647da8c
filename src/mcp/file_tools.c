/* Tools for files: those of the session's sandbox through its guest, or those of a workspace
 * through its keeper, which needs no sandbox. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/encoding.h"
#include "base/utf8.h"
#include "contract/guest.h"
#include "http/client.h"
#include "job/events.h"
#include "job/guest.h"
#include "mcp/tool.h"

#define TEXT_MAX (64 * KIB)
#define BINARY_MAX (3 * MIB)
#define LISTING_MAX (16 * MIB)
#define ENTRIES_MAX 1000

/* One operation, as a request to either. The path goes after a target. */
struct operation {
    const char *guest_method, *guest_target; /* with no method, it is a call with a JSON body */
    const char *keeper_method, *keeper_target;
    struct slice body;
};

struct transfer {
    struct guest_reply reply;
    struct keeper_visit visit;
};

#define _auto_transfer_ _cleanup_(transfer_free)
#define NO_TRANSFER ((struct transfer){NO_GUEST_REPLY, NO_VISIT})

static void transfer_free(struct transfer *transfer)
{
    guest_reply_free(&transfer->reply);
    keeper_leave(&transfer->visit);
}

static int ask_keeper(struct tool_call *call, const struct operation *operation, const char *path,
                      struct transfer *transfer, struct error *err)
{
    struct job_cycle *job = call->job;
    struct http_message *response = &transfer->reply.message;

    if (catalogue_find(call->session->store, job->team.id, "", tool_text(call, "workspace"),
                       &job->workspace, err) < 0 ||
        keeper_visit(job->workspaces, &job->workspace, job->workspace_key, &transfer->visit, err) <
            0)
        return err->code;

    _auto_free_ char *start =
        xasprintf("/volumecontent/%s/%s", job->workspace.id, operation->keeper_target);
    _auto_free_ char *target = guest_target(start, path);
    const struct http_request request = {
        .method = operation->keeper_method,
        .target = target,
        .fields = &(struct http_field){SLICE("E2b-Sandbox-Port"), SLICE(GUEST_VOLUME_PORT)},
        .field_count = 1,
        .body = operation->body,
    };
    if (http_send(&transfer->visit.stream, &request, response, job->deadline, err) < 0)
        return err->code;
    return response->head.status < 300 ? 0 : guest_fail_refused(response, job->deadline, err);
}

static int ask_guest(struct tool_call *call, const struct operation *operation, const char *path,
                     struct transfer *transfer, struct error *err)
{
    _auto_json_ json_t *message = json_pack("{s:s}", "path", path);
    _auto_free_ char *text = json_to_text(message);
    _auto_free_ char *target = guest_target(operation->guest_target, path);
    struct guest_call request = {"POST", operation->guest_target, .body = slice_of(text)};

    if (operation->guest_method)
        request = (struct guest_call){operation->guest_method, target, "application/octet-stream",
                                      operation->body};
    return tool_use_sandbox(call, TOOL_DEFAULT_TIMEOUT_S, err)
               ?: guest_send(call->job, &request, &transfer->reply, err);
}

static int perform(struct tool_call *call, const struct operation *operation,
                   struct transfer *transfer, struct error *err)
{
    const char *path = tool_text(call, "path");

    return tool_text(call, "workspace") ? ask_keeper(call, operation, path ?: "/", transfer, err)
                                        : ask_guest(call, operation, path ?: ".", transfer, err);
}

/* Fills `bytes` with what follows `offset`. Returns 1 if there is more. */
static int read_from(struct tool_call *call, struct transfer *transfer, size_t offset,
                     struct buffer *bytes, struct error *err)
{
    struct slice piece, taken;
    int r;

    while ((r = guest_read(call->job, &transfer->reply, &piece, err)) > 0) {
        slice_take(&piece, MIN(offset, piece.len), &taken);
        offset -= taken.len;
        slice_take(&piece, MIN(bytes->max - bytes->len, piece.len), &taken);
        buffer_append(bytes, taken);
        if (piece.len)
            return 1;
    }
    return r;
}

static const char *image_type(struct slice bytes)
{
    return slice_starts_with(bytes, "\x89PNG\r\n")    ? "image/png"
           : slice_starts_with(bytes, "\xff\xd8\xff") ? "image/jpeg"
                                                      : NULL;
}

static void add_blob(struct tool_call *call, struct slice bytes)
{
    _auto_free_ char *uri = guest_target("areia:", tool_text(call, "path") ?: "");

    json_array_append_new(call->content,
                          json_pack("{s:s, s:{s:s, s:s, s:o}}", "type", "resource", "resource",
                                    "uri", uri, "mimeType", "application/octet-stream", "blob",
                                    job_base64(bytes)));
}

static int read_file(struct tool_call *call, struct error *err)
{
    static const struct operation download = {"GET", "/files?path=", "GET", "file?path="};
    _auto_transfer_ struct transfer transfer = NO_TRANSFER;
    _auto_buffer_ struct buffer bytes = BUFFER(BINARY_MAX);
    int64_t offset = 0;

    if (json_read_int(call->arguments, "offset", 0, INT64_MAX / 2, &offset, err) < 0 ||
        perform(call, &download, &transfer, err) < 0)
        return err->code;
    int goes_on = read_from(call, &transfer, (size_t)offset, &bytes, err);
    if (goes_on < 0)
        return goes_on;

    struct slice shown = buffer_slice(&bytes), text = {shown.ptr, MIN(shown.len, TEXT_MAX)};
    if (text.len < shown.len)
        text.len = utf8_boundary(text);

    if (image_type(shown) && !goes_on)
        tool_add_image(call, image_type(shown), job_base64(shown));
    else if (utf8_is_valid(text) && !(text.len && memchr(text.ptr, 0, text.len)))
        tool_add_text(call, shown = text);
    else
        add_blob(call, shown);

    if (goes_on || shown.len < bytes.len)
        tool_say(call, "[the file goes on at offset %" PRId64 "]", offset + (int64_t)shown.len);
    return 0;
}

static int write_file(struct tool_call *call, struct error *err)
{
    struct slice content = slice_of(tool_text(call, "content"));
    _auto_transfer_ struct transfer transfer = NO_TRANSFER;
    _auto_buffer_ struct buffer decoded = BUFFER(content.len + 3);
    bool is_base64 = false;

    if (json_read_bool(call->arguments, "base64", &is_base64, err) < 0)
        return err->code;
    if (is_base64 && !base64_decode(&decoded, slice_trim(content)))
        return fail(err, -EINVAL, "'content' is not base64 on one line");

    const struct operation upload = {"POST", "/files?path=", "PUT", "file?force=true&path=",
                                     is_base64 ? buffer_slice(&decoded) : content};
    if (perform(call, &upload, &transfer, err) < 0)
        return err->code;
    tool_say(call, "Wrote %zu bytes.", upload.body.len);
    return 0;
}

/* A guest's entries and a keeper's differ in how they spell the type and the size. */
static void list_entry(struct buffer *text, const json_t *entry)
{
    struct slice type = json_slice(json_field(entry, "type"));
    struct error ignored;
    int64_t size = 0;

    json_read_int(entry, "size", 0, INT64_MAX, &size, &ignored);
    buffer_printf(text, "%.255s", json_string_value(json_field(entry, "name")) ?: "");
    if (slice_is(type, "directory") || slice_is(type, "FILE_TYPE_DIRECTORY"))
        buffer_printf(text, "/\n");
    else
        buffer_printf(text, "\t%" PRId64 " bytes\n", size);
}

static int list_files(struct tool_call *call, struct error *err)
{
    static const struct operation list = {NULL, "/filesystem.Filesystem/ListDir", "GET",
                                          "dir?path="};
    _auto_transfer_ struct transfer transfer = NO_TRANSFER;
    _auto_buffer_ struct buffer reply = BUFFER(LISTING_MAX), text = BUFFER(MIB);
    _auto_json_ json_t *listing = NULL;

    int r = perform(call, &list, &transfer, err) ?: read_from(call, &transfer, 0, &reply, err);
    if (r > 0)
        return fail(err, -EFBIG, "the folder has too many entries to list; use run_command");
    if (r < 0 || json_check_values(buffer_slice(&reply), GUEST_VALUES_MAX, err) < 0 ||
        json_parse(buffer_slice(&reply), &listing, err) < 0)
        return err->code;

    const json_t *entries = json_field(listing, "entries") ?: listing;
    size_t count = json_array_size(entries);
    for (size_t i = 0; i < MIN(count, ENTRIES_MAX); i++)
        list_entry(&text, json_array_get(entries, i));
    if (count > ENTRIES_MAX)
        buffer_printf(&text, "[%zu more]\n", count - ENTRIES_MAX);
    tool_add_text(call, count ? buffer_slice(&text) : SLICE("The folder is empty."));
    return 0;
}

static int delete_file(struct tool_call *call, struct error *err)
{
    static const struct operation removal = {NULL, "/filesystem.Filesystem/Remove", "DELETE",
                                             "path?path="};
    _auto_transfer_ struct transfer transfer = NO_TRANSFER;

    if (!tool_text(call, "path"))
        return fail(err, -EINVAL, "'path' is empty");
    if (perform(call, &removal, &transfer, err) < 0)
        return err->code;
    tool_say(call, "Deleted.");
    return 0;
}

#define PATH_PARAMETER \
    {"path", "string", "Absolute, or from the home folder or the workspace's root", true}
#define WORKSPACE_PARAMETER \
    {"workspace", "string", "The name of a workspace, to use its files and not the sandbox's"}

const struct tool file_tools[] = {
    {
        .name = "read_file",
        .description = "Read a file: UTF-8 text 64 KiB at a time, a PNG or JPEG as an image, and "
                       "anything else as a blob.",
        .is_read_only = true,
        .run = read_file,
        .parameters = {PATH_PARAMETER,
                       {"offset", "integer", "The byte to start at"},
                       WORKSPACE_PARAMETER},
    },
    {
        .name = "write_file",
        .description = "Create or replace a file, and the folders above it.",
        .run = write_file,
        .parameters = {PATH_PARAMETER,
                       {"content", "string", "The whole content", true},
                       {"base64", "boolean", "Whether `content` is in base64"},
                       WORKSPACE_PARAMETER},
    },
    {
        .name = "list_files",
        .description = "List a folder's entries with their sizes.",
        .is_read_only = true,
        .run = list_files,
        .parameters = {{"path", "string", "The home folder or the workspace's root by default"},
                       WORKSPACE_PARAMETER},
    },
    {
        .name = "delete_file",
        .description = "Delete a file, or a folder with all that is in it.",
        .run = delete_file,
        .parameters = {PATH_PARAMETER, WORKSPACE_PARAMETER},
    },
    {0},
};
