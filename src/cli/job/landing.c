#include "cli/job/landing.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/random.h"
#include "job/request.h"

#define DRAFT_PREFIX ".areia-"

int landing_open(struct landing *landing, const char *folder, int64_t bytes_max, struct error *err)
{
    if (directory_make(folder, 0755, err) < 0)
        return err->code;
    landing->bytes_left = bytes_max;
    landing->root_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return landing->root_fd < 0 ? fail_errno(err, "open %s", folder) : 0;
}

static void drop_draft(struct landing *landing)
{
    if (landing->fd >= 0)
        unlinkat(landing->folder_fd, landing->draft, 0);
    close_fd(&landing->fd);
    close_fd(&landing->folder_fd);
}

void landing_close(struct landing *landing)
{
    drop_draft(landing);
    close_fd(&landing->root_fd);
}

static int descend(struct landing *landing, struct error *err)
{
    if (mkdirat(landing->folder_fd, landing->name, 0777) < 0 && errno != EEXIST)
        return fail_errno(err, "create its folder");

    _auto_close_ int parent = take_fd(&landing->folder_fd);
    landing->folder_fd =
        openat(parent, landing->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return landing->folder_fd < 0 ? fail_errno(err, "enter its folder") : 0;
}

/* Sets `folder_fd` and `name`. */
static int find_place(struct landing *landing, struct slice path, struct error *err)
{
    struct slice name = {0};

    drop_draft(landing);
    landing->folder_fd = fcntl(landing->root_fd, F_DUPFD_CLOEXEC, 0);
    do {
        slice_take_field(&path, '/', &name);
        if (!job_name_is_plain(name) || !slice_copy(name, landing->name, sizeof landing->name))
            return fail(err, -EPERM, "the path is not a plain one");
        /* Git runs what its hooks and its settings name, so this would be a way out. */
        if (slice_is_nocase(name, ".git"))
            return fail(err, -EPERM, "a job may not write to .git here");
    } while (path.len > 0 && descend(landing, err) == 0);
    return path.len > 0 ? err->code : 0;
}

static int publish_if_whole(struct landing *landing, struct error *err)
{
    if (landing->missing > 0)
        return 0;
    if (renameat(landing->folder_fd, landing->draft, landing->folder_fd, landing->name) < 0)
        return fail_errno(err, "create");
    close_fd(&landing->fd);
    return 0;
}

static int start_file(struct landing *landing, const json_t *event, struct error *err)
{
    mode_t mode = json_integer_value(json_field(event, "mode")) & S_IXUSR ? 0777 : 0666;
    char random[17];

    landing->missing = json_integer_value(json_field(event, "size"));
    if (landing->missing < 0 || landing->missing > landing->bytes_left)
        return fail(err, -EFBIG, "there is more to copy than --max-size-mb allows");
    landing->bytes_left -= landing->missing;

    random_text(random, sizeof random, RANDOM_HEX);
    (void)snprintf(landing->draft, sizeof landing->draft, DRAFT_PREFIX "%s", random);
    landing->fd =
        openat(landing->folder_fd, landing->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return landing->fd < 0 ? fail_errno(err, "create") : publish_if_whole(landing, err);
}

int landing_write(struct landing *landing, struct slice bytes, struct error *err)
{
    if ((int64_t)bytes.len > landing->missing)
        return fail(err, -EBADMSG, "its data is longer than its size");
    landing->missing -= (int64_t)bytes.len;

    int r = fd_write_all(landing->fd, bytes, NO_DEADLINE);
    return r < 0 ? fail_code(err, r, "write") : publish_if_whole(landing, err);
}

static int add_data(struct landing *landing, struct slice text, struct error *err)
{
    _auto_buffer_ struct buffer bytes = BUFFER(text.len);

    if (!base64_decode(&bytes, text))
        return fail(err, -EBADMSG, "its data is malformed");
    return landing_write(landing, buffer_slice(&bytes), err);
}

int landing_take(struct landing *landing, const json_t *event, struct error *err)
{
    struct slice type = json_slice(json_field(event, "type"));
    struct slice path = json_slice(json_field(event, "path"));
    int r;

    if (slice_is(type, "data"))
        r = landing->fd < 0 ? 0 : add_data(landing, json_slice(json_field(event, "base64")), err);
    else if ((r = find_place(landing, path, err)) == 0)
        r = slice_is(type, "file") ? start_file(landing, event, err) : descend(landing, err);
    if (r >= 0)
        return 0;

    drop_draft(landing);
    return fail_context(err, "%.200s", path.ptr ?: landing->name);
}
