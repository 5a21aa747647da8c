#include "supervisor/storage/image.h"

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
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/subprocess.h"

#define BLOCK_BYTES 4096
#define SECTOR_BYTES 512
#define ATTACH_TRIES 100
#define EXT4_IOC_SHUTDOWN _IOR('X', 125, uint32_t)
#define EXT4_GOING_FLAGS_NOLOGFLUSH 2
#define LOOP_HINT "trusted.areia.loop" /* on the image: the device that last had it */

void loop_close(struct loop *loop)
{
    close_fd(&loop->fd);
}

int image_create(const char *path, uint32_t size_mb, int *ret_fd, struct error *err)
{
    _auto_close_ int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || ftruncate(fd, (off_t)(size_mb * MIB)) < 0)
        return fail_errno(err, "create a disk image");

    *ret_fd = take_fd(&fd);
    return 0;
}

int image_format(const char *path, const char *features, struct error *err)
{
    /* All are named, so that the host's mke2fs.conf has no say. */
    _auto_free_ char *all = xasprintf("-Onone,extent,dir_index,dir_nlink,filetype,ext_attr,"
                                      "ea_inode,large_file,huge_file,extra_isize,flex_bg,"
                                      "sparse_super,encrypt,%s",
                                      features);
    const char *lazily = "-Elazy_itable_init=1,lazy_journal_init=1,num_backup_sb=0,nodiscard";
    /* With -G1, the first write prepares 8 groups of blocks and not all of them. */
    const char *argv[] = {
        "mkfs.ext4", "-qF", "-b4096", "-I256", "-i8192", "-m0", "-G1", all, lazily, path, NULL,
    };

    return subprocess_run(argv, -1, err);
}

/* Space that is reserved but unwritten counts as data once it has been read ahead into the cache.
 * So the next range is found before this one is read, or the copy would chase that to the end. */
int image_copy(int source_fd, int target_fd, struct error *err)
{
    off_t at = lseek(source_fd, 0, SEEK_DATA);

    if (at < 0 && errno != ENXIO)
        return fail_errno(err, "read a disk image");
    while (at >= 0) {
        off_t hole = lseek(source_fd, at, SEEK_HOLE);
        off_t next = hole < 0 ? -1 : lseek(source_fd, hole, SEEK_DATA);

        if (hole < 0 || (next < 0 && errno != ENXIO))
            return fail_errno(err, "read a disk image");
        while (at < hole)
            if (lseek(target_fd, at, SEEK_SET) < 0 ||
                sendfile(target_fd, source_fd, &at, (size_t)(hole - at)) <= 0)
                return fail_errno(err, "copy a disk image");
        at = next;
    }
    return 0;
}

static int open_loop(int number, struct loop *loop)
{
    (void)snprintf(loop->path, sizeof loop->path, "/dev/loop%d", number);
    return loop->fd = open(loop->path, O_RDWR | O_CLOEXEC);
}

int image_attach(int image_fd, bool direct_io, struct loop *ret_loop, struct error *err)
{
    struct loop_config config = {
        .fd = (uint32_t)image_fd,
        .block_size = BLOCK_BYTES,
        .info.lo_flags = LO_FLAGS_AUTOCLEAR | (direct_io ? LO_FLAGS_DIRECT_IO : 0),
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

        if (open_loop(number, ret_loop) >= 0 && ioctl(ret_loop->fd, LOOP_CONFIGURE, &config) == 0) {
            fsetxattr(image_fd, LOOP_HINT, &number, sizeof number, 0);
            /* Direct reads overlap with decryption only if much is asked for at once. The
             * setting stays with the device, so it is made either way. */
            ioctl(ret_loop->fd, BLKRASET, (direct_io ? 16 * MIB : 256 * KIB) / SECTOR_BYTES);
            return 0;
        }
        loop_close(ret_loop);
        if (errno != EBUSY && errno != ENXIO)
            break;
    }
    return fail_errno(err, "attach %s", ret_loop->path);
}

int image_find_loop(int image_fd, struct loop *ret_loop, struct error *err)
{
    struct loop_info64 attached;
    struct stat image;
    int number;

    /* While we have it open, the device cannot let go of the image. */
    if (fgetxattr(image_fd, LOOP_HINT, &number, sizeof number) == sizeof number &&
        fstat(image_fd, &image) == 0 && open_loop(number, ret_loop) >= 0 &&
        ioctl(ret_loop->fd, LOOP_GET_STATUS64, &attached) == 0 &&
        attached.lo_device == image.st_dev && attached.lo_inode == image.st_ino)
        return 0;

    loop_close(ret_loop);
    return fail(err, -ENXIO, "no loop device has the image");
}

