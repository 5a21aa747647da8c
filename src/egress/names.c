#include "egress/names.h"

#include <errno.h>
#include <netdb.h>
#include <resolv.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "egress/dns.h"

/* 198.19.0.0/16 is reserved for benchmarks, and never dialled. */
#define STAND_IN_BASE 0xc6130000
#define STAND_IN_PREFIX (128 - 16)

struct known_name {
    char name[HOSTNAME_SIZE];
    struct resolution resolution;
    int64_t expires, used;
};

void names_free(struct names *names)
{
    free(names->entries);
}

bool address_is_stand_in(struct address address)
{
    return range_contains((struct range){address_of_v4(STAND_IN_BASE), STAND_IN_PREFIX}, address);
}

/* A hash (FNV-1a), so that a name keeps its address when egress restarts. */
static struct resolution stand_in_for(const char *name)
{
    uint32_t hash = 2166136261;

    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * 16777619;
    return (struct resolution){1, {address_of_v4(STAND_IN_BASE | hash >> 16)}, true};
}

/* A proxy would find these on its own machine or in its own network. */
static bool is_local_name(const char *name)
{
    static const char *const patterns[] = {"*.localhost", "*.localdomain", "*.local", "*.internal"};

    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
        if (hostname_matches(patterns[i], name))
            return true;
    return !strchr(name, '.');
}

static int ask_host(const char *name, struct resolution *resolution, struct error *err)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found;

    /* With the host's search domains added, an allowed name would become another one. */
    if (res_init() == 0 && strchr(name, '.'))
        _res.options &= ~(unsigned long)(RES_DNSRCH | RES_DEFNAMES);

    int r = getaddrinfo(name, NULL, &hints, &found);
    if (r != 0)
        return fail(err, r == EAI_NONAME || r == EAI_NODATA ? -ENOENT : -EAGAIN, "resolve %s: %s",
                    name, gai_strerror(r));

    *resolution = (struct resolution){0};
    for (struct addrinfo *i = found; i && resolution->count < RESOLUTION_MAX; i = i->ai_next)
        resolution->addresses[resolution->count++] = address_of_socket(i->ai_addr, NULL);
    freeaddrinfo(found);
    return 0;
}

static struct known_name *find_entry(struct names *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->entries[i].name, name) == 0)
            return &names->entries[i];
    return NULL;
}

static bool recall(struct names *names, const char *name, bool proxied,
                   struct resolution *ret_resolution)
{
    WITH_LOCK(&names->lock);
    struct known_name *entry = find_entry(names, name);

    if (!entry || entry->expires <= clock_now_ms() || (entry->resolution.is_stand_in && !proxied))
        return false;
    entry->used = clock_now_ms();
    *ret_resolution = entry->resolution;
    return true;
}

static struct known_name *spare_entry(struct names *names)
{
    if (names->count < NAMES_MAX) {
        names->entries = xreallocarray(names->entries, names->count + 1, sizeof *names->entries);
        return &names->entries[names->count++];
    }

    struct known_name *oldest = names->entries;
    for (size_t i = 1; i < names->count; i++)
        if (names->entries[i].used < oldest->used)
            oldest = &names->entries[i];
    return oldest;
}

static void remember(struct names *names, const char *name, const struct resolution *resolution)
{
    WITH_LOCK(&names->lock);
    struct known_name *entry = find_entry(names, name) ?: spare_entry(names);

    *entry = (struct known_name){"", *resolution, deadline_in(DNS_TTL_S * 1000L), clock_now_ms()};
    slice_copy(slice_of(name), entry->name, sizeof entry->name);
}

int names_resolve(struct names *names, const char *name, bool proxied,
                  struct resolution *ret_resolution, struct error *err)
{
    if (recall(names, name, proxied, ret_resolution))
        return 0;

    int r = ask_host(name, ret_resolution, err);
    if (r < 0 && (!proxied || is_local_name(name)))
        return r;
    if (r < 0)
        *ret_resolution = stand_in_for(name);
    remember(names, name, ret_resolution);
    return 0;
}

static bool resolves_to(const struct known_name *entry, struct address address)
{
    for (size_t i = 0; i < entry->resolution.count; i++)
        if (address_equal(entry->resolution.addresses[i], address))
            return true;
    return false;
}

bool names_find(struct names *names, struct address address, const char *preferred,
                char ret_name[static HOSTNAME_SIZE])
{
    WITH_LOCK(&names->lock);
    const struct known_name *best = find_entry(names, preferred);

    if (!best || !resolves_to(best, address)) {
        best = NULL;
        for (size_t i = 0; i < names->count; i++) {
            const struct known_name *entry = &names->entries[i];
            if (resolves_to(entry, address) && (!best || entry->used >= best->used))
                best = entry;
        }
    }
    if (best)
        memcpy(ret_name, best->name, HOSTNAME_SIZE);
    return best;
}
