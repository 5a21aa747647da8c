/* New connections to a port of a sandbox. */
#include <errno.h>
#include <netinet/in.h>

#include "api/proxy.h"
#include "api/proxy_access.h"
#include "base/clock.h"
#include "contract/vm_call.h"
#include "http/client.h"
#include "supervisor_client/client.h"

#define CONNECT_TIMEOUT_MS 10000
/* What listens on this port of a sandbox's ::1 is egress, which is not for visitors. */
#define RESOLVER_PORT 53
/* 127.0.0.2 reaches a server that listens on all interfaces, but not one on localhost. */
#define BESIDE_LOCALHOST (INADDR_LOOPBACK + 1)

static int connect_in_vm(const struct proxy *proxy, const struct sandbox *sandbox,
                         const union vm_address *address, int64_t deadline,
                         struct stream *ret_stream, struct error *err)
{
    const struct vm_call call = {VM_CALL_PORT, .address = *address};
    int fd;

    int r = vm_call(proxy->instance, sandbox->id, &call, deadline, &fd, err);
    if (r == 0)
        *ret_stream = stream_of(fd);
    return r;
}

/* The socket is made in the sandbox's network, so loopback is the sandbox's and not ours. */
static int connect_inside(const struct proxy *proxy, const struct sandbox *sandbox,
                          const union vm_address *address, int64_t deadline,
                          struct stream *ret_stream, struct error *err)
{
    if (sandbox->spec.isolation == ISOLATION_MICROVM)
        return connect_in_vm(proxy, sandbox, address, deadline, ret_stream, err);

    int fd;
    int r = supervisor_socket(proxy->instance, sandbox->id, address->any.sa_family, &fd, err);
    if (r < 0)
        return r == -ESRCH
                   ? r
                   : fail(err, -EAGAIN, "The sandbox cannot be reached for now: %s", err->message);

    r = stream_connect_tcp(fd, &address->any, sizeof *address, deadline, ret_stream);
    return r < 0 ? fail_code(err, r, "connect") : 0;
}

static int connect_user_port(const struct proxy *proxy, const struct sandbox *sandbox,
                             uint16_t port, int64_t deadline, struct stream *ret_stream,
                             struct error *err)
{
    in_addr_t host = sandbox->hides_localhost_ports ? BESIDE_LOCALHOST : INADDR_LOOPBACK;
    union vm_address v4 = {.v4 = {AF_INET, htons(port), {htonl(host)}}};
    union vm_address v6 = {.v6 = {AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT}};
    struct error ignored;

    int r = connect_inside(proxy, sandbox, &v4, deadline, ret_stream, err);
    if (r != -ECONNREFUSED || sandbox->hides_localhost_ports || port == RESOLVER_PORT)
        return r;
    return connect_inside(proxy, sandbox, &v6, deadline, ret_stream, &ignored) < 0 ? r : 0;
}

static bool speaks_tls(const struct sandbox *sandbox, uint16_t port)
{
    for (size_t i = 0; i < sandbox->https_port_count; i++)
        if (sandbox->https_ports[i] == port)
            return true;
    return false;
}

/* The certificate is not verified: whatever answers is inside the sandbox that was asked for. */
static int start_tls(const struct proxy *proxy, struct stream *stream, int64_t deadline,
                     struct error *err)
{
    SSL *session = SSL_new(proxy->https_ports);

    if (session)
        SSL_set_connect_state(session);
    return stream_start_tls(stream, session, deadline, err);
}

int proxy_connect(const struct proxy *proxy, const struct sandbox *sandbox, uint16_t port,
                  struct stream *ret_stream, struct error *err)
{
    _auto_stream_ struct stream stream = STREAM_CLOSED;
    int64_t deadline = deadline_in(CONNECT_TIMEOUT_MS);
    int r;

    if (proxy_is_guest_port(port)) {
        int fd;
        r = sandbox_connect_guest(proxy->sandboxes, sandbox, deadline, &fd, err);
        if (r >= 0)
            stream = stream_of(fd);
    } else {
        r = connect_user_port(proxy, sandbox, port, deadline, &stream, err);
        if (r >= 0 && speaks_tls(sandbox, port))
            r = start_tls(proxy, &stream, deadline, err);
    }
    if (r < 0)
        return r;

    *ret_stream = take_stream(&stream);
    return 0;
}
