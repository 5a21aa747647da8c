/* DNS messages, without I/O. A sandbox's bytes are never passed on: only a name and a type are. */
#pragma once

#include "base/buffer.h"
#include "base/hostname.h"
#include "network/address.h"

#define DNS_PORT 53
#define DNS_TTL_S 30
#define DNS_QUERY_MAX 1232
#define DNS_MESSAGE_MAX UINT16_MAX

struct dns_query {
    uint16_t id, type;
    char name[HOSTNAME_SIZE]; /* empty if it is not a host name of class IN */
    struct slice question;    /* as it came, for the reply */
    size_t reply_max;         /* over UDP */
};

/* False unless it is a standard query with one question. */
bool dns_parse_query(struct slice message, struct dns_query *ret_query);

/* Each writes a reply into an empty buffer. */
void dns_reply(struct buffer *out, const struct dns_query *query, int code,
               const struct address *addresses, size_t count);
/* Takes the answers, and no other section, from a resolver's `response` to the same question. */
bool dns_reply_from(struct buffer *out, const struct dns_query *query, struct slice response);

/* Turns a reply that is too long for UDP into the advice to use TCP. */
void dns_fit_datagram(struct buffer *reply, const struct dns_query *query);
