#include "base/tcp.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"

void tcp_addresses_free(struct addrinfo **addresses)
{
    if (*addresses)
        freeaddrinfo(*addresses);
}

int tcp_resolve(const char *text, int flags, struct addrinfo **ret_addresses, struct error *err)
{
    const struct addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    const char *colon = strrchr(text, ':');
    int64_t port;

    if (!colon || colon == text || !slice_to_int(slice_of(colon + 1), 0, UINT16_MAX, &port))
        return fail(err, -EINVAL, "it wants HOST:PORT, such as 127.0.0.1:7480, not '%s'", text);

    struct slice name = {text, (size_t)(colon - text)};
    if (slice_ends_with(name, "]") && slice_take_prefix(&name, "["))
        name.len--;
    _auto_free_ char *host = slice_dup(name);
    int r = getaddrinfo(host, colon + 1, &hints, ret_addresses);
    return r == 0 ? 0 : fail(err, -EINVAL, "'%s': %s", host, gai_strerror(r));
}

int tcp_listen(const char *text, int *ret_fd, char ret_address[static TCP_ADDRESS_SIZE],
               struct error *err)
{
    _auto_addresses_ struct addrinfo *wanted = NULL;
    char host[NI_MAXHOST], port[NI_MAXSERV];

    if (tcp_resolve(text, AI_PASSIVE, &wanted, err) < 0)
        return err->code;
    _auto_close_ int fd = socket(wanted->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, wanted->ai_addr, wanted->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, wanted->ai_addr, &wanted->ai_addrlen) < 0 ||
        getnameinfo(wanted->ai_addr, wanted->ai_addrlen, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return fail_errno(err, "listen on %s", text);

    (void)snprintf(ret_address, TCP_ADDRESS_SIZE, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host,
                   port);
    *ret_fd = take_fd(&fd);
    return 0;
}
