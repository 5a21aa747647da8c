#include "builder/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/random.h"

#define GIB ((int64_t)1 << 30)
/* The store is on the same disk. */
#define DISK_RESERVE GIB
#define ROOM_STEP (GIB / 16) /* for a body of unknown length */

/* With a `team_id` of "", the folder of all teams. */
static char *path_of(const struct instance *instance, const char *team_id, const char *name)
{
    return xasprintf("%s/store/uploads/%s/%s", instance->run, team_id, name);
}

static int check_room(DIR *folder, int64_t size, struct error *err)
{
    int64_t total = size, count = 0;
    struct statvfs disk;
    struct stat file;

    rewinddir(folder);
    for (const char *name; (name = directory_next(folder)); count++)
        if (fstatat(dirfd(folder), name, &file, 0) == 0)
            total += file.st_size;
    if (total > TEAM_UPLOADS_MAX_GIB * GIB || count > TEAM_UPLOADS_MAX)
        return fail(err, -EFBIG, "a team's recent uploads are at most %d GiB in %d archives",
                    TEAM_UPLOADS_MAX_GIB, TEAM_UPLOADS_MAX);
    if (fstatvfs(dirfd(folder), &disk) < 0)
        return fail_errno(err, "measure the disk");
    if ((int64_t)(disk.f_bavail * disk.f_frsize) < size + DISK_RESERVE)
        return fail(err, -ENOSPC, "the server's disk has no room for this upload");
    return 0;
}

/* Room is taken ahead of the bytes, so that uploads which run side by side count each other. */
static int take_room(DIR *folder, int fd, int64_t *room, int64_t more, struct error *err)
{
    if (more > UPLOAD_MAX_GIB * GIB - *room)
        return fail(err, -EFBIG, "an upload is at most %d GiB", UPLOAD_MAX_GIB);
    if (check_room(folder, more, err) < 0)
        return err->code;
    *room += more;
    if (fallocate(fd, 0, 0, *room) < 0 && (errno != EOPNOTSUPP || ftruncate(fd, *room) < 0))
        return fail_errno(err, "make room for the upload");
    return 0;
}

static int write_body(struct http_exchange *exchange, DIR *folder, int fd, struct error *err)
{
    int64_t announced = exchange->request.head.body_length, room = 0, size = 0;
    struct slice piece;
    int r;

    if (announced > 0 && take_room(folder, fd, &room, announced, err) < 0)
        return err->code;
    while ((r = http_read(exchange, &piece, err)) > 0) {
        size += (int64_t)piece.len;
        if (size > room && take_room(folder, fd, &room, size - room + ROOM_STEP, err) < 0)
            return err->code;
        if ((r = fd_write_all(fd, piece, NO_DEADLINE)) < 0)
            return fail_code(err, r, "store the upload");
    }
    if (r < 0)
        return fail(err, -EINVAL, "the upload was cut short: %s", err->message);
    if (size == 0)
        return fail(err, -EINVAL, "the upload is empty");
    return ftruncate(fd, size) < 0 || fsync(fd) < 0 ? fail_errno(err, "store the upload") : 0;
}

int upload_receive(const struct instance *instance, const char *team_id, const char *name,
                   struct http_exchange *exchange, struct error *err)
{
    _auto_free_ char *path = path_of(instance, team_id, "");
    char partial[24] = "."; /* no upload's name starts so */

    if (directory_make(path, 0700, err) < 0)
        return err->code;
    _auto_closedir_ DIR *folder = opendir(path);
    if (!folder)
        return fail_errno(err, "open the folder of uploads");

    random_text(partial + 1, sizeof partial - 1, RANDOM_ALPHANUMERIC);
    _auto_close_ int fd =
        openat(dirfd(folder), partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int r = fd < 0 ? fail_errno(err, "store the upload") : write_body(exchange, folder, fd, err);
    if (r == 0 && renameat(dirfd(folder), partial, dirfd(folder), name) < 0)
        r = fail_errno(err, "store the upload");
    if (r < 0)
        unlinkat(dirfd(folder), partial, 0);
    return r;
}

int upload_open(const struct instance *instance, const char *team_id, const char *name, int *ret_fd,
                struct error *err)
{
    _auto_free_ char *path = path_of(instance, team_id, name);

    _auto_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return fail(err, -ENOENT, "its files were not uploaded");
    if (fd < 0 || futimens(fd, NULL) < 0)
        return fail_errno(err, "open an upload");
    *ret_fd = take_fd(&fd);
    return 0;
}

void upload_remove(const struct instance *instance, const char *team_id, const char *name)
{
    _auto_free_ char *path = path_of(instance, team_id, name);

    unlink(path);
}

void uploads_expire(const struct instance *instance, int64_t used_before_unix_ms)
{
    _auto_free_ char *root = path_of(instance, "", "");
    _auto_closedir_ DIR *teams = opendir(root);

    for (const char *team_id; (team_id = directory_next(teams));) {
        _auto_free_ char *path = path_of(instance, team_id, "");
        _auto_closedir_ DIR *folder = opendir(path);
        struct stat file;

        for (const char *name; (name = directory_next(folder));)
            if (fstatat(dirfd(folder), name, &file, 0) == 0 &&
                file.st_mtime < used_before_unix_ms / 1000)
                unlinkat(dirfd(folder), name, 0);
    }
}
