#include "supervisor/microvm/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/subprocess.h"
#include "supervisor/layers/stack.h"
#include "supervisor/layers/store.h"
#include "supervisor/payload.h"

#define OVEN_ID "oven"
#define DRAFT "draft"
#define KEY_BYTES 8
#define SNAPSHOTS_KEPT 8   /* of each template */
#define STALE_AFTER_S 3600 /* a server of another release may share the cache */

static uint32_t doubled_to_hold(uint32_t start, uint32_t wanted)
{
    while (start < wanted)
        start *= 2;
    return start;
}

struct vm_plan snapshot_plan(const struct snapshot_recipe *recipe, enum vm_errand errand)
{
    const struct sandbox_size machine = {
        doubled_to_hold(SANDBOX_DEFAULT_CPU, recipe->size.cpu),
        doubled_to_hold(SANDBOX_DEFAULT_MEMORY_MB, recipe->size.memory_mb),
        SANDBOX_MIN_DISK_MB,
    };
    struct vm_plan plan = {errand, recipe->accel, recipe->warm_modules != NULL, machine,
                           errand == VM_BAKE ? machine : recipe->size};

    plan.trusted = errand == VM_BAKE && (plan.warm || !stack_is_layered(recipe->template_root));
    slice_copy(slice_of(recipe->warm_modules), plan.warm_modules, sizeof plan.warm_modules);
    return plan;
}

/* A snapshot holds the speed of the CPU's counter, and under KVM its features too. */
static const char *describe_host(void)
{
    static char *description;
    struct utsname host;
    struct error ignored;
    char cpu[512] = "";

    if (description)
        return description;
    uname(&host);
    file_read_text(AT_FDCWD, "/proc/cpuinfo", cpu, sizeof cpu, &ignored);
    const char *varying = strstr(cpu, "cpu MHz") ?: cpu;
    return description = xasprintf("%s %.*s", host.release, (int)(varying - cpu), cpu);
}

char *snapshot_store(const char *template_root)
{
    return xasprintf("%.*s/vm", (int)(strrchr(template_root, '/') - template_root), template_root);
}

char *snapshot_image_folder(const char *template_root)
{
    _auto_free_ char *store = snapshot_store(template_root);

    return access(store, F_OK) == 0 ? take_ptr(&store) : xasprintf("%s/../0", template_root);
}

/* Takes `facts`. */
static char *digest_of(char *facts)
{
    unsigned char digest[crypto_hash_sha256_BYTES];
    char text[2 * KEY_BYTES + 1];

    crypto_hash_sha256(digest, (const unsigned char *)facts, strlen(facts));
    free(facts);
    return xstrdup(sodium_bin2hex(text, sizeof text, digest, KEY_BYTES));
}

/* NULL while there is no tools tree. */
static char *name_era(const struct instance *instance)
{
    _auto_free_ char *tools = stack_locate(instance, VM_TOOLS_TEMPLATE);
    struct stat built;

    if (!tools || stat(tools, &built) < 0)
        return NULL;
    return digest_of(xasprintf("%s %s %lld %s", payload_digest(), tools, (long long)built.st_mtime,
                               describe_host()));
}

char *snapshot_locate(const struct instance *instance, const struct snapshot_recipe *recipe)
{
    const struct vm_plan plan = snapshot_plan(recipe, VM_BAKE);
    _auto_free_ char *store = snapshot_store(recipe->template_root), *era = name_era(instance);
    _auto_free_ char *kind =
        digest_of(xasprintf("%u %u %s %u %u", plan.accel, plan.warm, plan.warm_modules,
                            plan.machine.cpu, plan.machine.memory_mb));

    return era ? xasprintf("%s/%s-%s", store, era, kind) : NULL;
}

static int launch(const struct site *site, const char *id, const struct snapshot_recipe *recipe,
                  enum vm_errand errand, const char *folder, struct launched *launched,
                  struct error *err)
{
    struct shell_order order = {id, snapshot_plan(recipe, errand), folder, recipe->template_root};
    _auto_close_ int line = -1;

    return shell_build(site, &order, launched, &line, err) ?: shell_start(line, err);
}

int snapshot_launch(const struct site *site, const char *id, const struct snapshot_recipe *recipe,
                    struct launched *launched, struct error *err)
{
    _auto_free_ char *folder = snapshot_locate(site->instance, recipe);

    /* Its time is that of its last use. */
    if (!folder || utimensat(AT_FDCWD, folder, NULL, 0) < 0)
        return fail(err, -EAGAIN, "its snapshot has gone from the cache");
    return launch(site, id, recipe, VM_RESTORE, folder, launched, err);
}

int snapshot_clear_oven(const struct site *site, struct error *err)
{
    _auto_free_ char *log = xasprintf("%s/logs/" OVEN_ID, site->instance->run);

    unlink(log);
    return sandbox_vacate(site, OVEN_ID, 0, err) ?: sandbox_erase_disk(site, OVEN_ID, err);
}

static int run_oven(const struct site *site, const struct snapshot_recipe *recipe,
                    const char *draft, struct error *err)
{
    struct launched launched = {0};
    struct error ignored;

    if (snapshot_clear_oven(site, err) < 0)
        return err->code;
    int r = launch(site, OVEN_ID, recipe, VM_BAKE, draft, &launched, err);
    if (launched.fds[LAUNCHED_FD_DISK] > 0)
        close_fd(&launched.fds[LAUNCHED_FD_DISK]);
    return snapshot_clear_oven(site, r < 0 ? &ignored : err) ?: r;
}

