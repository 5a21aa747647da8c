#include "supervisor/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fscrypt.h>
#include <linux/loop.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/random.h"
#include "base/subprocess.h"

#define BLOCK_BYTES 4096
#define ATTACH_TRIES 100
#define DEVICE_PATH_SIZE sizeof "/dev/loop2147483647"

static int create_sparse(const char *path, uint32_t size_mb, int *ret_fd, struct error *err)
{
    _auto_close_ int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, (off_t)(size_mb * MIB)) < 0)
        return fail_errno(err, "create %s", path);

    *ret_fd = take_fd(&fd);
    return 0;
}

/* The disk never outlives a boot, so it needs no journal, backups or checksums. */
static int make_file_system(const char *path, struct error *err)
{
    const char *argv[] = {
        "mkfs.ext4",
        "-qF",
        "-b4096",
        "-I256",
        "-i16384",
        "-m0",
        "-G4096",
        "-Onone,extent,dir_index,dir_nlink,filetype,ext_attr,large_file,huge_file,extra_isize,"
        "ea_inode,flex_bg,sparse_super,sparse_super2,uninit_bg,encrypt",
        "-Elazy_itable_init=1,num_backup_sb=0,nodiscard",
        path,
        NULL};
    return subprocess_run(argv, -1, err);
}

int disk_format(const char *path, uint32_t size_mb, struct error *err)
{
    _auto_close_ int fd = -1;
    return create_sparse(path, size_mb, &fd, err) < 0 ? err->code : make_file_system(path, err);
}

static int copy_blank(const char *blank, int image_fd, struct error *err)
{
    _auto_close_ int fd = open(blank, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "open %s", blank);

    for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0;) {
        off_t hole = lseek(fd, at, SEEK_HOLE);
        if (hole < 0 || lseek(image_fd, at, SEEK_SET) < 0 ||
            sendfile(image_fd, fd, &at, (size_t)(hole - at)) <= 0)
            return fail_errno(err, "copy a blank disk");
    }
    return errno == ENXIO ? 0 : fail_errno(err, "read %s", blank);
}

static int attach_loop(int image_fd, char device[static DEVICE_PATH_SIZE], int *ret_loop_fd,
                       struct error *err)
{
    struct loop_config config = {
        .fd = (uint32_t)image_fd,
        .block_size = BLOCK_BYTES,
        .info.lo_flags = LO_FLAGS_AUTOCLEAR,
    };
    _auto_close_ int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    if (control < 0)
        return fail_errno(err, "open /dev/loop-control");

    /* Another process may take a free device first. The lock settles that among our own. */
    flock(control, LOCK_EX);
    for (int tries = 0; tries < ATTACH_TRIES; tries++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number < 0)
            return fail_errno(err, "find a free loop device");

        (void)snprintf(device, DEVICE_PATH_SIZE, "/dev/loop%d", number);
        _auto_close_ int fd = open(device, O_RDWR | O_CLOEXEC);
        if (fd >= 0 && ioctl(fd, LOOP_CONFIGURE, &config) == 0) {
            *ret_loop_fd = take_fd(&fd);
            return 0;
        }
        if (errno != EBUSY && errno != ENXIO)
            break;
    }
    return fail_errno(err, "attach %s", device);
}

static int mount_detached(const char *device, int *ret_mount_fd, struct error *err)
{
    /* "discard" gives deleted files' space back to the host. */
    static const char *const flags[] = {"nobarrier", "noinit_itable", "discard",
                                        "no_prefetch_block_bitmaps"};

    _auto_close_ int context = fsopen("ext4", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", device, 0) < 0)
        return fail_errno(err, "prepare to mount %s", device);
    for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
        if (fsconfig(context, FSCONFIG_SET_FLAG, flags[i], NULL, 0) < 0)
            return fail_errno(err, "set the ext4 option %s", flags[i]);

    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
        (*ret_mount_fd = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NODEV)) < 0)
        return fail_errno(err, "mount %s", device);
    return 0;
}

static int make_secret_folder(int mount_fd, struct error *err)
{
    union {
        struct fscrypt_add_key_arg head;
        uint8_t bytes[sizeof(struct fscrypt_add_key_arg) + FSCRYPT_MAX_KEY_SIZE];
    } key = {.bytes = {0}};
    struct fscrypt_policy_v2 policy = {
        .version = FSCRYPT_POLICY_V2,
        .contents_encryption_mode = FSCRYPT_MODE_AES_256_XTS,
        .filenames_encryption_mode = FSCRYPT_MODE_AES_256_CTS,
        .flags = FSCRYPT_POLICY_FLAGS_PAD_32,
    };

    if (mkdirat(mount_fd, DISK_SECRET_FOLDER, 0700) < 0)
        return fail_errno(err, "create the encrypted folder");
    _auto_close_ int folder = openat(mount_fd, DISK_SECRET_FOLDER, O_RDONLY | O_CLOEXEC);
    if (folder < 0)
        return fail_errno(err, "open the encrypted folder");

    key.head.key_spec.type = FSCRYPT_KEY_SPEC_TYPE_IDENTIFIER;
    key.head.raw_size = FSCRYPT_MAX_KEY_SIZE;
    random_bytes(key.bytes + sizeof key.head, FSCRYPT_MAX_KEY_SIZE);
    int r = ioctl(folder, FS_IOC_ADD_ENCRYPTION_KEY, &key);
    explicit_bzero(key.bytes + sizeof key.head, FSCRYPT_MAX_KEY_SIZE);
    if (r < 0)
        return fail_errno(err, "add an fscrypt key");

    memcpy(policy.master_key_identifier, key.head.key_spec.u.identifier,
           sizeof policy.master_key_identifier);
    if (ioctl(folder, FS_IOC_SET_ENCRYPTION_POLICY, &policy) < 0)
        return fail_errno(err, "encrypt the disk");
    return 0;
}

int disk_create(const char *path, uint32_t size_mb, const char *blank, int *ret_mount_fd,
                struct error *err)
{
    _auto_close_ int image = -1, loop = -1, mount_fd = -1;
    char device[DEVICE_PATH_SIZE];

    if (create_sparse(path, size_mb, &image, err) < 0)
        return err->code;
    /* The loop device keeps this open file, and so its lock, until it lets go of the image. */
    if (flock(image, LOCK_EX) < 0)
        return fail_errno(err, "lock %s", path);

    /* Attaching syncs the file, so it is filled afterwards. */
    if (attach_loop(image, device, &loop, err) < 0 ||
        (blank ? copy_blank(blank, image, err) : make_file_system(path, err)) < 0)
        return err->code;
    /* udev may have read the device while it was still empty. */
    if (ioctl(loop, BLKFLSBUF) < 0)
        return fail_errno(err, "flush %s", device);
    if (mount_detached(device, &mount_fd, err) < 0 || make_secret_folder(mount_fd, err) < 0)
        return err->code;

    *ret_mount_fd = take_fd(&mount_fd);
    return 0;
}

int disk_erase(const char *path, struct error *err)
{
    _auto_close_ int image = open(path, O_RDONLY | O_CLOEXEC);
    if (image < 0 && errno == ENOENT)
        return 0;
    if (image < 0 || flock(image, LOCK_EX) < 0 || unlink(path) < 0)
        return fail_errno(err, "erase %s", path);
    return 0;
}
