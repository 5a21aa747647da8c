#include "network/address.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/memory.h"

#define V4_OFFSET 12
#define V4_PREFIX 96

#define V4(a, b, c, d, bits) {{{[10] = 0xff, 0xff, a, b, c, d}}, V4_PREFIX + (bits)}
#define V6(bits, ...) {{{__VA_ARGS__}}, bits}

/* The first match counts. Whatever is not listed is special. */
static const struct {
    struct range range;
    enum address_scope scope;
} scopes[] = {
    {V4(0, 0, 0, 0, 8), SCOPE_SPECIAL},
    {V4(127, 0, 0, 0, 8), SCOPE_SPECIAL},
    {V4(169, 254, 0, 0, 16), SCOPE_SPECIAL},
    {V4(100, 100, 100, 200, 32), SCOPE_SPECIAL}, /* Alibaba's metadata */
    {V4(168, 63, 129, 16, 32), SCOPE_SPECIAL},   /* Azure's host agent */
    {V4(192, 0, 0, 0, 24), SCOPE_SPECIAL},
    {V4(192, 88, 99, 0, 24), SCOPE_SPECIAL},
    {V4(224, 0, 0, 0, 3), SCOPE_SPECIAL},
    {V4(10, 0, 0, 0, 8), SCOPE_PRIVATE},
    {V4(100, 64, 0, 0, 10), SCOPE_PRIVATE},
    {V4(172, 16, 0, 0, 12), SCOPE_PRIVATE},
    {V4(192, 168, 0, 0, 16), SCOPE_PRIVATE},
    {V4(198, 18, 0, 0, 15), SCOPE_PRIVATE},
    {V4(192, 0, 2, 0, 24), SCOPE_PRIVATE},
    {V4(198, 51, 100, 0, 24), SCOPE_PRIVATE},
    {V4(203, 0, 113, 0, 24), SCOPE_PRIVATE},
    {V4(0, 0, 0, 0, 0), SCOPE_PUBLIC},
    {V6(32, 0xfd, 0x00, 0x0e, 0xc2), SCOPE_SPECIAL}, /* Amazon's metadata */
    {V6(32, 0xfd, 0x20, 0x00, 0xce), SCOPE_SPECIAL}, /* Google's */
    {V6(23, 0x20, 0x01), SCOPE_SPECIAL},             /* Teredo and other protocols */
    {V6(16, 0x20, 0x02), SCOPE_SPECIAL},             /* 6to4 */
    {V6(7, 0xfc), SCOPE_PRIVATE},
    {V6(32, 0x20, 0x01, 0x0d, 0xb8), SCOPE_PRIVATE},
    {V6(20, 0x3f, 0xff), SCOPE_PRIVATE},
    {V6(3, 0x20), SCOPE_PUBLIC},
};

static const struct range all_v4 = V4(0, 0, 0, 0, 0);
static const struct range nat64 = V6(V4_PREFIX, 0x00, 0x64, 0xff, 0x9b);

static struct address map_v4(const void *bytes)
{
    struct address address = all_v4.base;

    memcpy(address.bytes + V4_OFFSET, bytes, sizeof(struct in_addr));
    return address;
}

struct address address_of_v4(uint32_t host_order)
{
    uint32_t wire = htonl(host_order);

    return map_v4(&wire);
}

bool address_is_v4(struct address address)
{
    return range_contains(all_v4, address);
}

bool address_equal(struct address a, struct address b)
{
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

struct slice address_wire(const struct address *address)
{
    size_t skipped = address_is_v4(*address) ? V4_OFFSET : 0;

    return (struct slice){(const char *)address->bytes + skipped, sizeof address->bytes - skipped};
}

bool address_parse(struct slice text, struct address *ret_address)
{
    char copy[ADDRESS_TEXT_SIZE];
    struct in_addr v4;

    if (!slice_copy(text, copy, sizeof copy))
        return false;
    if (inet_pton(AF_INET, copy, &v4) != 1)
        return inet_pton(AF_INET6, copy, ret_address->bytes) == 1;
    *ret_address = map_v4(&v4);
    return true;
}

char *address_format(struct address address, char text[static ADDRESS_TEXT_SIZE])
{
    inet_ntop(address_is_v4(address) ? AF_INET : AF_INET6, address_wire(&address).ptr, text,
              ADDRESS_TEXT_SIZE);
    return text;
}

struct address address_of_socket(const struct sockaddr *socket_address, uint16_t *ret_port)
{
    bool is_v4 = socket_address->sa_family == AF_INET;
    union socket_address copy;
    struct address address;

    memcpy(&copy, socket_address, is_v4 ? sizeof copy.v4 : sizeof copy.v6);
    if (ret_port)
        *ret_port = ntohs(is_v4 ? copy.v4.sin_port : copy.v6.sin6_port);
    if (is_v4)
        return map_v4(&copy.v4.sin_addr);
    memcpy(address.bytes, &copy.v6.sin6_addr, sizeof address.bytes);
    return address;
}

socklen_t address_to_socket(struct address address, uint16_t port, union socket_address *ret)
{
    struct slice wire = address_wire(&address);

    if (address_is_v4(address)) {
        ret->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&ret->v4.sin_addr, wire.ptr, sizeof ret->v4.sin_addr);
        return sizeof ret->v4;
    }
    ret->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&ret->v6.sin6_addr, wire.ptr, sizeof ret->v6.sin6_addr);
    return sizeof ret->v6;
}

bool range_parse(struct slice text, struct range *ret_range)
{
    struct slice base = text;
    struct address address;

    bool has_prefix = slice_take_until(&text, '/', &base);
    if (!address_parse(base, &address))
        return false;

    int64_t width = memchr(base.ptr, ':', base.len) ? 128 : 32, bits = width;
    if (has_prefix && !slice_to_int(text, 0, width, &bits))
        return false;
    *ret_range = (struct range){address, (unsigned)(128 - width + bits)};
    return true;
}

static bool shares_prefix(struct range range, struct address address)
{
    unsigned whole = range.prefix / 8, rest = range.prefix % 8;

    return memcmp(range.base.bytes, address.bytes, whole) == 0 &&
           (rest == 0 || (range.base.bytes[whole] ^ address.bytes[whole]) >> (8 - rest) == 0);
}

bool range_contains(struct range range, struct address address)
{
    /* ::/0 holds the mapped addresses, but whoever writes it does not mean IPv4. */
    if (range.prefix < V4_PREFIX && shares_prefix(all_v4, address))
        return false;
    return shares_prefix(range, address);
}

void ranges_add(struct ranges *ranges, struct range range)
{
    ranges->items = xreallocarray(ranges->items, ranges->count + 1, sizeof range);
    ranges->items[ranges->count++] = range;
}

struct address address_translated(struct address address)
{
    return range_contains(nat64, address) ? map_v4(address.bytes + V4_OFFSET) : address;
}

bool ranges_contain(const struct ranges *ranges, struct address address)
{
    for (size_t i = 0; i < ranges->count; i++)
        if (range_contains(ranges->items[i], address) ||
            range_contains(ranges->items[i], address_translated(address)))
            return true;
    return false;
}

enum address_scope address_scope(struct address address)
{
    address = address_translated(address);
    for (size_t i = 0; i < ARRAY_SIZE(scopes); i++)
        if (range_contains(scopes[i].range, address))
            return scopes[i].scope;
    return SCOPE_SPECIAL;
}