int image_mount(const struct loop *loop, const char *const *flags, bool follows_links,
                int *ret_mount_fd, struct error *err)
{
    const unsigned attributes =
        MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID | (follows_links ? 0 : MOUNT_ATTR_NOSYMFOLLOW);
    _auto_close_ int context = fsopen("ext4", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", loop->path, 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_STRING, "errors", "remount-ro", 0) < 0)
        return fail_errno(err, "prepare to mount %s", loop->path);
    for (; *flags; flags++)
        if (fsconfig(context, FSCONFIG_SET_FLAG, *flags, NULL, 0) < 0)
            return fail_errno(err, "set the ext4 option %s", *flags);

    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
        (*ret_mount_fd = fsmount(context, FSMOUNT_CLOEXEC, attributes)) < 0)
        return fail_errno(err, "mount %s", loop->path);
    return 0;
}

static int add_key(int folder, const uint8_t *key, struct fscrypt_key_specifier *ret_name,
                   struct error *err)
{
    union {
        struct fscrypt_add_key_arg head;
        uint8_t bytes[sizeof(struct fscrypt_add_key_arg) + DISK_KEY_SIZE];
    } request = {.bytes = {0}};

    request.head.key_spec.type = FSCRYPT_KEY_SPEC_TYPE_IDENTIFIER;
    request.head.raw_size = DISK_KEY_SIZE;
    memcpy(request.bytes + sizeof request.head, key, DISK_KEY_SIZE);
    int r = ioctl(folder, FS_IOC_ADD_ENCRYPTION_KEY, &request);
    *ret_name = request.head.key_spec;
    explicit_bzero(&request, sizeof request);
    return r < 0 ? fail_errno(err, "add an fscrypt key") : 0;
}

static int open_secret_folder(int mount_fd, struct error *err)
{
    int fd = openat(mount_fd, IMAGE_SECRET_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? fail_errno(err, "open the encrypted folder") : fd;
}

int image_encrypt(int mount_fd, const uint8_t key[static DISK_KEY_SIZE], struct error *err)
{
    struct fscrypt_key_specifier name;
    struct fscrypt_policy_v2 policy = {
        .version = FSCRYPT_POLICY_V2,
        .contents_encryption_mode = FSCRYPT_MODE_AES_256_XTS,
        .filenames_encryption_mode = FSCRYPT_MODE_AES_256_CTS,
        .flags = FSCRYPT_POLICY_FLAGS_PAD_32,
    };

    if (mkdirat(mount_fd, IMAGE_SECRET_FOLDER, 0700) < 0)
        return fail_errno(err, "create the encrypted folder");
    _auto_close_ int folder = open_secret_folder(mount_fd, err);
    if (folder < 0 || add_key(folder, key, &name, err) < 0)
        return err->code;

    memcpy(policy.master_key_identifier, name.u.identifier, sizeof policy.master_key_identifier);
    if (ioctl(folder, FS_IOC_SET_ENCRYPTION_POLICY, &policy) < 0)
        return fail_errno(err, "encrypt the disk");
    return 0;
}

int image_unlock(int mount_fd, const uint8_t key[static DISK_KEY_SIZE], struct error *err)
{
    struct fscrypt_get_policy_ex_arg found = {.policy_size = sizeof found.policy};
    struct fscrypt_remove_key_arg added = {0};

    _auto_close_ int folder = open_secret_folder(mount_fd, err);
    if (folder < 0)
        return folder;
    if (ioctl(folder, FS_IOC_GET_ENCRYPTION_POLICY_EX, &found) < 0)
        return fail_errno(err, "read the encryption policy");
    if (add_key(folder, key, &added.key_spec, err) < 0)
        return err->code;

    /* The right key may be there already, for someone else, so being able to read shows nothing. */
    if (memcmp(added.key_spec.u.identifier, found.policy.v2.master_key_identifier,
               FSCRYPT_KEY_IDENTIFIER_SIZE) == 0)
        return 0;
    ioctl(folder, FS_IOC_REMOVE_ENCRYPTION_KEY, &added);
    return fail(err, -EKEYREJECTED, "the key is wrong");
}

int image_shut_down(int mount_fd, struct error *err)
{
    struct fscrypt_get_policy_ex_arg found = {.policy_size = sizeof found.policy};
    struct fscrypt_remove_key_arg key = {.key_spec.type = FSCRYPT_KEY_SPEC_TYPE_IDENTIFIER};

    _auto_close_ int root = openat(mount_fd, ".", O_RDONLY | O_CLOEXEC);
    _auto_close_ int folder = open_secret_folder(mount_fd, err);
    bool has_key = folder >= 0 && ioctl(folder, FS_IOC_GET_ENCRYPTION_POLICY_EX, &found) == 0;
    if (root < 0 || ioctl(root, EXT4_IOC_SHUTDOWN, &(uint32_t){EXT4_GOING_FLAGS_NOLOGFLUSH}) < 0)
        return fail_errno(err, "shut the disk down");

    /* It wipes the key, and may then fail to flush what can no longer be written. */
    memcpy(key.key_spec.u.identifier, found.policy.v2.master_key_identifier,
           FSCRYPT_KEY_IDENTIFIER_SIZE);
    if (has_key)
        ioctl(root, FS_IOC_REMOVE_ENCRYPTION_KEY_ALL_USERS, &key);
    return 0;
}
