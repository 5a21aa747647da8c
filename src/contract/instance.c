#include "contract/instance.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

const struct option_spec instance_options[] = {
    {OPTION_PATH, offsetof(struct instance_settings, data), "data", .placeholder = "DIR",
     .fallback = "/var/lib/areia", .help = "The server's data folder"},
    {OPTION_TEXT, offsetof(struct instance_settings, database), "database", .placeholder = "URL",
     .help = "The PostgreSQL database of a cluster; a node remembers it"},
    {0},
};

static void name_after_data_folder(struct instance *instance)
{
    unsigned char digest[crypto_hash_sha256_BYTES];
    char name[17];

    crypto_hash_sha256(digest, (const unsigned char *)instance->data, strlen(instance->data));
    sodium_bin2hex(name, sizeof name, digest, sizeof name / 2);
    (void)snprintf(instance->run, sizeof instance->run, INSTANCE_RUN_ROOT "/%s", name);
    instance->name = instance->run + sizeof INSTANCE_RUN_ROOT;
}

int instance_open(const struct instance_settings *settings, bool create, struct instance *instance,
                  struct error *err)
{
    if (geteuid() != 0)
        return fail(err, -EPERM, "this command needs root; run it with sudo");
    if (sodium_init() < 0)
        return fail(err, -EIO, "libsodium cannot start");
    umask(022);
    *instance = (struct instance){.database = settings->database};
    if (create && directory_make(settings->data, 0700, err) < 0)
        return err->code;

    _auto_free_ char *data = realpath(settings->data, NULL);
    if (!data)
        return fail_errno(err, "open the data folder %s", settings->data);
    if (!slice_copy(slice_of(data), instance->data, sizeof instance->data))
        return fail(err, -ENAMETOOLONG, "the path of the data folder is too long");
    name_after_data_folder(instance);

    return directory_make(instance->run, 0711, err);
}

char *instance_supervisor_socket(const struct instance *instance)
{
    return xasprintf("%s/supervisor.sock", instance->run);
}

char *instance_guest_socket(const struct instance *instance, const char *id)
{
    return xasprintf("%s/guests/%s", instance->run, id);
}

char *instance_monitor_socket(const struct instance *instance, const char *id)
{
    return xasprintf("%s/guests/%s.vm", instance->run, id);
}

int instance_unshare_mounts(struct error *err)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return fail_errno(err, "make a mount namespace");
    return 0;
}

static int become(uid_t id, gid_t extra_group, struct error *err)
{
    pid_t parent = getppid();
    int death_signal = 0;

    /* Changing the uid clears the parent-death signal, and all capabilities. */
    prctl(PR_GET_PDEATHSIG, &death_signal);
    if (chdir("/") < 0 || setgroups(1, &extra_group) < 0 || setresgid(id, id, id) < 0 ||
        setresuid(id, id, id) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, death_signal) < 0)
        return fail_errno(err, "give up root");
    if (death_signal && getppid() != parent)
        return fail(err, -ESRCH, "the supervisor has gone");
    return 0;
}

int instance_become_gateway(const struct instance *instance, struct error *err)
{
    _auto_free_ char *store = xasprintf("%s/store", instance->data);
    _auto_free_ char *view = xasprintf("%s/store", instance->run);

    /* The way to the data folder may be closed to everyone but root. */
    if (directory_make(store, 0700, err) < 0 || directory_make(view, 0700, err) < 0 ||
        instance_unshare_mounts(err) < 0)
        return err->code;
    if (chown(store, UID_GATEWAY, UID_GATEWAY) < 0 || mount(store, view, NULL, MS_BIND, NULL) < 0)
        return fail_errno(err, "hand %s to the gateway", store);
    return become(UID_GATEWAY, UID_EGRESS, err);
}

int instance_become_egress(const struct instance *instance, struct error *err)
{
    _auto_free_ char *home = xasprintf("%s/egress", instance->run);

    if (directory_make(home, 0750, err) < 0)
        return err->code;
    if (chown(home, UID_EGRESS, UID_EGRESS) < 0)
        return fail_errno(err, "hand %s to egress", home);
    return become(UID_EGRESS, UID_EGRESS, err);
}

int instance_read_address(const struct instance *instance, char *address, size_t size,
                          struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/address", instance->data);

    int r = file_read_text(AT_FDCWD, path, address, size, err);
    if (r == -ENOENT)
        return fail(err, r, "no server has run on %s yet; start `areia serve`", instance->data);
    address[strcspn(address, "\n")] = '\0';
    return r;
}

int instance_write_address(const struct instance *instance, const char *address, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/address", instance->data);
    _auto_free_ char *line = xasprintf("%s\n", address);
    char stored[256];

    /* A server must start on a full disk too, or nobody could delete anything. */
    if (file_read_text(AT_FDCWD, path, stored, sizeof stored, err) == 0 &&
        strcmp(stored, line) == 0)
        return 0;
    return file_replace(path, slice_of(line), 0600, false, err);
}
