#include "cli/job/parcel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/thread.h"
#include "cli/client/output.h"
#include "cli/client/tree.h"
#include "cli/job/credentials.h"

static bool is_file_at(const struct stat *st, const char *path)
{
    struct stat other;

    return stat(path, &other) == 0 && other.st_dev == st->st_dev && other.st_ino == st->st_ino;
}

static bool admits(const void *context, const char *path, const struct stat *st)
{
    if (!looks_like_credentials(path, st))
        return true;
    for (const char *const *named = context; *named; named++)
        if (is_file_at(st, *named))
            return true;

    _auto_free_ char *shown = output_printable(slice_of(path));
    fprintf(stderr, "areia: left out %s: it may hold credentials; name it to send it\n", shown);
    return false;
}

void parcel_list_names(const char *path, json_t *names)
{
    _auto_free_ char *own = tree_name_of(path);
    _auto_closedir_ DIR *folder = *own ? NULL : opendir(path);

    for (const char *name = *own ? own : directory_next(folder); name;
         name = directory_next(folder))
        json_array_append_new(names, json_from_bytes(slice_of(name)));
}

static int check_paths(const char *const *paths, struct error *err)
{
    for (const char *const *path = paths; *path; path++) {
        _auto_free_ char *name = tree_name_of(*path);
        struct stat st;

        if (stat(*path, &st) < 0)
            return fail_errno(err, "%s", *path);
        if (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode))
            return fail(err, -EINVAL, "%s is neither a file nor a folder", *path);
        for (const char *const *earlier = paths; *name && earlier < path; earlier++) {
            _auto_free_ char *other = tree_name_of(*earlier);
            if (strcmp(name, other) == 0 && !is_file_at(&st, *earlier))
                return fail(err, -EINVAL, "%s and %s would have the same name", *earlier, *path);
        }
    }
    return 0;
}

static void *pack(void *context)
{
    struct parcel *parcel = context;
    const struct tree_filter filter = {admits, parcel->paths};
    struct tree_totals totals = {0};

    int r = fd_write_all(parcel->ends[1], slice_of(parcel->line), NO_DEADLINE);
    parcel->result =
        r < 0 ? -EPIPE
              : tree_pack_named(parcel->paths, &filter, parcel->ends[1], &totals, &parcel->err);
    close_fd(&parcel->ends[1]);
    return NULL;
}

/* An archive that ends early may look whole, and the job must not run on a part of its inputs. */
static ssize_t read_body(void *context, char *bytes, size_t size)
{
    const struct parcel *parcel = context;
    ssize_t count = TEMP_FAILURE_RETRY(read(parcel->ends[0], bytes, size));

    return count == 0 && parcel->result < 0 ? -1 : count;
}

int parcel_open(struct parcel *parcel, const json_t *request, const char *const *paths,
                struct error *err)
{
    _auto_free_ char *text = json_to_text(request);

    if (check_paths(paths, err) < 0)
        return err->code;
    if (pipe2(parcel->ends, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");
    fcntl(parcel->ends[0], F_SETPIPE_SZ, (int)MIB);

    parcel->paths = paths;
    parcel->line = xasprintf("%s\n", text);
    parcel->body = fopencookie(parcel, "r", (cookie_io_functions_t){.read = read_body});
    int r = parcel->body ? thread_start(pack, parcel, &parcel->packer) : -ENOMEM;
    if (r == 0)
        return 0;

    if (parcel->body)
        fclose(parcel->body);
    close_fd(&parcel->ends[0]);
    close_fd(&parcel->ends[1]);
    free(parcel->line);
    return fail_code(err, r, "start packing");
}

int parcel_close(struct parcel *parcel, struct error *err)
{
    fclose(parcel->body);
    close_fd(&parcel->ends[0]);
    pthread_join(parcel->packer, NULL);
    free(parcel->line);
    if (parcel->result == 0 || parcel->result == -EPIPE)
        return 0;
    *err = parcel->err;
    return err->code;
}
