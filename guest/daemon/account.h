/* The sandbox's users and groups, read from its own /etc files: a static program has no NSS. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/memory.h"

#define ACCOUNT_NAME_SIZE 64
#define ACCOUNT_GROUPS_MAX 64

struct account {
    char name[ACCOUNT_NAME_SIZE];
    char home[PATH_MAX];
    uid_t uid;
    gid_t gid;
    gid_t groups[ACCOUNT_GROUPS_MAX];
    size_t group_count;
};

/* By name, or else by uid. -ENOENT if there is none. "root" is found even when /etc/passwd is gone.
 */
int account_find(const char *name, struct account *ret_account, struct error *err);

/* An id that has no name is given in decimal. */
void account_user_name(uid_t uid, char name[static ACCOUNT_NAME_SIZE]);
void account_group_name(gid_t gid, char name[static ACCOUNT_NAME_SIZE]);
