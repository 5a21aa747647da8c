/* What a hostile VM sends to its monitor's end of the link. */
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "vm/link.h"

#define SOCKETS_MAX 16
#define STEPS 8

struct host {
    int sockets[SOCKETS_MAX];
    size_t count;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int make_pair(int *ret_other)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) < 0)
        abort();
    *ret_other = pair[1];
    return pair[0];
}

/* The request chooses how the socket behaves. */
static int on_open(void *context, struct slice request, struct buffer *greeting)
{
    struct host *host = context;
    struct vm_call call;
    const char manner = request.len > 0 ? request.ptr[0] : '\0';

    if (link_unpack_call(request, &call) && link_pack_call(&call).len > request.len)
        abort();
    if (manner & 1)
        buffer_append(greeting, request);
    if ((manner & 2) || host->count == SOCKETS_MAX)
        return -1;

    int *other = &host->sockets[host->count++], fd = make_pair(other);
    if (manner & 4)
        fd_write_all(*other, request, 0);
    if (manner & 8)
        shutdown(*other, SHUT_WR);
    if (manner & 16)
        close_fd(other);
    return fd;
}

static bool on_note(void *context, struct slice bytes)
{
    (void)context;
    return link_take_note(&bytes, &(struct note){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct host host = {.count = 1};
    _auto_close_ int vm = -1, link = make_pair(&vm);
    struct mux *mux = mux_new(link, MUX_HOST, &(struct mux_handlers){on_open, on_note, &host});
    struct error err;
    int r = 0;

    mux_open(mux, make_pair(&host.sockets[0]), SLICE("request"));
    for (size_t step = 0; r == 0 && step < STEPS; step++) {
        size_t from = size * step / STEPS, to = size * (step + 1) / STEPS;

        fd_write_all(vm, (struct slice){(const char *)data + from, to - from}, 0);
        r = mux_step(mux, 0, &err);
    }
    mux_free(&mux);
    while (host.count > 0)
        close_fd(&host.sockets[--host.count]);
    return 0;
}
