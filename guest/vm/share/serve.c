#include "vm/share/serve.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "vm/share/wire.h"

#define OPEN_FLAGS (O_ACCMODE | O_APPEND | O_TRUNC | O_SYNC)
#define PERMISSIONS 07777

struct server {
    int root;
    int files[SHARE_HANDLES_MAX];
    struct share_request request;
    char path[PATH_MAX];
    size_t reply_length;
    /* The request's, NUL-terminated, and then the reply's. */
    _Alignas(struct stat) char data[SHARE_DATA_MAX + 1];
};

/* An inode, pinned, with a name for the calls that take no O_PATH descriptor. */
struct node {
    int fd;
    struct stat status;
    char name[sizeof "/proc/self/fd/2147483647"];
};

static int outcome(long result)
{
    return result < 0 ? -errno : 0;
}

static int reply_with(struct server *server, ssize_t length)
{
    server->reply_length = length < 0 ? 0 : (size_t)length;
    return outcome(length);
}

/* Follows no link, not even a last one. */
static int resolve(const struct server *server, const char *path, unsigned flags)
{
    struct open_how how = {
        .flags = O_PATH | O_NOFOLLOW | O_CLOEXEC | flags,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS,
    };
    int fd = (int)syscall(SYS_openat2, server->root, path, &how, sizeof how);

    return fd < 0 ? -errno : fd;
}

static int pin(struct node *node, int fd)
{
    node->fd = fd;
    (void)snprintf(node->name, sizeof node->name, "/proc/self/fd/%d", fd);
    return fd < 0 ? fd : outcome(fstat(fd, &node->status));
}

static void unpin(struct node *node)
{
    close_fd(&node->fd);
}

/* Opens the folder that holds the last name of `path`, which is cut in two. */
static int resolve_parent(const struct server *server, char *path, const char **ret_name)
{
    char *slash = strrchr(path, '/');

    *ret_name = slash ? slash + 1 : "";
    if (!slash || **ret_name == '\0' || strcmp(*ret_name, ".") == 0 || strcmp(*ret_name, "..") == 0)
        return -EINVAL;
    *slash = '\0';
    return resolve(server, *path ? path : "/", O_DIRECTORY);
}

static int make(const struct server *server, int parent, const char *name)
{
    _cleanup_(unpin) struct node node = {.fd = -1};
    mode_t mode = server->request.mode;
    struct stat above;

    if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode))
        return -EPERM;
    int r = S_ISLNK(mode)   ? symlinkat(server->data, parent, name)
            : S_ISDIR(mode) ? mkdirat(parent, name, mode & ACCESSPERMS)
                            : mknodat(parent, name, mode & (S_IFMT | ACCESSPERMS), 0);
    if (r < 0 || fstat(parent, &above) < 0 ||
        pin(&node, openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)) < 0)
        return -errno;

    /* A folder with the setgid bit has passed on its group already. */
    gid_t group = above.st_mode & S_ISGID ? (gid_t)-1 : server->request.gid;
    if (fchownat(node.fd, "", server->request.uid, group, AT_EMPTY_PATH) < 0)
        return -errno;
    if (S_ISLNK(node.status.st_mode))
        return 0;
    return outcome(chmod(node.name, (mode & PERMISSIONS) | (node.status.st_mode & S_ISGID)));
}

static int act_on_name(struct server *server)
{
    const struct share_request *request = &server->request;
    const char *name, *new_name;
    _auto_close_ int parent = resolve_parent(server, server->path, &name);

    if (parent < 0)
        return parent;
    if (request->operation == SHARE_MAKE)
        return make(server, parent, name);
    if (request->operation == SHARE_REMOVE)
        return outcome(unlinkat(parent, name, (int)request->flags & AT_REMOVEDIR));

    _auto_close_ int new_parent = resolve_parent(server, server->data, &new_name);
    if (new_parent < 0)
        return new_parent;
    if (request->operation == SHARE_LINK)
        return outcome(linkat(parent, name, new_parent, new_name, 0));
    return outcome(renameat2(parent, name, new_parent, new_name,
                             request->flags & (RENAME_NOREPLACE | RENAME_EXCHANGE)));
}

static int open_node(struct server *server, const struct node *node)
{
    int handle = 0;

    /* The VM's kernel opens FIFOs and sockets by itself. */
    if (!S_ISREG(node->status.st_mode) && !S_ISDIR(node->status.st_mode))
        return -ESTALE;
    while (handle < SHARE_HANDLES_MAX && server->files[handle] >= 0)
        handle++;
    if (handle == SHARE_HANDLES_MAX)
        return -ENFILE;

    int flags = ((int)server->request.flags & OPEN_FLAGS) | O_NONBLOCK | O_CLOEXEC;
    server->files[handle] = open(node->name, flags);
    return server->files[handle] < 0 ? -errno : handle;
}

static int list(struct server *server, const struct node *node)
{
    _auto_close_ int folder = openat(node->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0 || lseek(folder, server->request.offset, SEEK_SET) < 0)
        return -errno;
    return reply_with(server, getdents64(folder, server->data, SHARE_DATA_MAX));
}

