#include "egress/bridge.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/thread.h"
#include "http/relay.h"

struct bridge {
    struct stream secure, plain;
    int64_t idle_ms;
    pthread_t thread;
};

static void sever(const struct bridge *bridge)
{
    shutdown(bridge->secure.fd, SHUT_RDWR);
    shutdown(bridge->plain.fd, SHUT_RDWR);
}

static void *run_bridge(void *argument)
{
    struct bridge *bridge = argument;
    struct error err;

    stream_tunnel(&bridge->secure, &bridge->plain, bridge->idle_ms, &err);
    sever(bridge);
    return NULL;
}

static void bridge_free(struct bridge *bridge)
{
    stream_close(&bridge->secure);
    stream_close(&bridge->plain);
    free(bridge);
}

int bridge_start(struct stream *stream, int64_t idle_ms, struct bridge **ret_bridge,
                 struct error *err)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(err, "make a socket pair");

    struct bridge *bridge = xcalloc(1, sizeof *bridge);
    *bridge = (struct bridge){take_stream(stream), stream_of(pair[0]), idle_ms};
    *stream = stream_of(pair[1]);

    int r = thread_start(run_bridge, bridge, &bridge->thread);
    if (r < 0) {
        bridge_free(bridge);
        return fail_code(err, r, "start a thread");
    }
    *ret_bridge = bridge;
    return 0;
}

void bridge_stop(struct bridge **bridge)
{
    if (!*bridge)
        return;
    sever(*bridge);
    pthread_join((*bridge)->thread, NULL);
    bridge_free(take_ptr(bridge));
}
