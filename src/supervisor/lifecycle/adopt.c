/* Takes over what an earlier supervisor left: running sandboxes go on, and the rest is erased. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "supervisor/namespace/network.h"
#include "supervisor/namespace/uids.h"
#include "supervisor/state.h"
#include "supervisor/storage/disk.h"
#include "supervisor/storage/workspace.h"

static void adopt(struct supervisor *supervisor, const struct record *record)
{
    struct sandbox *sandbox = roster_add(supervisor, record);
    bool same_boot = strncmp(record->boot_id, supervisor->boot_id, BOOT_ID_SIZE) == 0;
    struct error err;

    if (record->phase == PHASE_ERASED)
        return;
    if (record->status.cause != END_NONE) {
        roster_set_phase(supervisor, sandbox, PHASE_DEAD);
        return;
    }

    int pidfd = same_boot && record->phase == PHASE_RUNNING
                    ? uids_open_process(record->root_uid, record->guest_pid)
                    : -1;
    if (pidfd < 0) {
        sandbox_end(supervisor, sandbox, same_boot ? END_GUEST_EXITED : END_HOST_RESTART);
        return;
    }
    sandbox_watch_guest(supervisor, sandbox, pidfd);
    if (!saver_mend(supervisor, sandbox) &&
        cgroup_set_frozen(&supervisor->site.cgroups, record->status.id, record->status.frozen,
                          &err) < 0)
        log_warning("%s cannot be paused: %s", record->status.id, err.message);
    _auto_free_ char *image = site_disk_path(&supervisor->site, record->status.id);
    if (disk_reopen(image, &sandbox->disk, &err) < 0)
        log_warning("the receipt of %s will list no files: %s", record->status.id, err.message);
    if (network_open_listeners(pidfd, sandbox->listeners, &err) < 0)
        log_warning("%s stays without a network: %s", record->status.id, err.message);
}

/* A builder works on for a moment after a killed supervisor has let go of its lock, by when the
 * next one may have dropped the record. */
bool sandboxes_end_strays(struct supervisor *supervisor)
{
    _auto_closedir_ DIR *groups = opendir(supervisor->site.cgroups.path[CGROUP_MEMORY]);
    bool found = false;

    for (const char *id; (id = directory_next(groups));) {
        if (!roster_is_id(id) || roster_find(supervisor, id))
            continue;
        log_warning("%s has no record; ending it", id);
        struct sandbox *stray = roster_new_named(supervisor, &(struct sandbox_spec){0}, id);
        roster_set_phase(supervisor, stray, PHASE_BUILDING);
        sandbox_end(supervisor, stray, END_KILLED);
        found = true;
    }
    return found;
}

/* Records rarely outlive a boot, but disks do. Their keys went with that boot. */
static void remove_orphaned_disks(const struct supervisor *supervisor)
{
    _auto_free_ char *path = xasprintf("%s/disks", supervisor->site.instance->data);
    _auto_closedir_ DIR *disks = opendir(path);

    for (const char *name; disks && (name = directory_next(disks));) {
        struct slice rest = slice_of(name), stem;
        char id[SANDBOX_ID_SIZE];

        if (slice_take_until(&rest, '.', &stem) && slice_is(rest, "img") &&
            slice_copy(stem, id, sizeof id) && !roster_find(supervisor, id))
            unlinkat(dirfd(disks), name, 0);
    }
}

int sandboxes_adopt(struct supervisor *supervisor, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/records", supervisor->site.instance->run);
    _auto_closedir_ DIR *records = opendir(path);
    if (!records)
        return fail_errno(err, "open %s", path);

    for (const char *id; (id = directory_next(records));) {
        struct record record;
        int r = roster_load(supervisor, id, &record, err);
        if (r == 0)
            adopt(supervisor, &record);
        else if (r != -ENODATA)
            return r;
    }
    if (errno)
        return fail_errno(err, "list %s", path);
    sandboxes_end_strays(supervisor);
    remove_orphaned_disks(supervisor);
    workspace_images_recover(supervisor->site.instance);

    if (supervisor->in_phase[PHASE_RUNNING] > 0)
        log_info("adopted %zu running sandboxes", supervisor->in_phase[PHASE_RUNNING]);
    return 0;
}
