#include "sandbox/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"

struct journal_names {
    char older[64], newer[64];
};

static struct journal_names names_of(const char *id, enum journal_kind kind)
{
    const char *suffix = kind == JOURNAL_LOG ? "log" : "metrics";
    struct journal_names names;

    (void)snprintf(names.older, sizeof names.older, "%s.%s.old", id, suffix);
    (void)snprintf(names.newer, sizeof names.newer, "%s.%s", id, suffix);
    return names;
}

int journal_open(const struct instance *instance, int *ret_folder_fd, struct error *err)
{
    /* The number is the version of the lines' formats. */
    _auto_free_ char *path = xasprintf("%s/store/journal-1", instance->run);

    int r = directory_make(path, 0700, err);
    if (r < 0)
        return r;

    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "open %s", path);
    *ret_folder_fd = fd;
    return 0;
}

int journal_append(int folder_fd, const char *id, enum journal_kind kind, struct slice lines,
                   struct error *err)
{
    struct journal_names names = names_of(id, kind);

    _auto_close_ int fd = openat(folder_fd, names.newer, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    if (size < 0)
        return fail_errno(err, "open %s", names.newer);

    int r = fd_write_all(fd, lines, NO_DEADLINE);
    if (r < 0 && ftruncate(fd, size) < 0)
        return fail_errno(err, "take a partial line off %s", names.newer);
    if (r < 0)
        return fail_code(err, r, "write %s", names.newer);

    if ((size_t)size + lines.len >= JOURNAL_FILE_MAX &&
        renameat(folder_fd, names.newer, folder_fd, names.older) < 0)
        return fail_errno(err, "rotate %s", names.newer);
    return 0;
}

int journal_read(int folder_fd, const char *id, enum journal_kind kind, struct buffer *lines,
                 struct error *err)
{
    struct journal_names names = names_of(id, kind);

    int r = file_read(folder_fd, names.older, lines, err);
    if (r >= 0 || r == -ENOENT)
        r = file_read(folder_fd, names.newer, lines, err);
    return r >= 0 || r == -ENOENT ? 0 : r;
}

void journal_remove(int folder_fd, const char *id)
{
    for (enum journal_kind kind = JOURNAL_LOG; kind <= JOURNAL_METRICS; kind++) {
        struct journal_names names = names_of(id, kind);

        unlinkat(folder_fd, names.older, 0);
        unlinkat(folder_fd, names.newer, 0);
    }
}
