/* What the host can take: admission, and the reserves that keep the host itself alive. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "supervisor/state.h"

#define MEMORY_RESERVE_PERCENT 5
#define FRESH_SANDBOX_MB 8 /* what one takes of the host before it has work, or a little more */
#define TASK_RESERVE_PERCENT 25
/* More than a host's disk takes in a millisecond. It sets how soon to look again. */
#define DISK_MB_PER_MS 4
#define DISK_CHECK_MIN_MS 20
#define DISK_FREEING_MS 10000

static uint64_t read_number(const char *path, const char *after)
{
    char text[256];
    struct error ignored;

    file_read_text(AT_FDCWD, path, text, sizeof text, &ignored);
    const char *found = strstr(text, after);
    return found ? strtoull(found + strlen(after), NULL, 10) : 0;
}

void capacity_measure_host(struct supervisor *supervisor, struct cgroup_limits *ret_total)
{
    uint64_t tasks = MIN(read_number("/proc/sys/kernel/pid_max", ""),
                         read_number("/proc/sys/kernel/threads-max", ""));
    cpu_set_t cpus;

    supervisor->host_cpus = sched_getaffinity(0, sizeof cpus, &cpus) == 0
                                ? (uint32_t)CPU_COUNT(&cpus)
                                : (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);
    supervisor->host_memory_mb = read_number("/proc/meminfo", "MemTotal:") / KIB;
    *ret_total = (struct cgroup_limits){
        .memory_bytes = supervisor->host_memory_mb * MIB / 100 * (100 - MEMORY_RESERVE_PERCENT),
        .tasks = tasks * (100 - TASK_RESERVE_PERCENT) / 100,
    };
}

/* What sandboxes may still write before the reserve is reached. */
static int64_t spare_disk_mb(const struct supervisor *supervisor)
{
    _auto_free_ char *disks = xasprintf("%s/disks", supervisor->site.instance->data);
    struct statvfs volume;

    if (statvfs(disks, &volume) < 0)
        return -1;
    return (int64_t)(volume.f_bavail * volume.f_frsize / MIB) -
           supervisor->settings->disk_reserve_mb;
}

int capacity_check_reserves(const struct supervisor *supervisor, struct error *err)
{
    uint64_t available_mb = read_number("/proc/meminfo", "MemAvailable:") / KIB;

    if (available_mb < supervisor->host_memory_mb * MEMORY_RESERVE_PERCENT / 100)
        return fail(err, -EBUSY, "the host is full: only %" PRIu64 " MB of memory are free",
                    available_mb);
    if (spare_disk_mb(supervisor) < 0)
        return fail(err, -EBUSY,
                    "the host is full: its disk has less than %" PRId64
                    " MB free (--disk-reserve-mb)",
                    supervisor->settings->disk_reserve_mb);
    return 0;
}

static int check_size(const struct supervisor *supervisor, const struct sandbox_size *size,
                      struct error *err)
{
    uint32_t cpus = MIN(MAX(supervisor->host_cpus, SANDBOX_DEFAULT_CPU), SANDBOX_MAX_CPU);
    uint64_t memory_mb =
        MIN(MAX(supervisor->host_memory_mb, SANDBOX_DEFAULT_MEMORY_MB), SANDBOX_MAX_MEMORY_MB);

    if (size->cpu < 1 || size->cpu > cpus)
        return fail(err, -EINVAL, "a sandbox on this host can have 1 to %u CPUs", cpus);
    if (size->memory_mb < SANDBOX_MIN_MEMORY_MB || size->memory_mb > memory_mb)
        return fail(err, -EINVAL, "a sandbox on this host can have %d to %" PRIu64 " MB of memory",
                    SANDBOX_MIN_MEMORY_MB, memory_mb);
    if (size->disk_mb < SANDBOX_MIN_DISK_MB || size->disk_mb > SANDBOX_MAX_DISK_MB)
        return fail(err, -EINVAL, "a sandbox can have %d to %u MB of disk", SANDBOX_MIN_DISK_MB,
                    SANDBOX_MAX_DISK_MB);
    return 0;
}

static bool holds_a_place(const struct sandbox *sandbox)
{
    return sandbox->record.phase == PHASE_RUNNING || sandbox->creator >= 0;
}

/* How many more of this size the settings allow, or else -EBUSY. */
static int count_places(const struct supervisor *supervisor, const struct sandbox_size *size,
                        struct error *err)
{
    const struct supervisor_settings *settings = supervisor->settings;
    int64_t places = settings->max_sandboxes;
    int64_t cpus = settings->cpu_overcommit * supervisor->host_cpus;
    int64_t memory_mb = settings->memory_overcommit * (int64_t)supervisor->host_memory_mb;

