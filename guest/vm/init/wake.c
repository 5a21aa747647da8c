/* What makes a copy of the snapshot a machine of its own, and keeps it in step with the host. */
#include <errno.h>
#include <fcntl.h>
#include <linux/random.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/statfs.h>
#include <time.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "supervisor/cgroup/backend.h"
#include "supervisor/saved/parking.h"
#include "vm/init/init.h"

#define EXT4_IOC_RESIZE_FS _IOW('f', 16, uint64_t)
#define DISK_BLOCK_BYTES 4096
#define HUGE_PAGE_MB 2
#define GUEST_PATIENCE_MS 10000
#define CLOCK_SLACK_MS 20

static int reseed(const struct note *wake, struct error *err)
{
    struct {
        int entropy_bits, size;
        uint8_t seed[sizeof wake->wake.seed];
    } input = {8 * sizeof input.seed, sizeof input.seed};

    memcpy(input.seed, wake->wake.seed, sizeof input.seed);
    _auto_close_ int fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, RNDADDENTROPY, &input) < 0 || ioctl(fd, RNDRESEEDCRNG) < 0)
        return fail_errno(err, "reseed the random numbers");
    return 0;
}

/* A note is older than it seems by its time on the way, so it can only show that we are behind. */
void wake_follow_clock(const struct note *ping)
{
    int64_t now = clock_unix_ms(), right = MAX(ping->unix_ms, now - ping->ahead_ms);

    if (right > now + CLOCK_SLACK_MS || right < now - CLOCK_SLACK_MS)
        clock_settime(CLOCK_REALTIME, &(struct timespec){right / 1000, right % 1000 * 1000000});
}

static int show_cpus(uint32_t count, struct error *err)
{
    if (mount(NULL, STAGE "/root/sys", NULL, MS_REMOUNT | MS_BIND, NULL) < 0)
        return fail_errno(err, "unlock the sandbox's /sys");
    _auto_free_ char *range = count > 1 ? xasprintf("0-%u\n", count - 1) : xstrdup("0\n");
    return file_replace(STAGE "/root/sys/devices/system/cpu/online", slice_of(range), 0444, false,
                        err);
}

/* Memory beyond the sandbox's size is set aside as huge pages, which nothing touches. The host
 * would end a VM that spread its data over more than it pays for. */
static int take_size(const struct machine *machine, const struct sandbox_size *size,
                     struct error *err)
{
    const struct sandbox_size *booted = &machine->plan.machine;
    const uint32_t spare_mb = booted->memory_mb - size->memory_mb;
    /* The host limits the CPU. A quota here would charge a pause to whatever was running, and
     * then hold the workload back for as long again. */
    const struct cgroup_limits limits = {size->memory_mb * MIB, WORKLOAD_TASKS};
    uint64_t blocks = size->disk_mb * MIB / DISK_BLOCK_BYTES;

    if (ioctl(machine->disk, EXT4_IOC_RESIZE_FS, &blocks) < 0)
        return fail_errno(err, "grow the disk");
    if ((spare_mb > 0 && file_printf(AT_FDCWD, "/proc/sys/vm/nr_hugepages", err, "%u",
                                     spare_mb / HUGE_PAGE_MB) < 0) ||
        (size->cpu != booted->cpu && show_cpus(size->cpu, err) < 0))
        return err->code;
    return cgroup_v2.limit(&machine->workload, &limits, err);
}

/* As after a checkpoint on the host, with no descriptors to hand back. */
static int tell_guest_its_id(const struct machine *machine, const char *id, struct error *err)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(err, "make a socket for the guest");
    _auto_close_ int ours = pair[0];
    shutdown(ours, SHUT_WR);
    int r = parking_resume(machine->guest_pidfd, pair[1], id, err);
    close_fd(&pair[1]);
    fd_wait(ours, POLLRDHUP, deadline_in(GUEST_PATIENCE_MS));
    return r;
}

int wake_up(struct machine *machine, const struct note *wake, struct error *err)
{
    const char *child_id = wake->wake.child_id;

    wake_follow_clock(wake);
    if (reseed(wake, err) < 0)
        return err->code;
    if (machine->has_woken)
        return *child_id ? tell_guest_its_id(machine, child_id, err) : 0;

    machine->has_woken = true;
    return take_size(machine, &wake->wake.size, err) ?: warmers_finish(&machine->warmers, err);
}

void wake_read_usage(const struct machine *machine, struct sandbox_usage *usage)
{
    struct statfs disk;

    cgroup_v2.read_usage(&machine->workload, usage);
    usage->cpu_ns = 0; /* the host counts that */
    usage->memory_bytes -= MIN(usage->memory_bytes, usage->memory_cache_bytes);
    if (fstatfs(machine->disk, &disk) == 0) {
        usage->disk_total_bytes = disk.f_blocks * (uint64_t)disk.f_bsize;
        usage->disk_used_bytes = (disk.f_blocks - disk.f_bfree) * (uint64_t)disk.f_bsize;
    }
}
