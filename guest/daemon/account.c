#include "daemon/account.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/fd.h"

#define TABLE_MAX MIB

/* The columns of /etc/passwd and /etc/group. */
enum {
    COLUMN_NAME,
    COLUMN_ID = 2,
    COLUMN_GID = 3,
    COLUMN_MEMBERS = 3,
    COLUMN_HOME = 5,
    COLUMNS
};

struct row {
    struct slice columns[COLUMNS];
    uint32_t id;
};

/* The tenant may have removed the file or put a FIFO there. What cannot be read is empty. */
static struct slice read_table(const char *path, struct buffer *text)
{
    _auto_close_ int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd < 0 || fd_read_all(fd, text, 0) < 0)
        buffer_clear(text);
    return buffer_slice(text);
}

static bool parse_id(struct slice text, uint32_t *ret_id)
{
    int64_t id;

    /* The last value means "leave it as it is" to setresuid(). */
    if (!slice_to_int(text, 0, UINT32_MAX - 1, &id))
        return false;
    *ret_id = (uint32_t)id;
    return true;
}

static bool next_row(struct slice *table, struct row *row)
{
    struct slice line;

    while (slice_take_field(table, '\n', &line)) {
        *row = (struct row){0};
        for (size_t i = 0; i < COLUMNS; i++)
            slice_take_field(&line, ':', &row->columns[i]);
        if (parse_id(row->columns[COLUMN_ID], &row->id))
            return true;
    }
    return false;
}

static void add_groups(struct account *account)
{
    _auto_buffer_ struct buffer text = BUFFER(TABLE_MAX);
    struct slice table = read_table("/etc/group", &text), member;
    struct row row;

    account->groups[account->group_count++] = account->gid;
    while (next_row(&table, &row))
        while (slice_take_field(&row.columns[COLUMN_MEMBERS], ',', &member))
            if (slice_is(member, account->name) && account->group_count < ACCOUNT_GROUPS_MAX)
                account->groups[account->group_count++] = row.id;
}

static int find_by_name(const char *name, struct account *ret_account, struct error *err)
{
    _auto_buffer_ struct buffer text = BUFFER(TABLE_MAX);
    struct slice table = read_table("/etc/passwd", &text);
    struct account account = {0};
    struct row row;

    while (next_row(&table, &row)) {
        if (slice_is(row.columns[COLUMN_NAME], name) &&
            slice_copy(row.columns[COLUMN_NAME], account.name, sizeof account.name) &&
            slice_copy(row.columns[COLUMN_HOME], account.home, sizeof account.home) &&
            parse_id(row.columns[COLUMN_GID], &account.gid)) {
            account.uid = row.id;
            add_groups(&account);
            *ret_account = account;
            return 0;
        }
    }

    if (!slice_is(SLICE("root"), name))
        return fail(err, -ENOENT, "invalid username: '%s'", name);
    *ret_account = (struct account){.name = "root", .home = "/root"};
    return 0;
}

static void find_name(const char *path, uint32_t id, char name[static ACCOUNT_NAME_SIZE])
{
    _auto_buffer_ struct buffer text = BUFFER(TABLE_MAX);
    struct slice table = read_table(path, &text);
    struct row row;

    while (next_row(&table, &row))
        if (row.id == id && slice_copy(row.columns[COLUMN_NAME], name, ACCOUNT_NAME_SIZE))
            return;
    (void)snprintf(name, ACCOUNT_NAME_SIZE, "%u", id);
}

void account_user_name(uid_t uid, char name[static ACCOUNT_NAME_SIZE])
{
    find_name("/etc/passwd", uid, name);
}

int account_find(const char *name, struct account *ret_account, struct error *err)
{
    char owner[ACCOUNT_NAME_SIZE];
    uint32_t uid;

    int r = find_by_name(name, ret_account, err);
    if (r == 0 || !parse_id(slice_of(name), &uid))
        return r;
    account_user_name(uid, owner);
    return find_by_name(owner, ret_account, err);
}

void account_group_name(gid_t gid, char name[static ACCOUNT_NAME_SIZE])
{
    find_name("/etc/group", gid, name);
}
