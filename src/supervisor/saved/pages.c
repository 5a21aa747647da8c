#include "supervisor/saved/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"

#define PREDECESSOR "parent"
#define LARGE_KB 8192
#define PREFETCH_STEP ((off_t)(2 * MIB))
#define PREFETCH_MAX (1024 * MIB) /* more might leave the cache before its turn */

/* CRIU maps ahead as writable, which the kernel refuses for a reservation larger than the host's
 * memory. Half of it leaves room for a move to a smaller host. */
static bool is_worth_marking(const struct process *process)
{
    struct sysinfo host;

    return process->anonymous_kb >= LARGE_KB && sysinfo(&host) == 0 &&
           process->mapped_kb * KIB <= host.totalram * host.mem_unit / 2;
}

static int link_into_predecessor(int memory, const char *name, struct error *err)
{
    _auto_free_ char *link = xasprintf(PREDECESSOR "/%s", name);

    return linkat(memory, name, memory, link, 0) < 0 ? fail_errno(err, "link %s", name) : 0;
}

int pages_mark_large(const struct survey *survey, int memory, struct error *err)
{
    _auto_closedir_ DIR *images = fdopendir(openat(memory, ".", O_RDONLY | O_CLOEXEC));

    if (!images || mkdirat(memory, PREDECESSOR, 0755) < 0)
        return fail_errno(err, "make a folder in the saved state");
    for (const char *name; (name = directory_next(images));)
        if (slice_starts_with(slice_of(name), "pages-") &&
            link_into_predecessor(memory, name, err) < 0)
            return err->code;
    if (errno)
        return fail_errno(err, "list the saved state");

    for (size_t i = 0; i < survey->process_count; i++) {
        const struct process *process = &survey->processes[i];
        _auto_free_ char *name = xasprintf("pagemap-%d.img", process->inner_pid);

        if (is_worth_marking(process) && link_into_predecessor(memory, name, err) < 0)
            return err->code;
    }
    return 0;
}

static void prefetch(const struct saved_image *image, bool large_too)
{
    if (fork() != 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);

    DIR *images = fdopendir(openat(image->folder, SAVED_MEMORY, O_RDONLY | O_CLOEXEC));
    int64_t left = PREFETCH_MAX;
    for (const char *name; (name = directory_next(images));) {
        _auto_close_ int fd = openat(dirfd(images), name, O_RDONLY | O_CLOEXEC);
        struct stat file;

        if (fstat(fd, &file) < 0 || (!large_too && file.st_size >= (off_t)(LARGE_KB * KIB)))
            continue;
        for (off_t at = 0; at < file.st_size && left > 0; at += PREFETCH_STEP) {
            readahead(fd, at, PREFETCH_STEP);
            left -= MIN(PREFETCH_STEP, file.st_size - at);
        }
    }
    _exit(0);
}

/* Only some kernels can, for an encrypted file; the others would quietly use the cache. */
static bool can_read_directly(const struct saved_image *image)
{
    struct statx file;

    return faccessat(image->folder, SAVED_MEMORY "/" PREDECESSOR, F_OK, 0) == 0 &&
           statx(image->folder, SAVED_MEMORY "/inventory.img", 0, STATX_DIOALIGN, &file) == 0 &&
           file.stx_mask & STATX_DIOALIGN && file.stx_dio_offset_align > 0;
}

bool pages_plan_reading(const struct saved_image *image)
{
    const bool directly = !image->is_shared && can_read_directly(image);

    prefetch(image, !directly);
    return directly;
}
