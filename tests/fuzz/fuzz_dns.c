/* The input is a sandbox's query, and then a resolver's response to that same query. */
#include <assert.h>
#include <string.h>

#include "egress/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    _auto_buffer_ struct buffer reply = BUFFER(DNS_MESSAGE_MAX);
    struct slice message = {(const char *)data, size};
    struct dns_query query, again;
    char name[HOSTNAME_SIZE];

    if (!dns_parse_query(message, &query))
        return 0;
    assert(!query.name[0] ||
           (hostname_parse(slice_of(query.name), name) && strcmp(name, query.name) == 0));

    if (!dns_reply_from(&reply, &query, message))
        dns_reply(&reply, &query, 0, &(struct address){0}, 1);
    dns_fit_datagram(&reply, &query);
    assert(reply.len <= query.reply_max);

    /* Without its flags, the reply is the query again. */
    reply.data[2] = 0;
    assert(dns_parse_query(buffer_slice(&reply), &again));
    assert(again.id == query.id && slice_equal(again.question, query.question));
    return 0;
}
