/* A file travels through /files. A folder travels as an archive, to or from the sandbox's tar. */
#include "cli/client/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/random.h"
#include "base/thread.h"
#include "cli/client/process.h"
#include "cli/client/session.h"

/* A relative path is one in the home folder, where a program need not start. */
#define AT_HOME "cd && "
#define TAR_EXTRACT "mkdir -p -- \"$1\" && cd -- \"$1\" && exec tar -xp --no-same-owner -f -"
#define TAR_CREATE "cd -- \"$1\" && exec tar -c --format=gnu --hard-dereference -b 512 -f - ."

/* Our end of the archive, which runs in a thread of its own. */
struct local_end {
    struct copy *copy;
    const char *folder;
    int pipe_fd;
    int result;
    struct error err;
};

struct download {
    struct copy *copy;
    int fd;
};

static const char *relative_to_home(const char *path)
{
    if (path[0] == '~' && (path[1] == '/' || !path[1]))
        path += 1 + strspn(path + 1, "/");
    return *path ? path : ".";
}

/* The name comes from what the user typed, never from the sandbox. */
static char *choose_target(const char *source, const char *target, bool target_is_folder)
{
    _auto_free_ char *copy = xstrdup(source);
    const char *name = basename(copy);

    if (!target_is_folder && !slice_ends_with(slice_of(target), "/"))
        return xstrdup(target);
    return xasprintf("%s/%s", target, strcmp(name, "..") == 0 || *name == '/' ? "." : name);
}

static int stat_remote(const struct copy *copy, const char *path, json_t **ret_entry,
                       struct error *err)
{
    _auto_json_ json_t *reply = NULL;

    int r = session_call(copy->sandbox, "/filesystem.Filesystem/Stat", copy->user,
                         json_pack("{s:s}", "path", path), &reply, err);
    if (r == 0)
        *ret_entry = json_incref(json_field(reply, "entry"));
    return r;
}

static bool is_folder(const json_t *entry)
{
    return slice_is(json_slice(json_field(entry, "type")), "FILE_TYPE_DIRECTORY");
}

static char *files_path(const struct copy *copy, const char *path)
{
    _auto_free_ char *user = copy->user ? remote_path("&username=", copy->user, "") : xstrdup("");

    return remote_path("/files?path=", path, user);
}

static int run_helper(const struct copy *copy, struct process process, const char *path,
                      struct error *err)
{
    process.args = (const char *[]){path, NULL};
    process.user = copy->user;

    int r = process_run(copy->sandbox, &process, err);
    return r > 0 ? fail(err, -EIO, "the sandbox failed to copy %s (status %d)", path, r) : r;
}

static void *pack(void *context)
{
    struct local_end *end = context;

    end->result = tree_pack(end->folder, end->pipe_fd, &end->copy->totals, &end->err);
    close_fd(&end->pipe_fd);
    return NULL;
}

