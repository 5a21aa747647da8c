#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

int file_read(int dir_fd, const char *path, struct buffer *buffer, struct error *err)
{
    _auto_close_ int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "open %s", path);

    int r = fd_read_all(fd, buffer, NO_DEADLINE);
    if (r == -EFBIG)
        return fail(err, r, "%s is larger than %zu bytes", path, buffer->max);
    return r < 0 ? fail_code(err, r, "read %s", path) : 0;
}

int file_read_text(int dir_fd, const char *path, char *text, size_t size, struct error *err)
{
    _auto_close_ int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : read(fd, text, size - 1);

    text[count < 0 ? 0 : count] = '\0';
    return count < 0 ? fail_errno(err, "read %s", path) : 0;
}

int file_printf(int dir_fd, const char *path, struct error *err, const char *format, ...)
{
    char text[256];
    va_list args;

    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);

    _auto_close_ int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, text, strlen(text)) < 0)
        return fail_errno(err, "write '%s' to %s", text, path);
    return 0;
}

int file_sync_parent(const char *path, struct error *err)
{
    _auto_free_ char *copy = xstrdup(path);
    _auto_close_ int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 || fsync(fd) < 0 ? fail_errno(err, "sync the folder of %s", path) : 0;
}

int file_replace(const char *path, struct slice contents, mode_t mode, bool durable,
                 struct error *err)
{
    _auto_free_ char *draft = xasprintf("%s.XXXXXX", path);
    _auto_close_ int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "create %s", path);

    int r = fd_write_all(fd, contents, NO_DEADLINE);
    if (r == 0 && (fchmod(fd, mode) < 0 || (durable && fsync(fd) < 0) || rename(draft, path) < 0))
        r = -errno;
    if (r < 0) {
        unlink(draft);
        return fail_code(err, r, "write %s", path);
    }
    return durable ? file_sync_parent(path, err) : 0;
}

bool link_read(int dir_fd, const char *path, char *text, size_t size)
{
    ssize_t length = readlinkat(dir_fd, path, text, size);

    if (length < 0 || (size_t)length == size)
        return false;
    text[length] = '\0';
    return true;
}

int directory_make(const char *path, mode_t mode, struct error *err)
{
    _auto_free_ char *parent = xstrdup(path);

    for (char *slash = strchr(parent, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (*parent && slash[1] && mkdir(parent, 0755) < 0 && errno != EEXIST)
            return fail_errno(err, "create %s", parent);
        *slash = '/';
    }
    if (mkdir(path, mode) < 0)
        return errno == EEXIST ? 0 : fail_errno(err, "create %s", path);
    return chmod(path, mode) < 0 ? fail_errno(err, "set the mode of %s", path) : 0;
}

const char *directory_next(DIR *directory)
{
    for (struct dirent *entry; directory && (errno = 0, entry = readdir(directory));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    return NULL;
}

void close_directory(DIR **directory)
{
    if (*directory)
        closedir(take_ptr(directory));
}
