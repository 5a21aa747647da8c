/* `areia doctor`: tries each thing that a sandbox needs, and says how to mend what fails. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/doctor_vm.h"
#include "confine/seccomp.h"
#include "lockdown/landlock.h"
#include "supervisor/cgroup/cgroup.h"
#include "supervisor/namespace/network.h"
#include "supervisor/payload.h"
#include "supervisor/storage/disk.h"

#define SCRATCH INSTANCE_RUN_ROOT /* covered by a tmpfs that only the probe sees */
#define LINUX_MAJOR_MIN 6

struct doctor_settings {
    const char *cache, *vm_accel;
};

/* Each probe runs in a child, so it may change its namespaces and leave things open. On success
 * it may leave a remark in err->message. */
struct check {
    const char *name;
    int (*probe)(const struct doctor_settings *settings, struct error *err);
    const char *remedy;
    bool optional;
};

static int pass(struct error *err, const char *remark)
{
    slice_copy(slice_of(remark), err->message, sizeof err->message);
    return 0;
}

static int enter_scratch(struct error *err)
{
    if (directory_make(SCRATCH, 0755, err) < 0 || instance_unshare_mounts(err) < 0)
        return err->code;
    if (mount("scratch", SCRATCH, "tmpfs", 0, NULL) < 0 || chdir(SCRATCH) < 0)
        return fail_errno(err, "mount a tmpfs");
    return 0;
}

static int probe_linux(const struct doctor_settings *settings, struct error *err)
{
    struct utsname host;

    (void)settings;
    uname(&host);
    if (strtol(host.release, NULL, 10) < LINUX_MAJOR_MIN)
        return fail(err, -ENOSYS, "%s is too old", host.release);
    return pass(err, host.release);
}

static int probe_namespaces(const struct doctor_settings *settings, struct error *err)
{
    (void)settings;
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                CLONE_NEWUTS | CLONE_NEWCGROUP) < 0)
        return fail_errno(err, "create them");
    return 0;
}

static int probe_cgroups(const struct doctor_settings *settings, struct error *err)
{
    struct cgroup own;
    char offered[256];

    (void)settings;
    if (cgroup_find_own(&own, err) < 0)
        return err->code;
    if (access(own.path[CGROUP_MEMORY], W_OK) < 0)
        return fail_errno(err, "write to %s", own.path[CGROUP_MEMORY]);
    if (!own.unified)
        return pass(err, "version 1");

    if (file_read_text(AT_FDCWD, "/sys/fs/cgroup/cgroup.controllers", offered, sizeof offered,
                       err) < 0)
        return err->code;
    if (!strstr(offered, "cpu ") || !strstr(offered, "memory") || !strstr(offered, "pids"))
        return fail(err, -ENOENT, "version 2 lacks one of the cpu, memory and pids controllers");
    return pass(err, "version 2");
}

static int probe_seccomp(const struct doctor_settings *settings, struct error *err)
{
    struct filter filter;

    (void)settings;
    if (seccomp_compile(&filter, err) < 0)
        return err->code;
    int r = confine_finish(&filter);
    return r < 0 ? fail_code(err, r, "load the filter") : 0;
}

static int probe_landlock(const struct doctor_settings *settings, struct error *err)
{
    (void)settings;
    return landlock_open(&(struct landlock){0}, err);
}

static int probe_disk(const struct doctor_settings *settings, struct error *err)
{
    int mount_fd;

    (void)settings;
    return enter_scratch(err) < 0 ? err->code
                                  : disk_create("disk", SANDBOX_MIN_DISK_MB, NULL, &mount_fd, err);
}

static int probe_overlay(const struct doctor_settings *settings, struct error *err)
{
    (void)settings;
    return fsopen("overlay", FSOPEN_CLOEXEC) < 0 ? fail_errno(err, "find overlayfs") : 0;
}

/* A namespace with a uid map, which an id-mapped mount needs. */
static int open_user_namespace(int *ret_fd, struct error *err)
{
    int status;
    pid_t child = fork();

    if (child == 0)
        _exit(unshare(CLONE_NEWUSER) < 0 || raise(SIGSTOP) != 0);
    if (child < 0 || waitpid(child, &status, WUNTRACED) < 0 || !WIFSTOPPED(status))
        return fail(err, -EPERM, "no user namespace to try it with");

    _auto_free_ char *path = xasprintf("/proc/%d", child);
    _auto_close_ int process = open(path, O_PATH | O_CLOEXEC);
    int r = file_printf(process, "uid_map", err, "0 %u 1", UID_FIRST);
    r = r ?: file_printf(process, "gid_map", err, "0 %u 1", UID_FIRST);
    *ret_fd = process < 0 ? -1 : openat(process, "ns/user", O_RDONLY | O_CLOEXEC);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return r;
}

static int probe_cache(const struct doctor_settings *settings, struct error *err)
{
    _auto_free_ char *folder = xstrdup(settings->cache);
    int user_namespace = -1;

    /* Before the first start, the folder that will hold it stands in. */
    for (char *slash; access(folder, F_OK) < 0 && (slash = strrchr(folder, '/'));)
        slash[slash == folder] = '\0';
    if (open_user_namespace(&user_namespace, err) < 0)
        return err->code;

    struct mount_attr mapped = {.attr_set = MOUNT_ATTR_IDMAP,
                                .userns_fd = (uint64_t)user_namespace};
    int tree = open_tree(AT_FDCWD, folder, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &mapped, sizeof mapped) < 0)
        return fail_errno(err, "make an id-mapped mount of %s", folder);
    return 0;
}