/* Other kinds of attribute carry rights. */
static int act_on_xattr(struct server *server, const struct node *node)
{
    const struct share_request *request = &server->request;
    struct slice value = {server->data, request->data_length}, given;
    char name[XATTR_NAME_MAX + 1];

    if (S_ISLNK(node->status.st_mode))
        return request->operation == SHARE_LIST_XATTRS ? 0 : -ENODATA;
    if (request->operation == SHARE_LIST_XATTRS)
        return reply_with(server, listxattr(node->name, server->data, XATTR_LIST_MAX));
    if (!slice_take_field(&value, '\0', &given) || !slice_starts_with(given, "user.") ||
        !slice_copy(given, name, sizeof name))
        return -EOPNOTSUPP;

    if (request->operation == SHARE_GET_XATTR)
        return reply_with(server, getxattr(node->name, name, server->data, XATTR_SIZE_MAX));
    if (request->operation == SHARE_SET_XATTR)
        return outcome(setxattr(node->name, name, value.ptr, value.len, (int)request->flags));
    return outcome(removexattr(node->name, name));
}

static int act_on_node(struct server *server)
{
    const struct share_request *request = &server->request;
    _cleanup_(unpin) struct node node = {.fd = -1};

    int r = pin(&node, resolve(server, server->path, 0));
    if (r < 0)
        return r;

    switch (request->operation) {
    case SHARE_STAT:
        *(struct stat *)server->data = node.status;
        return reply_with(server, sizeof node.status);
    case SHARE_STATFS:
        r = fstatvfs(node.fd, (struct statvfs *)server->data);
        return reply_with(server, r < 0 ? r : (ssize_t)sizeof(struct statvfs));
    case SHARE_LIST:
        return list(server, &node);
    case SHARE_READLINK:
        return reply_with(server, readlinkat(node.fd, "", server->data, PATH_MAX));
    case SHARE_OPEN:
        return open_node(server, &node);
    case SHARE_CHMOD:
        if (S_ISLNK(node.status.st_mode))
            return -EOPNOTSUPP;
        return outcome(chmod(node.name, request->mode & PERMISSIONS));
    case SHARE_CHOWN:
        return outcome(fchownat(node.fd, "", request->uid, request->gid, AT_EMPTY_PATH));
    case SHARE_TOUCH:
        if (request->data_length != 2 * sizeof(struct timespec))
            return -EINVAL;
        return outcome(utimensat(node.fd, "", (struct timespec *)server->data, AT_EMPTY_PATH));
    default:
        return act_on_xattr(server, &node);
    }
}

static int act_on_handle(struct server *server)
{
    const struct share_request *request = &server->request;

    if (request->handle >= SHARE_HANDLES_MAX || server->files[request->handle] < 0)
        return -EBADF;
    int *file = &server->files[request->handle];

    switch (request->operation) {
    case SHARE_READ:
        if ((uint64_t)request->size > SHARE_DATA_MAX)
            return -EINVAL;
        return reply_with(server,
                          pread(*file, server->data, (size_t)request->size, request->offset));
    case SHARE_WRITE: {
        ssize_t written = pwrite(*file, server->data, request->data_length, request->offset);
        return written < 0 ? -errno : (int)written;
    }
    case SHARE_TRUNCATE:
        return outcome(ftruncate(*file, request->size));
    case SHARE_ALLOCATE:
        return outcome(fallocate(*file, (int)request->flags, request->offset, request->size));
    case SHARE_SYNC:
        return outcome(fsync(*file));
    default:
        close_fd(file);
        return 0;
    }
}

static int act(struct server *server)
{
    uint32_t operation = server->request.operation;

    server->reply_length = 0;
    if (operation >= SHARE_READ)
        return act_on_handle(server);
    if (operation >= SHARE_MAKE && operation <= SHARE_REMOVE)
        return act_on_name(server);
    return act_on_node(server);
}

static int serve_one(struct server *server, int stream)
{
    struct share_request *request = &server->request;

    if (share_receive(stream, request, sizeof *request) < 0)
        return -EPIPE;
    if (request->operation >= SHARE_OPERATION_COUNT || request->path_length >= PATH_MAX ||
        request->data_length > SHARE_DATA_MAX)
        return -EPROTO;
    if (share_receive(stream, server->path, request->path_length) < 0 ||
        share_receive(stream, server->data, request->data_length) < 0)
        return -EPIPE;
    server->path[request->path_length] = '\0';
    server->data[request->data_length] = '\0';

    struct share_reply reply = {.result = act(server)};
    reply.data_length = (uint32_t)server->reply_length;
    const struct slice parts[] = {{(char *)&reply, sizeof reply},
                                  {server->data, server->reply_length}};
    return share_send(stream, parts, ARRAY_SIZE(parts));
}

int share_serve(int root, int stream)
{
    _auto_free_ struct server *server = xcalloc(1, sizeof *server);
    int r;

    server->root = root;
    memset(server->files, -1, sizeof server->files);
    do
        r = serve_one(server, stream);
    while (r == 0);

    for (size_t i = 0; i < SHARE_HANDLES_MAX; i++)
        close_fd(&server->files[i]);
    return r == -EPIPE ? 0 : r;
}
