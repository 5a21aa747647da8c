#include "http/client.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/unix.h"

#define BACKLOG_RETRY_MS 2

static bool format_request(struct buffer *head, const struct http_request *request)
{
    if (!http_is_field_value(slice_of(request->target)) || strpbrk(request->target, " \t"))
        return false;

    buffer_printf(head, "%s %s HTTP/1.1\r\n", request->method, request->target);
    if (!http_format_field(head, SLICE("Host"), slice_of(request->host ?: "localhost")))
        return false;
    for (size_t i = 0; i < request->field_count; i++)
        if (!http_format_field(head, request->fields[i].name, request->fields[i].value))
            return false;
    if (request->body.len > 0 || strcmp(request->method, "GET") != 0)
        http_format_body_length(head, (int64_t)request->body.len);
    buffer_append(head, SLICE("\r\n"));
    return !head->overflowed;
}

int http_write_request(struct stream *stream, const struct http_request *request, int64_t deadline,
                       struct error *err)
{
    _auto_wipe_buffer_ struct buffer head = BUFFER(HTTP_HEAD_MAX);

    if (!format_request(&head, request))
        return fail(err, -EINVAL, "the request's target or headers are not valid");

    struct slice parts[] = {buffer_slice(&head), request->body};
    int r = stream_write_by(stream, parts, ARRAY_SIZE(parts), deadline);
    /* A server that has stopped reading may have said why. */
    if (r < 0 && r != -EPIPE && r != -ECONNRESET)
        return fail_code(err, r, "send the request");
    return 0;
}

int http_send(struct stream *stream, const struct http_request *request,
              struct http_message *response, int64_t deadline, struct error *err)
{
    if (http_write_request(stream, request, deadline, err) < 0)
        return err->code;
    return http_message_read_response(response, stream, slice_of(request->method), deadline, err);
}

int http_call(struct stream *stream, const struct http_request *request, struct buffer *body,
              int64_t deadline, struct error *err)
{
    _auto_message_ struct http_message response = {0};

    int r = http_send(stream, request, &response, deadline, err);
    if (r >= 0)
        r = http_message_read_all(&response, body, deadline, err);
    return r < 0 ? r : response.head.status;
}

int stream_connect_unix(const char *path, int64_t deadline, struct stream *ret_stream)
{
    int fd;

    /* There is no event for room in a Unix socket's backlog. */
    while ((fd = unix_connect(path, SOCK_STREAM | SOCK_NONBLOCK)) == -EAGAIN) {
        if (clock_now_ms() >= deadline)
            return -ETIMEDOUT;
        clock_sleep_ms(BACKLOG_RETRY_MS);
    }
    if (fd < 0)
        return fd;

    *ret_stream = stream_of(fd);
    return 0;
}

int stream_connect_tcp(int fd, const struct sockaddr *address, socklen_t size, int64_t deadline,
                       struct stream *ret_stream)
{
    _auto_stream_ struct stream stream = stream_of(fd);
    int failure = 0;

    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(fd, address, size) < 0 && errno != EINPROGRESS)
        return -errno;

    int r = fd_wait(fd, POLLOUT, deadline);
    if (r < 0)
        return r;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) < 0)
        return -errno;
    if (failure)
        return -failure;

    *ret_stream = take_stream(&stream);
    return 0;
}