    for (size_t i = 0; i < supervisor->sandbox_count; i++) {
        const struct sandbox *sandbox = supervisor->sandboxes[i];
        if (holds_a_place(sandbox)) {
            places--;
            cpus -= sandbox->record.spec.size.cpu;
            memory_mb -= sandbox->record.spec.size.memory_mb;
        }
    }

    if (places < 1)
        return fail(err, -EBUSY,
                    "the host is full: it runs %" PRId64 " sandboxes (--max-sandboxes)",
                    settings->max_sandboxes);
    if (settings->cpu_overcommit && (places = MIN(places, cpus / size->cpu)) < 1)
        return fail(err, -EBUSY, "the host is full: its CPUs are all promised (--cpu-overcommit)");
    if (settings->memory_overcommit && (places = MIN(places, memory_mb / size->memory_mb)) < 1)
        return fail(err, -EBUSY,
                    "the host is full: its memory is all promised (--memory-overcommit)");
    return (int)places;
}

int capacity_admit(const struct supervisor *supervisor, const struct sandbox_size *size,
                   struct error *err)
{
    if (check_size(supervisor, size, err) < 0 || count_places(supervisor, size, err) < 0)
        return err->code;
    return capacity_check_reserves(supervisor, err);
}

/* A host that was told to emulate is taken to want VMs. */
static uint32_t offered_isolations(const struct supervisor *supervisor)
{
    bool has_vms =
        slice_is(slice_of(supervisor->settings->vm_accel), "tcg") || access("/dev/kvm", W_OK) == 0;

    if (supervisor->site.instance->least_isolation == ISOLATION_MICROVM)
        return 1U << ISOLATION_MICROVM;
    return 1U << ISOLATION_NAMESPACE | (uint32_t)has_vms << ISOLATION_MICROVM;
}

struct host_room capacity_room(const struct supervisor *supervisor)
{
    const struct sandbox_size usual = {SANDBOX_DEFAULT_CPU, SANDBOX_DEFAULT_MEMORY_MB,
                                       SANDBOX_DEFAULT_DISK_MB};
    int64_t free_mb = (int64_t)(read_number("/proc/meminfo", "MemAvailable:") / KIB);
    int64_t spare_mb = free_mb - (int64_t)supervisor->host_memory_mb * MEMORY_RESERVE_PERCENT / 100;
    int64_t taken = 0;
    struct error full;

    for (size_t i = 0; i < supervisor->sandbox_count; i++)
        taken += holds_a_place(supervisor->sandboxes[i]);
    int places =
        capacity_check_reserves(supervisor, &full) ?: count_places(supervisor, &usual, &full);
    return (struct host_room){
        .sandboxes = taken,
        .more = MAX(MIN(places, spare_mb / FRESH_SANDBOX_MB), 0),
        .free_mb = free_mb,
        .isolations = offered_isolations(supervisor),
    };
}

/* Whether the last sandbox that was ended for space is about to give it back. */
static bool is_freeing_disk(const struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->sandbox_count; i++) {
        const struct record *record = &supervisor->sandboxes[i]->record;
        if (record->status.cause == END_DISK_FULL && record->phase != PHASE_ERASED &&
            clock_unix_ms() < record->status.ended_unix_ms + DISK_FREEING_MS)
            return true;
    }
    return false;
}

/* Sparse images promise more than the host has, and a write that it cannot hold is lost without
 * a word. So the largest writer is ended while half of the reserve is still there. */
void capacity_guard_disk(struct supervisor *supervisor)
{
    int64_t headroom_mb = spare_disk_mb(supervisor) + supervisor->settings->disk_reserve_mb / 2;
    struct sandbox *largest = NULL;
    blkcnt_t most_blocks =
        (blkcnt_t)(SANDBOX_MIN_DISK_MB * MIB / S_BLKSIZE); /* less frees nothing */

    if (supervisor->in_phase[PHASE_RUNNING] == 0)
        return;
    loop_wake_by(supervisor, deadline_in(MAX(headroom_mb / DISK_MB_PER_MS, DISK_CHECK_MIN_MS)));
    if (headroom_mb >= 0 || is_freeing_disk(supervisor))
        return;

    for (size_t i = 0; i < supervisor->sandbox_count; i++) {
        struct sandbox *sandbox = supervisor->sandboxes[i];
        _auto_free_ char *path = site_disk_path(&supervisor->site, sandbox->record.status.id);
        struct stat image;

        if (sandbox->record.phase == PHASE_RUNNING && !sandbox->record.status.frozen &&
            stat(path, &image) == 0 && image.st_blocks > most_blocks) {
            largest = sandbox;
            most_blocks = image.st_blocks;
        }
    }
    if (largest) {
        log_warning("the host's disk is nearly full; ending %s", largest->record.status.id);
        sandbox_end(supervisor, largest, END_DISK_FULL);
    }
}
