/* TCP addresses as text: HOST:PORT, with brackets around an IPv6 address. */
#pragma once

#include <netdb.h>

#include "base/memory.h"

#define TCP_ADDRESS_SIZE 80
#define _auto_addresses_ _cleanup_(tcp_addresses_free)

/* `flags` are those of getaddrinfo(). */
int tcp_resolve(const char *text, int flags, struct addrinfo **ret_addresses, struct error *err);
void tcp_addresses_free(struct addrinfo **addresses);

/* Gives the socket, and the address that it has got. */
int tcp_listen(const char *text, int *ret_fd, char ret_address[static TCP_ADDRESS_SIZE],
               struct error *err);
