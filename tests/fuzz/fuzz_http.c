/* Whatever the codec accepts must mean the same after a proxy has written it out again, and a
 * body must decode the same however it is cut into reads. */
#include <stdlib.h>

#include "api/proxy_route.h"
#include "base/encoding.h"
#include "base/utf8.h"
#include "http/body.h"
#include "http/url.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct error err;

static void require(bool condition)
{
    if (!condition)
        abort();
}

static enum http_body_state decode(int64_t length, struct slice input, size_t read_size,
                                   struct buffer *content)
{
    struct http_body body = http_body_of_length(length);

    for (struct slice piece, run; input.len > 0;) {
        slice_take(&input, read_size < input.len ? read_size : input.len, &piece);
        while (piece.len > 0 && body.state != BODY_DONE &&
               http_body_decode(&body, &piece, &run, &err) == 0)
            buffer_append(content, run);
    }
    return body.state;
}

static void check_body(int64_t length, struct slice input)
{
    _auto_buffer_ struct buffer at_once = BUFFER(input.len);
    _auto_buffer_ struct buffer bytewise = BUFFER(input.len);

    require(decode(length, input, input.len, &at_once) == decode(length, input, 1, &bytewise));
    require(slice_equal(buffer_slice(&at_once), buffer_slice(&bytewise)));
}

static void check_rewritten(const struct http_head *head, size_t size)
{
    _auto_buffer_ struct buffer text = BUFFER(2 * size + KIB);
    struct http_head again;

    buffer_printf(&text, "%.*s %.*s HTTP/1.%d\r\n", SLICE_ARG(head->method),
                  SLICE_ARG(head->target), !head->is_http_1_0);
    http_format_end_to_end_fields(&text, head);
    http_format_body_length(&text, head->body_length);
    buffer_append(&text, SLICE("\r\n"));

    require(http_head_length(buffer_slice(&text), 0) == text.len);
    require(http_parse_request(buffer_slice(&text), &again, &err) == 0);
    require(again.body_length == head->body_length && slice_equal(again.path, head->path));
}

static void check_text(struct slice input)
{
    _auto_buffer_ struct buffer out = BUFFER(3 * input.len);

    require(utf8_repair(&out, input) && utf8_is_valid(buffer_slice(&out)));
    require(input.len - utf8_boundary(input) <= 3);
    (void)url_query_get(input, "path", &out, &err);
    (void)base64_decode(&out, input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = {(const char *)data, size};
    struct slice text;
    struct http_head head;
    struct proxy_route route;

    check_text(rest);
    slice_take(&rest, http_head_length(rest, 0), &text);
    if (http_parse_response(text, SLICE("GET"), &head, &err) == 0)
        check_body(head.body_length, rest);
    if (http_parse_request(text, &head, &err) < 0)
        return 0;

    check_body(head.body_length, rest);
    if (head.field_count < HTTP_FIELDS_MAX)
        check_rewritten(&head, size);
    (void)proxy_route_find(&head, "example.test", &route, &err);
    return 0;
}
