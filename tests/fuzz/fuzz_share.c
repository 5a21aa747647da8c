/* The input is what a VM sends to the host's end of a shared folder, with the fields made small so
 * that most requests get past the first checks. Nothing beside the folder may change. */
#include <assert.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "../unit/scratch_mount.h"
#include "base/fd.h"
#include "base/thread.h"
#include "vm/share/serve.h"
#include "vm/share/wire.h"

#define FIELDS 7

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int root, ends[2];

static void *serve(void *unused)
{
    share_serve(root, ends[1]);
    close(ends[1]);
    return unused;
}

static bool ask(const uint8_t field[static FIELDS], struct slice *rest)
{
    static const mode_t kinds[] = {S_IFREG, S_IFDIR, S_IFLNK, S_IFIFO, S_IFBLK};
    static char answer[SHARE_DATA_MAX];
    struct share_reply reply;
    struct share_request request = {
        .operation = field[0] % (SHARE_OPERATION_COUNT + 1),
        .handle = field[1] % 4,
        .flags = field[2] | (uint32_t)field[1] << 8,
        .mode = kinds[field[3] % ARRAY_SIZE(kinds)] | 0755,
        .path_length = field[4] % 16,
        .data_length = field[5] % 40,
        .offset = (int8_t)field[6],
        .size = (int64_t)(int8_t)field[3] * 4096,
    };
    const struct slice parts[] = {{(char *)&request, sizeof request},
                                  {rest->ptr, (size_t)request.path_length + request.data_length}};

    if (parts[1].len > rest->len)
        return false;
    *rest = (struct slice){rest->ptr + parts[1].len, rest->len - parts[1].len};
    if (share_send(ends[0], parts, 2) < 0 || share_receive(ends[0], &reply, sizeof reply) < 0)
        return false;
    assert(reply.data_length <= SHARE_DATA_MAX);
    return share_receive(ends[0], answer, reply.data_length) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    _auto_close_ int outside = scratch_mount("1m", "64");
    struct slice rest = {(const char *)data, size};
    struct stat before, after;
    pthread_t server;

    assert(outside >= 0 && mkdirat(outside, "shared", 0755) == 0 && fstat(outside, &before) == 0);
    root = openat(outside, "shared", O_PATH | O_CLOEXEC);
    assert(symlinkat("..", root, "up") == 0);
    assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    assert(thread_start(serve, NULL, &server) == 0);

    for (uint8_t field[FIELDS]; rest.len >= FIELDS;) {
        memcpy(field, rest.ptr, FIELDS);
        rest = (struct slice){rest.ptr + FIELDS, rest.len - FIELDS};
        if (!ask(field, &rest))
            break;
    }
    close(ends[0]);
    pthread_join(server, NULL);
    close(root);

    assert(fstat(outside, &after) == 0 && after.st_size == before.st_size &&
           after.st_mode == before.st_mode && after.st_nlink == before.st_nlink);
    return 0;
}