static int unpack_into(struct local_end *end, struct error *err)
{
    _auto_buffer_ struct buffer padding = BUFFER(MIB);

    if (mkdir(end->folder, 0777) < 0 && errno != EEXIST)
        return fail_errno(err, "create %s", end->folder);
    _auto_close_ int folder = open(end->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return fail_errno(err, "open %s", end->folder);

    int r = tree_unpack(end->pipe_fd, folder, end->copy->bytes_max, &end->copy->totals, err);
    if (r == 0 && fd_read_all(end->pipe_fd, &padding, NO_DEADLINE) < 0)
        return fail(err, -EBADMSG, "the sandbox sent more after the end of its archive");
    return r;
}

static void *unpack(void *context)
{
    struct local_end *end = context;

    end->result = unpack_into(end, &end->err);
    close_fd(&end->pipe_fd);
    return NULL;
}

static int copy_folder(struct copy *copy, bool upward, const char *local, const char *remote,
                       struct error *err)
{
    pthread_t thread;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");
    fcntl(ends[0], F_SETPIPE_SZ, (int)MIB);

    struct local_end end = {copy, local, ends[upward]};
    _auto_close_ int fd = ends[!upward];
    int r = thread_start(upward ? pack : unpack, &end, &thread);
    if (r < 0) {
        close(end.pipe_fd);
        return fail_code(err, r, "start a thread");
    }

    const struct process tar = {
        .script = upward ? AT_HOME TAR_EXTRACT : AT_HOME TAR_CREATE,
        .input_fd = upward ? fd : -1,
        .output.stdout_fd = upward ? STDERR_FILENO : fd,
    };
    r = run_helper(copy, tar, remote, err);
    close_fd(&fd);
    pthread_join(thread, NULL);

    /* When one end fails, the other only sees the archive break off. */
    bool broke_off = end.result == -EPIPE || end.result == -EBADMSG;
    if (end.result < 0 && (r == 0 || r == -EPIPE || !broke_off))
        return fail(err, end.result == -EPIPE ? -EIO : end.result, "%s", end.err.message);
    return r;
}

static int write_stream(struct copy *copy, FILE *contents, const char *path, struct error *err)
{
    _auto_free_ char *url_path = files_path(copy, path);
    const struct remote_call call = {
        "POST",
        url_path,
        copy->sandbox,
        .headers = {"Content-Type: application/octet-stream"},
        .upload = contents,
        .endless = true,
    };

    return remote_perform(copy->sandbox->remote, &call, err) < 0
               ? session_explain(copy->sandbox, err)
               : 0;
}

static int upload_file(struct copy *copy, const char *source, const struct stat *st,
                       const char *target, struct error *err)
{
    FILE *file = fopen(source, "re");
    if (!file)
        return fail_errno(err, "open %s", source);

    int r = write_stream(copy, file, target, err);
    fclose(file);
    copy->totals.files++;
    copy->totals.bytes += st->st_size;
    if (r < 0 || !(st->st_mode & S_IXUSR))
        return r;

    const struct process chmod = {AT_HOME "exec chmod +x -- \"$1\"", .input_fd = -1,
                                  .output.stdout_fd = STDERR_FILENO};
    return run_helper(copy, chmod, target, err);
}

int copy_upload(struct copy *copy, const char *source, const char *target, struct error *err)
{
    _auto_json_ json_t *entry = NULL;
    struct stat st;

    if (stat(source, &st) < 0)
        return fail_errno(err, "%s", source);

    target = relative_to_home(target);
    int r = stat_remote(copy, target, &entry, err);
    if (r < 0 && r != -ENOENT)
        return r;

    _auto_free_ char *path = choose_target(source, target, is_folder(entry));
    return S_ISDIR(st.st_mode) ? copy_folder(copy, true, source, path, err)
                               : upload_file(copy, source, &st, path, err);
}

static int receive_file(void *context, struct slice piece, struct error *err)
{
    struct download *download = context;

    download->copy->totals.bytes += (int64_t)piece.len;
    if (download->copy->totals.bytes > download->copy->bytes_max)
        return fail(err, -EFBIG, "there is more to copy than --max-size-mb allows");

    int r = fd_write_all(download->fd, piece, NO_DEADLINE);
    return r < 0 ? fail_code(err, r, "write the copy") : 0;
}

static int download_to(struct copy *copy, const char *source, int fd, struct error *err)
{
    _auto_free_ char *url_path = files_path(copy, source);
    const struct remote_call call = {
        "GET",
        url_path,
        copy->sandbox,
        .receive = receive_file,
        .context = &(struct download){copy, fd},
        .endless = true,
    };

    copy->totals.files++;
    return remote_perform(copy->sandbox->remote, &call, err) < 0
               ? session_explain(copy->sandbox, err)
               : 0;
}

/* Through a draft, so that a copy that fails leaves the target as it was. */
static int download_file(struct copy *copy, const char *source, mode_t mode, const char *target,
                         struct error *err)
{
    _auto_free_ char *folder = xstrdup(target);
    char random[13];
    struct stat st;

    /* Such as /dev/stdout, which must not be replaced. */
    if (slice_starts_with(slice_of(target), "/dev/") && lstat(target, &st) == 0 &&
        !S_ISREG(st.st_mode)) {
        _auto_close_ int device = open(target, O_WRONLY | O_APPEND | O_CLOEXEC);
        return device < 0 ? fail_errno(err, "open %s", target)
                          : download_to(copy, source, device, err);
    }

    random_text(random, sizeof random, RANDOM_HEX);
    _auto_free_ char *draft = xasprintf("%s/.areia-%s", dirname(folder), random);
    _auto_close_ int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return fail_errno(err, "create %s", target);

    int r = download_to(copy, source, fd, err);
    if (r == 0 && rename(draft, target) < 0)
        r = fail_errno(err, "create %s", target);
    if (r < 0)
        unlink(draft);
    return r;
}

int copy_download(struct copy *copy, const char *source, const char *target, struct error *err)
{
    _auto_json_ json_t *entry = NULL;
    int64_t mode = 0666;
    struct stat st;

    source = relative_to_home(source);
    if (stat_remote(copy, source, &entry, err) < 0 ||
        json_read_int(entry, "mode", 0, UINT32_MAX, &mode, err) < 0)
        return err->code;

    _auto_free_ char *path =
        choose_target(source, target, stat(target, &st) == 0 && S_ISDIR(st.st_mode));
    return is_folder(entry) ? copy_folder(copy, false, path, source, err)
                            : download_file(copy, source, (mode & 0777) | 0400, path, err);
}
