/* A job's inputs go to the home folder of its sandbox, where each name becomes read-only. */
#include <errno.h>
#include <limits.h>

#include "base/encoding.h"
#include "job/command.h"
#include "job/events.h"
#include "job/guest.h"
#include "job/stages.h"
#include "supervisor_client/client.h"

#define READ_ONLY_MAX 256 /* each is a mount */

/* Prints the names that the archive has at its top, except links, which cannot be mounted on. */
static const char unpack_script[] =
    "set -e -o pipefail; shopt -s dotglob nullglob; cd; stage=$(mktemp -d -p \"$PWD\"); "
    "cd \"$stage\"; tar -xp --no-same-owner -f - 2>&1 | tail -c 400 >&2; cat >/dev/null; set -- *; "
    "for name; do [ -L \"$name\" ] || printf '%s\\0' \"$name\"; done; "
    "[ $# = 0 ] || { (cd ..; rm -rf -- \"$@\"); mv -t .. -- \"$@\"; }; rmdir \"$stage\"";

static int call_process(struct job_cycle *job, const char *target, int64_t pid, json_t *input,
                        struct error *err)
{
    return guest_rpc(
        job, target, false,
        json_pack("{s:{s:I}, s:o*}", "process", "pid", (json_int_t)pid, "input", input), NULL, err);
}

static int send_piece(struct job_cycle *job, int64_t pid, struct slice piece, struct error *err)
{
    return call_process(job, "/process.Process/SendInput", pid,
                        json_pack("{s:o}", "stdin", job_base64(piece)), err);
}

/* If tar takes no more, it has failed, and its own message says more than the refusal. */
static int send_archive(struct job_cycle *job, int64_t pid, struct error *err)
{
    struct slice piece = job->archive_start;
    int r;

    do {
        if (piece.len > 0 && send_piece(job, pid, piece, err) < 0)
            return 0;
        if ((r = http_read(job->exchange, &piece, err)) < 0)
            return fail(err, -EINVAL, "the archive broke off: %s", err->message);
    } while (r > 0);
    call_process(job, "/process.Process/CloseStdin", pid, NULL, err);
    return 0;
}

static int unpack_archive(struct job_cycle *job, struct buffer *names, struct error *err)
{
    _auto_buffer_ struct buffer complaint = BUFFER(4 * KIB);
    const struct job_command tar = {unpack_script, .is_bare = true, .supply_input = send_archive,
                                    .stdout_buffer = names, .stderr_buffer = &complaint};

    int r = job_command_run(job, &tar, err);
    return r > 0 ? fail(err, -EINVAL, "the inputs could not be unpacked: %.*s",
                        SLICE_ARG(slice_trim(buffer_slice(&complaint))))
                 : r;
}

static int write_file(struct job_cycle *job, const char *path, const json_t *file,
                      struct error *err)
{
    struct slice encoded = json_slice(json_field(file, "base64"));
    _auto_buffer_ struct buffer bytes = BUFFER(encoded.len);

    if (!base64_decode(&bytes, encoded))
        return fail(err, -EINVAL, "'base64' is malformed");
    return guest_write_file(
        job, path, encoded.len ? buffer_slice(&bytes) : json_slice(json_field(file, "text")), err);
}

static int write_files(struct job_cycle *job, struct buffer *names, struct error *err)
{
    const char *path;
    json_t *file;

    json_object_foreach (job->request.files, path, file) {
        struct slice rest = slice_of(path), top;

        if (write_file(job, path, file, err) < 0)
            return fail_context(err, "input '%.200s'", path);
        slice_take_field(&rest, '/', &top);
        buffer_append(names, top);
        buffer_append_byte(names, '\0');
    }
    return 0;
}

static json_t *set_of(struct slice names)
{
    json_t *set = json_object();

    for (struct slice name; slice_take_until(&names, '\0', &name);)
        json_object_setn_nocheck(set, name.ptr, name.len, json_true());
    return set;
}

/* The program may have to be made executable. */
static json_t *choose_read_only(const struct job_request *request, json_t *names)
{
    json_t *chosen = json_copy(names);

    for (size_t i = 0; i < json_array_size(request->writable); i++)
        json_object_del(chosen, json_string_value(json_array_get(request->writable, i)));
    json_object_del(chosen, request->file ?: "");
    return chosen;
}

static int make_read_only(struct job_cycle *job, const struct buffer *names, struct error *err)
{
    _auto_json_ json_t *chosen = choose_read_only(&job->request, job->input_names);
    _auto_json_ json_t *home = NULL;
    const char *name;
    json_t *unused;

    if (names->overflowed || json_object_size(chosen) > READ_ONLY_MAX)
        return fail(err, -EINVAL, "more than %d inputs are read-only; put them in a folder",
                    READ_ONLY_MAX);
    if (json_object_size(chosen) == 0)
        return 0;
    if (guest_rpc(job, "/filesystem.Filesystem/Stat", false, json_pack("{s:s}", "path", "~"), &home,
                  err) < 0)
        return err->code;

    struct slice folder = json_slice(json_field(json_field(home, "entry"), "path"));
    json_object_foreach (chosen, name, unused) {
        _auto_free_ char *path = xasprintf("%.*s/%s", SLICE_ARG(folder), name);
        if (supervisor_read_only(job->instance, job->sandbox->id, path, err) < 0)
            return fail_context(err, "make an input read-only");
    }
    return 0;
}

int job_place_inputs(struct job_cycle *job, struct error *err)
{
    _auto_buffer_ struct buffer names = BUFFER(MIB);

    if (guest_rpc(job, "/filesystem.Filesystem/MakeDir", false,
                  json_pack("{s:s}", "path", JOB_OUTPUT_FOLDER), NULL, err) < 0 ||
        (job->has_archive && unpack_archive(job, &names, err) < 0) ||
        write_files(job, &names, err) < 0)
        return err->code;
    job->input_names = set_of(buffer_slice(&names));
    return json_is_true(job->request.writable) ? 0 : make_read_only(job, &names, err);
}
