#include "daemon/path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "daemon/sandbox.h"

#define LINKS_MAX 40

static void descend(struct buffer *path, struct slice steps)
{
    struct slice step;

    while (slice_take_field(&steps, '/', &step)) {
        if (slice_is(step, "..")) {
            const char *slash = memrchr(buffer_text(path), '/', path->len);
            path->len = slash ? (size_t)(slash - path->data) : 0;
        } else if (step.len > 0 && !slice_is(step, ".")) {
            buffer_append_byte(path, '/');
            buffer_append(path, step);
        }
    }
}

int path_expand(const char *path, const char *home, const char *workdir,
                char absolute[static PATH_MAX], struct error *err)
{
    _auto_buffer_ struct buffer clean = BUFFER(PATH_MAX - 1);
    struct slice steps = slice_of(*path ? path : workdir);

    if (!slice_starts_with(steps, "/"))
        descend(&clean, slice_of(home));
    if (slice_take_prefix(&steps, "~") && steps.len > 0 && !slice_starts_with(steps, "/"))
        return fail(err, -EINVAL, "cannot expand another user's home in '%s'", path);
    descend(&clean, steps);

    if (clean.overflowed)
        return fail(err, -EINVAL, "the path is longer than %d bytes", PATH_MAX - 1);
    slice_copy(clean.len > 0 ? buffer_slice(&clean) : SLICE("/"), absolute, PATH_MAX);
    return 0;
}

int path_resolve(const char *path, const struct account *account, char absolute[static PATH_MAX],
                 struct error *err)
{
    return path_expand(path, account->home, sandbox_get()->workdir, absolute, err);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash && slash[1] ? slash + 1 : path;
}

char *path_follow(const char *path)
{
    char *followed = xstrdup(path), target[PATH_MAX];
    struct stat st;

    /* Unlike realpath(), this also leads to a file that is yet to be made. */
    for (int i = 0; i < LINKS_MAX && stat(followed, &st) < 0 && errno == EACCES; i++) {
        ssize_t len = readlink(followed, target, sizeof target);
        if (len <= 0)
            break;
        _auto_free_ char *link = followed;
        int kept = *target == '/' ? 0 : (int)(path_name(link) - link);
        followed = xasprintf("%.*s%.*s", kept, link, (int)len, target);
    }
    return followed;
}

int path_stat(const char *path, struct stat *ret_st)
{
    int r = stat(path, ret_st);
    if (r == 0 || errno != EACCES)
        return r;

    _auto_free_ char *followed = path_follow(path);
    return stat(followed, ret_st);
}

static int make_directory(const char *path, const struct account *owner, struct error *err)
{
    struct stat st;

    if (mkdir(path, 0755) == 0)
        return lchown(path, owner->uid, owner->gid) < 0 ? fail_errno(err, "chown '%s'", path) : 0;
    if (errno != EEXIST)
        return fail_errno(err, "make directory '%s'", path);
    if (path_stat(path, &st) < 0 || !S_ISDIR(st.st_mode))
        return fail(err, -ENOTDIR, "path is not a directory: %s", path);
    return 0;
}

int path_make_directories(const char *path, const struct account *owner, struct error *err)
{
    struct stat st;

    if (path_stat(path, &st) == 0 && S_ISDIR(st.st_mode))
        return 0;

    _auto_free_ char *prefix = xstrdup(path);
    for (char *slash = prefix; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        int r = make_directory(prefix, owner, err);
        if (r < 0)
            return r;
        *slash = '/';
    }
    return make_directory(path, owner, err);
}

int path_make_parents(const char *path, const struct account *owner, struct error *err)
{
    _auto_free_ char *parent = xstrdup(path);
    char *slash = strrchr(parent, '/');

    if (!slash || slash == parent)
        return 0;
    *slash = '\0';
    return path_make_directories(parent, owner, err);
}

static int open_plainly(const char *path, int flags)
{
    /* A FIFO must not block us, and /proc/self/fd/N would be one of our own descriptors. */
    struct open_how how = {
        .flags = (unsigned)flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
        .mode = flags & O_CREAT ? 0644 : 0,
        .resolve = RESOLVE_NO_MAGICLINKS,
    };

    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
}

int path_open_file(const char *path, int flags, struct error *err)
{
    _auto_free_ char *followed = path_follow(path);
    struct stat st = {0};

    /* Under fs.protected_regular, O_CREAT fails on a user's file in /tmp, even for root. */
    _auto_close_ int fd = open_plainly(followed, flags & ~O_CREAT);
    if (fd < 0 && errno == ENOENT && flags & O_CREAT)
        fd = open_plainly(followed, flags);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return fail(err, -ENOENT, "path '%s' does not exist", path);
    if (fd < 0 && errno != EISDIR && errno != ENXIO)
        return fail_errno(err, "open '%s'", path);
    if ((fd < 0 ? stat(followed, &st) : fstat(fd, &st)) < 0)
        return fail_errno(err, "stat '%s'", path);

    if (S_ISDIR(st.st_mode))
        return fail(err, -EISDIR, "path '%s' is a directory", path);
    if (fd < 0 || !S_ISREG(st.st_mode))
        return fail(err, -EINVAL, "path '%s' is not a regular file", path);
    return take_fd(&fd);
}
