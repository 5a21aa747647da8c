#include "lockdown/landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

#define RIGHT(name) LANDLOCK_ACCESS_FS_##name
/* Newer than the oldest headers that we build with. */
#define RIGHT_TRUNCATE (1ULL << 14)
#define RIGHT_IOCTL_DEV (1ULL << 15)

#define FILE_RIGHTS (RIGHT(READ_FILE) | RIGHT(WRITE_FILE) | RIGHT_TRUNCATE)
#define READ_RIGHTS (RIGHT(READ_FILE) | RIGHT(READ_DIR))
#define CHANGE_RIGHTS                                                                       \
    (READ_RIGHTS | FILE_RIGHTS | RIGHT(REMOVE_DIR) | RIGHT(REMOVE_FILE) | RIGHT(MAKE_DIR) | \
     RIGHT(MAKE_REG) | RIGHT(MAKE_SOCK) | RIGHT(REFER))

/* Each version took the next bits. */
static unsigned long long rights_of_version(long version)
{
    unsigned long long last = version >= 5   ? RIGHT_IOCTL_DEV
                              : version >= 3 ? RIGHT_TRUNCATE
                              : version == 2 ? RIGHT(REFER)
                                             : RIGHT(MAKE_SYM);
    return (last << 1) - 1;
}

int landlock_open(struct landlock *ret_rules, struct error *err)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < 0)
        return fail(err, -EOPNOTSUPP, "this kernel does not offer Landlock (%m)");

    const struct landlock_ruleset_attr handled = {.handled_access_fs = rights_of_version(version)};
    int fd = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (fd < 0)
        return fail_errno(err, "make a Landlock ruleset");
    *ret_rules = (struct landlock){fd, handled.handled_access_fs};
    return 0;
}

int landlock_allow(const struct landlock *rules, const char *path, enum landlock_access access,
                   struct error *err)
{
    struct stat st;

    _auto_close_ int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return 0;

    struct landlock_path_beneath_attr rule = {
        .allowed_access = rules->known & (access == LANDLOCK_READ ? READ_RIGHTS : CHANGE_RIGHTS),
        .parent_fd = fd,
    };
    if (!S_ISDIR(st.st_mode))
        rule.allowed_access &= FILE_RIGHTS;
    if (syscall(SYS_landlock_add_rule, rules->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
        return fail_errno(err, "allow %s in Landlock", path);
    return 0;
}

int landlock_enforce(const struct landlock *rules, struct error *err)
{
    return syscall(SYS_landlock_restrict_self, rules->fd, 0) < 0 ? fail_errno(err, "enter Landlock")
                                                                 : 0;
}

void landlock_close(struct landlock *rules)
{
    close_fd(&rules->fd);
}
