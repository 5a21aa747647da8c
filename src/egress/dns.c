#include "egress/dns.h"

#include <arpa/nameser.h>
#include <string.h>
#include <sys/param.h>

#define FLAG_RESPONSE 0x8000
#define FLAG_OPCODE 0x7800
#define FLAG_TRUNCATED 0x0200
#define FLAG_RECURSION 0x0180 /* desired and available */
#define POINTER_TO_QUESTION (0xc000 | NS_HFIXEDSZ)

struct header {
    uint32_t id, flags, questions, answers, authorities, additionals;
};

static bool take_header(struct slice *cursor, struct header *header)
{
    return slice_take_be(cursor, 2, &header->id) && slice_take_be(cursor, 2, &header->flags) &&
           slice_take_be(cursor, 2, &header->questions) &&
           slice_take_be(cursor, 2, &header->answers) &&
           slice_take_be(cursor, 2, &header->authorities) &&
           slice_take_be(cursor, 2, &header->additionals);
}

/* A question's name has nothing before it to point to, so it is never compressed. */
static bool take_name(struct slice *cursor, char name[static HOSTNAME_SIZE])
{
    char text[NS_MAXCDNAME];
    size_t length = 0;
    bool ambiguous = false;
    uint32_t size;
    struct slice label;

    while (slice_take_be(cursor, 1, &size)) {
        if (size == 0) {
            if (ambiguous || !hostname_parse((struct slice){text, length}, name))
                name[0] = '\0';
            return true;
        }
        if (size > NS_MAXLABEL || length + size + 1 >= sizeof text ||
            !slice_take(cursor, size, &label))
            return false;
        ambiguous |= memchr(label.ptr, '.', label.len) != NULL;
        memcpy(text + length, label.ptr, size);
        length += size;
        text[length++] = '.';
    }
    return false;
}

/* EDNS puts the size in the class of a record with the root's name. */
static size_t announced_size(struct slice additional)
{
    uint32_t name, type, size;

    if (slice_take_be(&additional, 1, &name) && name == 0 && slice_take_be(&additional, 2, &type) &&
        type == ns_t_opt && slice_take_be(&additional, 2, &size))
        return MIN(MAX(size, NS_PACKETSZ), DNS_QUERY_MAX);
    return NS_PACKETSZ;
}

bool dns_parse_query(struct slice message, struct dns_query *ret_query)
{
    struct dns_query query = {0};
    struct header header;
    uint32_t type, class;

    if (!take_header(&message, &header) || header.flags & (FLAG_RESPONSE | FLAG_OPCODE) ||
        header.questions != 1)
        return false;

    query.question = message;
    if (!take_name(&message, query.name) || !slice_take_be(&message, 2, &type) ||
        !slice_take_be(&message, 2, &class))
        return false;
    if (class != ns_c_in)
        query.name[0] = '\0';

    query.question.len -= message.len;
    query.id = (uint16_t)header.id;
    query.type = (uint16_t)type;
    query.reply_max = announced_size(message);
    *ret_query = query;
    return true;
}

static void put_16(struct buffer *out, size_t value)
{
    buffer_append_byte(out, (char)(value >> 8));
    buffer_append_byte(out, (char)value);
}

static void put_start(struct buffer *out, const struct dns_query *query, unsigned flags,
                      size_t answers)
{
    const size_t header[] = {query->id, FLAG_RESPONSE | FLAG_RECURSION | flags, 1, answers, 0, 0};

    for (size_t i = 0; i < ARRAY_SIZE(header); i++)
        put_16(out, header[i]);
    buffer_append(out, query->question);
}

void dns_reply(struct buffer *out, const struct dns_query *query, int code,
               const struct address *addresses, size_t count)
{
    put_start(out, query, (unsigned)code, count);
    for (size_t i = 0; i < count; i++) {
        struct slice data = address_wire(&addresses[i]);
        const size_t fields[] = {POINTER_TO_QUESTION, query->type, ns_c_in, 0, DNS_TTL_S, data.len};

        for (size_t j = 0; j < ARRAY_SIZE(fields); j++)
            put_16(out, fields[j]);
        buffer_append(out, data);
    }
}

static bool skip_name(struct slice *cursor)
{
    struct slice skipped;
    uint32_t size;

    while (slice_take_be(cursor, 1, &size)) {
        if (size == 0)
            return true;
        if (size > NS_MAXLABEL)
            return slice_take(cursor, 1, &skipped);
        if (!slice_take(cursor, size, &skipped))
            return false;
    }
    return false;
}

static bool skip_record(struct slice *cursor)
{
    struct slice skipped;
    uint32_t size;

    return skip_name(cursor) && slice_take(cursor, NS_RRFIXEDSZ - 2, &skipped) &&
           slice_take_be(cursor, 2, &size) && slice_take(cursor, size, &skipped);
}

bool dns_reply_from(struct buffer *out, const struct dns_query *query, struct slice response)
{
    struct header header;
    struct slice question;

    /* The answers' pointers stay right because the question has the same length. */
    if (!take_header(&response, &header) || header.questions != 1 ||
        !slice_take(&response, query->question.len, &question) || !skip_name(&question) ||
        question.len != NS_QFIXEDSZ)
        return false;

    struct slice answers = response;
    for (uint32_t i = 0; i < header.answers; i++)
        if (!skip_record(&response))
            return false;
    answers.len -= response.len;

    put_start(out, query, ns_r_noerror, header.answers);
    buffer_append(out, answers);
    return true;
}

void dns_fit_datagram(struct buffer *reply, const struct dns_query *query)
{
    if (reply->len <= query->reply_max)
        return;
    buffer_clear(reply);
    put_start(reply, query, FLAG_TRUNCATED, 0);
}
