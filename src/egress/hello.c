#include "egress/hello.h"

#include <ctype.h>

#include "http/head.h"
#include "http/url.h"

#define RECORD_HANDSHAKE 22
#define RECORD_MAX (16 * KIB)
#define MESSAGE_CLIENT_HELLO 1
#define VERSION_AND_RANDOM_SIZE 34
#define EXTENSION_SERVER_NAME 0
#define NAME_TYPE_HOST 0

static const struct hello incomplete = {HELLO_INCOMPLETE}, other = {HELLO_OTHER};

/* Bytes that follow their count. */
static bool take_vector(struct slice *cursor, size_t width, struct slice *ret_vector)
{
    uint32_t size;

    return slice_take_be(cursor, width, &size) && slice_take(cursor, size, ret_vector);
}

/* With two names, we and the server might each believe a different one. */
static bool read_server_name(struct slice extension, char name[static HOSTNAME_SIZE])
{
    struct slice list, host;
    uint32_t type;

    return take_vector(&extension, 2, &list) && extension.len == 0 &&
           slice_take_be(&list, 1, &type) && type == NAME_TYPE_HOST &&
           take_vector(&list, 2, &host) && list.len == 0 && hostname_parse(host, name);
}

static struct hello parse_client_hello(struct slice body)
{
    struct slice fixed, session, ciphers, compressions, extensions = {0}, extension;
    struct hello hello = {HELLO_TLS};
    uint32_t type;

    if (!slice_take(&body, VERSION_AND_RANDOM_SIZE, &fixed) || !take_vector(&body, 1, &session) ||
        !take_vector(&body, 2, &ciphers) || !take_vector(&body, 1, &compressions) ||
        (body.len > 0 && !take_vector(&body, 2, &extensions)) || body.len > 0)
        return other;

    while (extensions.len > 0) {
        if (!slice_take_be(&extensions, 2, &type) || !take_vector(&extensions, 2, &extension))
            return other;
        if (type == EXTENSION_SERVER_NAME &&
            (hello.name[0] || !read_server_name(extension, hello.name)))
            return other;
    }
    return hello;
}

/* The message may be spread over any number of records. */
static struct hello parse_tls(struct slice bytes)
{
    _auto_buffer_ struct buffer joined = BUFFER(HELLO_MAX);
    uint32_t type, version, size;
    struct slice fragment, body;

    while (slice_take_be(&bytes, 1, &type) && slice_take_be(&bytes, 2, &version) &&
           slice_take_be(&bytes, 2, &size)) {
        if (type != RECORD_HANDSHAKE || version >> 8 != 3 || size == 0 || size > RECORD_MAX)
            return other;
        if (!slice_take(&bytes, size, &fragment))
            break;
        if (!buffer_append(&joined, fragment))
            return other;

        struct slice message = buffer_slice(&joined);
        if (!slice_take_be(&message, 1, &type) || type != MESSAGE_CLIENT_HELLO)
            return other;
        if (take_vector(&message, 3, &body))
            return message.len == 0 ? parse_client_hello(body) : other;
    }
    return incomplete;
}

/* Tells other protocols apart early: they may be waiting for the server to speak. */
static bool may_be_request(struct slice bytes)
{
    struct slice line;
    size_t method = 0;

    if (slice_take_until(&bytes, '\n', &line))
        return slice_ends_with(line, " HTTP/1.1\r") || slice_ends_with(line, " HTTP/1.0\r");
    while (method < bytes.len && isupper((unsigned char)bytes.ptr[method]))
        method++;
    return method == bytes.len || (method > 0 && bytes.ptr[method] == ' ');
}

static struct hello parse_http(struct slice bytes)
{
    struct hello hello = {HELLO_HTTP};
    struct http_head head;
    struct error err;
    struct slice host;
    uint16_t port;

    if (!may_be_request(bytes))
        return other;
    bytes.len = http_head_length(bytes, 0);
    if (bytes.len == 0)
        return incomplete;
    if (http_parse_request(bytes, &head, &err) < 0)
        return other;
    if (url_split_host(http_head_get(&head, "Host"), &host, &port))
        hostname_parse(host, hello.name);
    return hello;
}

struct hello hello_parse(struct slice bytes)
{
    if (bytes.len == 0)
        return incomplete;
    return bytes.ptr[0] == RECORD_HANDSHAKE ? parse_tls(bytes) : parse_http(bytes);
}
