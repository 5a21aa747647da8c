/* A VM that is being saved, and a disk that is later booted from without its memory. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "supervisor/cgroup/backend.h"
#include "supervisor/namespace/rootfs.h"
#include "supervisor/saved/parking.h"
#include "vm/init/init.h"

/* The key of the files' metadata, which is otherwise only in the guest's memory. */
#define KEY_FILE DISK "/key"

static int set_workload_frozen(const struct machine *machine, bool frozen, struct error *err)
{
    return cgroup_write(&machine->workload, CGROUP_PIDS, cgroup_v2.freezer, frozen, err);
}

/* The workload stands still too. In a copy it would otherwise run before the new seed is in, and
 * draw the same numbers as in every other. */
int shelf_freeze(const struct machine *machine, struct error *err)
{
    uint8_t key[PARKING_KEY_SIZE];

    if (set_workload_frozen(machine, true, err) < 0)
        return err->code;
    /* A guest that does not answer, or a full disk, must not keep the files from being saved. */
    if (parking_ask_key(machine->guest_pidfd, key, err) == 0)
        file_replace(KEY_FILE, BYTES_OF(key), 0600, false, err);
    return ioctl(machine->disk, FIFREEZE, 0) < 0 ? fail_errno(err, "freeze the disk") : 0;
}

void shelf_thaw_disk(const struct machine *machine)
{
    ioctl(machine->disk, FITHAW, 0);
}

int shelf_thaw_workload(const struct machine *machine, struct error *err)
{
    return set_workload_frozen(machine, false, err);
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *walk)
{
    (void)file, (void)type, (void)walk;
    return remove(path);
}

void shelf_clear_overlay(void)
{
    nftw(DISK "/" IMAGE_SECRET_FOLDER "/work", remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    unlink(DISK "/" ROOTFS_TEMPLATE_LINK);
}

int shelf_return_key(const struct machine *machine, struct error *err)
{
    _auto_close_ int fd = open(KEY_FILE, O_RDONLY | O_CLOEXEC);
    uint8_t key[PARKING_KEY_SIZE];

    if (fd < 0 || read(fd, key, sizeof key) != sizeof key)
        return 0;
    return parking_give_key(machine->guest_pidfd, key, err);
}
