/* Copies a job's output folder to its workspace and its client. The guest may lie about all of it,
 * so only a name, the bytes and one executable bit are taken, and each is checked or counted. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "job/events.h"
#include "job/guest.h"
#include "job/saving.h"
#include "job/stages.h"

#define ENTRIES_MAX 20000
#define DEPTH_MAX 64
#define OUTPUT_PATH_MAX 2048

struct collection {
    struct job_cycle *job;
    json_t *folders; /* the paths of those found so far, each empty or with a final "/" */
    size_t entry_count;
    int64_t limit_mb, bytes_left;
    size_t loss_count;
    struct error first_loss;
};

/* One bad output does not cost the others, unless the job itself cannot go on. */
static int note_loss(struct collection *collection, const char *path, struct error *err)
{
    if (err->code == -ECANCELED || err->code == -ETIME || err->code == -ESRCH)
        return err->code;

    fail_context(err, "%.200s", path);
    if (collection->loss_count++ == 0)
        collection->first_loss = *err;
    return job_notice(collection->job, err, "lost %s", err->message);
}

static int fail_saving(const struct job_cycle *job, struct error *err)
{
    return fail(err, -EIO, "not saved in workspace '%s': %s", job->workspace.name, err->message);
}

/* The client gets its copy even if the workspace takes none. */
static int deliver(struct job_cycle *job, const char *path, int mode, struct guest_reply *source,
                   struct error *err)
{
    const struct job_request *request = &job->request;
    int64_t size = source->message.head.body_length;
    struct error saving = {0};
    struct slice piece;

    int r = job_emit(job,
                     json_pack("{s:s, s:s, s:I, s:i}", "type", "file", "path", path, "size",
                               (json_int_t)size, "mode", mode),
                     err);
    bool saves = r == 0 && request->workspace && saving_start(job, path, size, mode, &saving) == 0;

    while (r == 0 && (saves || request->returns_outputs) &&
           (r = guest_read(job, source, &piece, err)) > 0) {
        saves = saves && saving_write(job, piece, &saving) == 0;
        r = request->returns_outputs ? job_emit_data(job, piece, err) : 0;
    }
    if (r < 0 && saves)
        saving_abandon(job);
    if (r < 0 || !request->workspace || (saves && saving_finish(job, &saving) == 0))
        return r;
    *err = saving;
    return fail_saving(job, err);
}

static int take_file(struct collection *collection, const char *path, const json_t *entry,
                     struct error *err)
{
    _auto_guest_reply_ struct guest_reply source = NO_GUEST_REPLY;
    _auto_free_ char *target = guest_target("/files?path=" JOB_OUTPUT_FOLDER "/", path);
    int mode = json_integer_value(json_field(entry, "mode")) & S_IXUSR ? 0755 : 0644;

    if (guest_send(collection->job, &(struct guest_call){"GET", target, .as_root = true}, &source,
                   err) < 0)
        return err->code;

    /* No more than this can be read from the reply. Holes and hard links count in full. */
    int64_t size = source.message.head.body_length;
    if (size < 0)
        return fail(err, -EBADMSG, "it has no definite size");
    if (size > collection->bytes_left)
        return fail(err, -EFBIG, "its %" PRId64 " bytes pass the outputs' limit of %" PRId64 " MiB",
                    size, collection->limit_mb);
    collection->bytes_left -= size;
    return deliver(collection->job, path, mode, &source, err);
}

static int take_folder(struct collection *collection, const char *path, struct error *err)
{
    struct job_cycle *job = collection->job;
    size_t depth = 1;

    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        depth++;
    if (depth > DEPTH_MAX)
        return fail(err, -EFBIG, "it is more than %d folders deep", DEPTH_MAX);

    json_array_append_new(collection->folders, json_sprintf("%s/", path));
    if (job_emit(job, json_pack("{s:s, s:s}", "type", "folder", "path", path), err) < 0)
        return err->code;
    return job->request.workspace && saving_make_folder(job, path, err) < 0 ? fail_saving(job, err)
                                                                            : 0;
}

static int take_entry(struct collection *collection, const char *folder, const json_t *entry,
                      struct error *err)
{
    struct slice name = json_slice(json_field(entry, "name"));
    struct slice type = json_slice(json_field(entry, "type"));
    _auto_free_ char *path = xasprintf("%s%.*s", folder, SLICE_ARG(name));
    int r;

    if (!job_name_is_plain(name) || strlen(path) > OUTPUT_PATH_MAX)
        r = fail(err, -EINVAL, "its path is too long or not a plain one");
    else if (json_field(entry, "symlinkTarget"))
        return job_notice(collection->job, err, "skipped %s: it is a link", path);
    else if (slice_is(type, "FILE_TYPE_DIRECTORY"))
        r = take_folder(collection, path, err);
    else if (slice_is(type, "FILE_TYPE_FILE"))
        r = take_file(collection, path, entry, err);
    else
        return job_notice(collection->job, err, "skipped %s: it is a special file", path);
    return r < 0 ? note_loss(collection, path, err) : 0;
}

static int take_contents(struct collection *collection, const char *folder, struct error *err)
{
    _auto_json_ json_t *listing = NULL;

    if (guest_rpc(collection->job, "/filesystem.Filesystem/ListDir", true,
                  json_pack("{s:s+, s:i}", "path", JOB_OUTPUT_FOLDER "/", folder, "depth", 1),
                  &listing, err) < 0)
        return err->code == -ENOENT && !*folder
                   ? 0
                   : note_loss(collection, *folder ? folder : JOB_OUTPUT_FOLDER, err);

    const json_t *entries = json_field(listing, "entries");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        if (++collection->entry_count > ENTRIES_MAX)
            return fail(err, -EFBIG, "only the first %d outputs were copied", ENTRIES_MAX);
        if (take_entry(collection, folder, json_array_get(entries, i), err) < 0)
            return err->code;
    }
    return 0;
}

int job_collect_outputs(struct job_cycle *job, struct error *err)
{
    /* Files that claim more than the sandbox's disk holds are mostly holes. */
    int64_t limit_mb = MIN(job->request.max_output_mb, job->sandbox->spec.size.disk_mb);
    _auto_json_ json_t *folders = json_pack("[s]", "");
    struct collection collection = {job, folders, .limit_mb = limit_mb,
                                    .bytes_left = limit_mb * (int64_t)MIB};
    _auto_keeper_visit_ struct keeper_visit visit = NO_VISIT;
    struct error syncing = {0};
    int r = 0;

    job->visit = &visit;
    for (size_t i = 0; r >= 0 && i < json_array_size(folders); i++)
        r = take_contents(&collection, json_string_value(json_array_get(folders, i)), err);
    if (job->request.workspace && collection.entry_count > 0)
        saving_sync(job, &syncing);
    job->visit = NULL;

    if (r < 0)
        return r;
    if (collection.loss_count > 0)
        return fail(err, -EIO, "lost %zu of the outputs, first %s", collection.loss_count,
                    collection.first_loss.message);
    *err = syncing;
    return syncing.code < 0 ? fail_saving(job, err) : 0;
}
