/* IP addresses and ranges. IPv4 is held in its mapped form, so each address has one spelling. */
#pragma once

#include <netinet/in.h>

#include "base/slice.h"

#define ADDRESS_TEXT_SIZE INET6_ADDRSTRLEN

struct address {
    uint8_t bytes[16];
};

struct range {
    struct address base;
    unsigned prefix; /* of the 128 bits */
};

struct ranges {
    struct range *items;
    size_t count;
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct address address_of_v4(uint32_t host_order);
bool address_is_v4(struct address address);
/* The IPv4 address that NAT64 would turn this one into, or else the same. */
struct address address_translated(struct address address);
bool address_equal(struct address a, struct address b);
/* The 4 or 16 bytes that go on the wire. */
struct slice address_wire(const struct address *address);

bool address_parse(struct slice text, struct address *ret_address);
char *address_format(struct address address, char text[static ADDRESS_TEXT_SIZE]);

/* `socket_address` must be AF_INET or AF_INET6. `ret_port` may be NULL. */
struct address address_of_socket(const struct sockaddr *socket_address, uint16_t *ret_port);
socklen_t address_to_socket(struct address address, uint16_t port, union socket_address *ret);

/* An address, or one with "/BITS". */
bool range_parse(struct slice text, struct range *ret_range);
bool range_contains(struct range range, struct address address);
void ranges_add(struct ranges *ranges, struct range range);
bool ranges_contain(const struct ranges *ranges, struct address address);

enum address_scope {
    SCOPE_PUBLIC,
    SCOPE_PRIVATE, /* not on the internet, but a company's mirror may be there */
    SCOPE_SPECIAL, /* loopback, link-local, cloud metadata, multicast and the like */
};

/* An IPv6 address that a translator would turn into an IPv4 one has the scope of that. */
enum address_scope address_scope(struct address address);