static int remove_draft(const char *store, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/" DRAFT, store);
    return subprocess_run((const char *[]){"rm", "-rf", "--one-file-system", path, NULL}, -1, err);
}

/* With the lock, and no draft. It goes by that name, so that a crash leaves no half of a snapshot.
 * VMs that run keep their files open. */
static int discard(const char *store, DIR *folder, const char *name, struct error *err)
{
    if (renameat(dirfd(folder), name, dirfd(folder), DRAFT) < 0)
        return fail_errno(err, "discard %s/%s", store, name);
    return remove_draft(store, err);
}

static int make_room(const char *store, struct error *err)
{
    _auto_closedir_ DIR *folder = opendir(store);
    char oldest[NAME_MAX + 1] = "";
    time_t oldest_use = 0;
    size_t count = 0;
    struct stat file;

    for (const char *name; (name = directory_next(folder));)
        if (fstatat(dirfd(folder), name, &file, 0) == 0 && S_ISDIR(file.st_mode) &&
            (count++ == 0 || file.st_mtime < oldest_use)) {
            oldest_use = file.st_mtime;
            slice_copy(slice_of(name), oldest, sizeof oldest);
        }
    return count < SNAPSHOTS_KEPT ? 0 : discard(store, folder, oldest, err);
}

/* The shell that wrote the draft has gone, and might have left anything there. */
static int sync_files(const char *draft, struct error *err)
{
    _auto_closedir_ DIR *folder = opendir(draft);

    for (const char *name; (name = directory_next(folder));) {
        _auto_close_ int fd =
            openat(dirfd(folder), name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0 || fsync(fd) < 0)
            return fail_errno(err, "sync a file of the snapshot");
    }
    return folder && fsync(dirfd(folder)) == 0 ? 0 : fail_errno(err, "sync %s", draft);
}

int snapshot_bake(const struct site *site, const struct snapshot_recipe *recipe, struct error *err)
{
    _auto_free_ char *folder = snapshot_locate(site->instance, recipe),
                     *store = snapshot_store(recipe->template_root);
    _auto_free_ char *draft = xasprintf("%s/" DRAFT, store);

    if (!folder || directory_make(store, 0755, err) < 0)
        return folder ? err->code : fail(err, -EIO, "there is no tools tree");
    /* Servers may share the cache. */
    _auto_close_ int lock = open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return fail_errno(err, "lock %s", store);
    if (access(folder, F_OK) == 0)
        return 0;

    /* Of the two links, the first passes the image on, and the second keeps the first one made. */
    if (remove_draft(store, err) < 0 || make_room(store, err) < 0 ||
        directory_make(draft, 0755, err) < 0)
        return err->code;
    if (linkat(lock, SNAPSHOT_ROOT_IMAGE, lock, DRAFT "/" SNAPSHOT_ROOT_IMAGE, 0) < 0 &&
        errno != ENOENT)
        return fail_errno(err, "link the template's image");
    if (run_oven(site, recipe, draft, err) < 0 || sync_files(draft, err) < 0) {
        remove_draft(store, &(struct error){0});
        return err->code;
    }
    if ((linkat(lock, DRAFT "/" SNAPSHOT_ROOT_IMAGE, lock, SNAPSHOT_ROOT_IMAGE, 0) < 0 &&
         errno != EEXIST) ||
        rename(draft, folder) < 0)
        return fail_errno(err, "keep the snapshot");
    return 0;
}

/* A store that is being baked in waits for the next sweep. */
static int sweep_store(const char *store, const char *era, struct error *err)
{
    _auto_closedir_ DIR *folder = opendir(store);
    struct stat file;

    if (!folder || flock(dirfd(folder), LOCK_EX | LOCK_NB) < 0)
        return 0;
    if (faccessat(dirfd(folder), DRAFT, F_OK, 0) == 0 && remove_draft(store, err) < 0)
        return err->code;
    for (const char *name; (name = directory_next(folder));)
        if (!(era && slice_starts_with(slice_of(name), era)) &&
            fstatat(dirfd(folder), name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISDIR(file.st_mode) && file.st_mtime < time(NULL) - STALE_AFTER_S &&
            discard(store, folder, name, err) < 0)
            return err->code;
    return 0;
}

static int sweep_templates(const char *parent, const char *era, struct error *err)
{
    _auto_closedir_ DIR *folder = opendir(parent);

    for (const char *name; folder && (name = directory_next(folder));) {
        _auto_free_ char *root = xasprintf("%s/%s/rootfs", parent, name);
        _auto_free_ char *store = snapshot_store(root);

        if (sweep_store(store, era, err) < 0)
            return err->code;
    }
    return 0;
}

int snapshot_sweep_stale(const struct instance *instance, const char *cache, struct error *err)
{
    _auto_free_ char *era = name_era(instance), *defaults = xasprintf("%s/templates", cache);
    _auto_free_ char *built = layer_store_path(instance, "templates", "");

    return sweep_templates(defaults, era, err) ?: sweep_templates(built, era, err);
}
