#include "egress/socks.h"

#include <errno.h>

#define MESSAGE_MAX KIB

enum {
    VERSION = 5,
    LOGIN_VERSION = 1
};
enum {
    METHOD_NONE = 0,
    METHOD_LOGIN = 2
};
enum {
    COMMAND_CONNECT = 1
};
enum {
    TYPE_V4 = 1,
    TYPE_NAME = 3,
    TYPE_V6 = 4
};

struct session {
    struct stream *stream;
    int64_t deadline;
    struct buffer out;
};

static void put(struct session *session, size_t byte)
{
    buffer_append_byte(&session->out, (char)byte);
}

static void put_text(struct session *session, const char *text)
{
    put(session, slice_of(text).len);
    buffer_append(&session->out, slice_of(text));
}

/* Sends what was put, then takes `count` bytes. They last until the next call. */
static int converse(struct session *session, size_t count, const uint8_t **ret_bytes,
                    struct error *err)
{
    struct slice bytes = buffer_slice(&session->out);

    ssize_t r = bytes.len ? stream_write_by(session->stream, &bytes, 1, session->deadline) : 0;
    buffer_wipe(&session->out);
    while (r >= 0 && !slice_take(&session->stream->unread, count, &bytes))
        r = stream_fill(session->stream, session->deadline) ?: -ECONNRESET;
    *ret_bytes = (const uint8_t *)bytes.ptr;
    return r < 0 ? fail_code(err, (int)r, "talk to egressProxy") : 0;
}

static int log_in(struct session *session, const struct socks_proxy *proxy, struct error *err)
{
    bool has_login = slice_of(proxy->username).len > 0;
    const uint8_t *reply;

    put(session, VERSION);
    put(session, has_login ? 2 : 1);
    put(session, METHOD_NONE);
    if (has_login)
        put(session, METHOD_LOGIN);
    if (converse(session, 2, &reply, err) < 0)
        return err->code;
    if (reply[0] != VERSION)
        return fail(err, -EPROTO, "egressProxy does not speak SOCKS5");
    if (reply[1] == METHOD_NONE)
        return 0;
    if (reply[1] != METHOD_LOGIN || !has_login)
        return fail(err, -ECONNREFUSED, "egressProxy wants another way of logging in");

    put(session, LOGIN_VERSION);
    put_text(session, proxy->username);
    put_text(session, proxy->password);
    if (converse(session, 2, &reply, err) < 0)
        return err->code;
    if (reply[1] != 0)
        return fail(err, -ECONNREFUSED, "egressProxy rejected the username or password");
    return 0;
}

static int request_connection(struct session *session, const struct destination *destination,
                              struct error *err)
{
    const uint8_t *reply;

    put(session, VERSION);
    put(session, COMMAND_CONNECT);
    put(session, 0);
    if (destination->name[0]) {
        put(session, TYPE_NAME);
        put_text(session, destination->name);
    } else {
        put(session, address_is_v4(destination->address) ? TYPE_V4 : TYPE_V6);
        buffer_append(&session->out, address_wire(&destination->address));
    }
    put(session, destination->port >> 8);
    put(session, destination->port);

    /* Version, result, a zero, the type of an address that we have no use for, its first byte. */
    if (converse(session, 5, &reply, err) < 0)
        return err->code;
    if (reply[1] != 0)
        return fail(err, -ECONNREFUSED, "egressProxy answered with SOCKS error %u", reply[1]);
    size_t rest = reply[3] == TYPE_NAME ? reply[4] : reply[3] == TYPE_V6 ? 15 : 3;
    return converse(session, rest + sizeof destination->port, &reply, err);
}

int socks_tunnel(const struct socks_proxy *proxy, struct stream *stream,
                 const struct destination *destination, int64_t deadline, struct error *err)
{
    struct session session = {stream, deadline, BUFFER(MESSAGE_MAX)};

    int r = log_in(&session, proxy, err);
    return r < 0 ? r : request_connection(&session, destination, err);
}