static int probe_network(const struct doctor_settings *settings, struct error *err)
{
    int listeners[NETWORK_FDS_MAX];

    (void)settings;
    return unshare(CLONE_NEWNET) < 0 ? fail_errno(err, "create a network namespace")
                                     : network_set_up(listeners, err);
}

static int probe_bootstrap(const struct doctor_settings *settings, struct error *err)
{
    (void)settings;
    return access("/usr/bin/mmdebstrap", X_OK) < 0 ? fail_errno(err, "find mmdebstrap") : 0;
}

static int probe_swap(const struct doctor_settings *settings, struct error *err)
{
    char table[1024];

    (void)settings;
    if (file_read_text(AT_FDCWD, "/proc/swaps", table, sizeof table, err) < 0 ||
        !strstr(table, "\n/"))
        return pass(err, "none");
    return fail(err, -EEXIST, "it is on, and tenants' data may reach it");
}

static int probe_vm(const struct doctor_settings *settings, struct error *err)
{
    if (!settings->vm_accel)
        return pass(err, "not tried; --vm-accel kvm boots one");
    return enter_scratch(err) ?: doctor_boot_vm(settings->cache, settings->vm_accel, err);
}

static const struct check checks[] = {
    {"Linux", probe_linux, "Use Linux 6.0 or newer, as in Debian 12 or Ubuntu 24.04."},
    {"namespaces", probe_namespaces,
     "Run `sysctl -w user.max_user_namespaces=65536`. A container must be privileged."},
    {"cgroups", probe_cgroups, "Mount /sys/fs/cgroup writable, and boot without cgroup_disable=."},
    {"seccomp", probe_seccomp, "Use a kernel with CONFIG_SECCOMP_FILTER."},
    {"Landlock", probe_landlock,
     "Add landlock to the kernel's lsm= option, to limit the files that the services can open.",
     true},
    {"encrypted disks", probe_disk,
     "Run `apt-get install e2fsprogs` and `modprobe loop`. The kernel needs CONFIG_FS_ENCRYPTION."},
    {"overlay", probe_overlay, "Run `modprobe overlay`."},
    {"template cache", probe_cache, "Point --cache at a folder on ext4, XFS or Btrfs."},
    {"network redirect", probe_network, "Run `modprobe -a nf_tables nft_tproxy`."},
    {"micro-VMs", probe_vm,
     "Turn on virtualization in the firmware, or nested virtualization for a cloud machine."},
    {"template builder", probe_bootstrap,
     "Run `apt-get install mmdebstrap`, unless the cache holds the templates already.", true},
    {"swap", probe_swap, "Encrypt it or turn it off, to keep tenants' data off the disk.", true},
};

static void run_check(const struct check *check, const struct doctor_settings *settings,
                      struct error *ret_result)
{
    int pair[2];

    *ret_result = (struct error){0};
    if (pipe2(pair, O_CLOEXEC) < 0) {
        fail_errno(ret_result, "make a pipe");
        return;
    }
    _auto_close_ int from_probe = pair[0];

    pid_t child = fork();
    if (child == 0) {
        ret_result->code = check->probe(settings, ret_result);
        _exit(write(pair[1], ret_result, sizeof *ret_result) < 0);
    }
    close_fd(&pair[1]);
    if (read(from_probe, ret_result, sizeof *ret_result) != sizeof *ret_result)
        fail(ret_result, -EIO, "the probe died");
    if (child > 0)
        waitpid(child, NULL, 0);
}

static int run_doctor(const void *settings, char **args, struct error *err)
{
    bool fit = true;

    (void)args;
    if (geteuid() != 0)
        return fail(err, -EPERM, "this command needs root; run it with sudo");

    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        struct error result;

        run_check(&checks[i], settings, &result);
        const char *verdict = result.code == 0 ? "ok" : checks[i].optional ? "warning" : "MISSING";
        printf("%-8s %s%s%s\n", verdict, checks[i].name, *result.message ? ": " : "",
               result.message);
        if (result.code < 0)
            printf("%-8s %s\n", "", checks[i].remedy);
        fit &= result.code == 0 || checks[i].optional;
    }
    puts(fit ? "\nThis host can run sandboxes." : "\nThis host cannot run sandboxes yet.");
    return fit ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const struct option_spec doctor_options[] = {
    {OPTION_PATH, offsetof(struct doctor_settings, cache), "cache", .placeholder = "DIR",
     .fallback = DEFAULT_CACHE, .help = "Where templates are kept"},
    {OPTION_TEXT, offsetof(struct doctor_settings, vm_accel), "vm-accel", .placeholder = "NAME",
     .help = "Also boot a VM with kvm or tcg; the first time, this builds QEMU's tree"},
    {0},
};

const struct command doctor_commands[] = {
    {
        .name = "doctor",
        .summary = "Check what this host supports, and say how to mend what it lacks",
        .options = doctor_options,
        .settings_size = sizeof(struct doctor_settings),
        .run = run_doctor,
    },
    {0},
};
