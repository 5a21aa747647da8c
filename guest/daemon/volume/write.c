#include "daemon/volume/write.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/random.h"
#include "daemon/path.h"

#define FILE_MODE 0644

static int receive(const struct volume_request *request, int fd, struct error *err)
{
    struct slice piece;
    int r;

    while ((r = http_read(request->exchange, &piece, err)) > 0)
        if ((r = fd_write_all(fd, piece, NO_DEADLINE)) < 0)
            return fail_code(err, r, "write '%s'", request->path);
    return r;
}

/* A file that is replaced keeps its owner and mode, unless the request names others. */
static int inherit(struct volume_request *request, struct error *err)
{
    struct stat old;

    if (lstat(request->path, &old) < 0)
        return 0;
    if (S_ISDIR(old.st_mode))
        return fail(err, -EISDIR, "path '%s' is a directory", request->path);
    if (request->force == false)
        return fail(err, -EEXIST, "path '%s' exists, and 'force' is false", request->path);

    if (S_ISREG(old.st_mode)) {
        request->uid = request->uid == UNSET ? old.st_uid : request->uid;
        request->gid = request->gid == UNSET ? old.st_gid : request->gid;
        request->mode = request->mode == UNSET ? old.st_mode & ACCESSPERMS : request->mode;
    }
    return 0;
}

static int publish(const struct volume_request *request, int fd, const char *folder,
                   struct error *err)
{
    _auto_free_ char *unnamed = xasprintf("%d", fd);
    char suffix[17];

    if (linkat(request->proc_fds, unnamed, AT_FDCWD, request->path, AT_SYMLINK_FOLLOW) == 0)
        return 0;
    if (errno != EEXIST || request->force == false)
        return fail_errno(err, "create '%s'", request->path);

    /* Only rename() can replace, and it needs a name to start from. */
    random_text(suffix, sizeof suffix, RANDOM_HEX);
    _auto_free_ char *draft = xasprintf("%s/.areia-upload-%s", folder, suffix);
    if (linkat(request->proc_fds, unnamed, AT_FDCWD, draft, AT_SYMLINK_FOLLOW) == 0 &&
        rename(draft, request->path) == 0)
        return 0;
    fail_errno(err, "replace '%s'", request->path);
    unlink(draft);
    return err->code;
}

int volume_write_file(struct volume_request *request, struct error *err)
{
    _auto_free_ char *copy = xstrdup(request->path);
    const char *folder = dirname(copy);

    if (inherit(request, err) < 0)
        return err->code;
    struct account owner = volume_owner(request);
    if (path_make_parents(request->path, &owner, err) < 0)
        return err->code;

    _auto_close_ int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(err, "create '%s'", request->path);
    if (receive(request, fd, err) < 0)
        return err->code;
    if (fchown(fd, owner.uid, owner.gid) < 0 ||
        fchmod(fd, request->mode == UNSET ? FILE_MODE : (mode_t)request->mode) < 0 ||
        (!request->defers_sync && fsync(fd) < 0))
        return fail_errno(err, "write '%s'", request->path);

    if (publish(request, fd, folder, err) < 0 || (!request->defers_sync && volume_sync(err) < 0))
        return err->code;
    return volume_respond(request, 201, err);
}
