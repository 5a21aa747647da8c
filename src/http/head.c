#include "http/head.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define CONNECTION_OPTIONS_MAX 16

static bool equal_nocase(struct slice a, struct slice b)
{
    return a.len == b.len && (a.len == 0 || strncasecmp(a.ptr, b.ptr, a.len) == 0);
}

static bool is_token_byte(char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= '0' && byte <= '9') || (byte && strchr("-!#$%&'*+.^_`|~", byte));
}

bool http_is_token(struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!is_token_byte(text.ptr[i]))
            return false;
    return text.len > 0;
}

bool http_is_field_value(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = (uint8_t)text.ptr[i];
        if ((byte < ' ' && byte != '\t') || byte == 0x7f)
            return false;
    }
    return true;
}

static size_t count_fields(const struct http_head *head, struct slice name)
{
    size_t count = 0;

    for (size_t i = 0; i < head->field_count; i++)
        count += equal_nocase(head->fields[i].name, name);
    return count;
}

struct slice http_head_get(const struct http_head *head, const char *name)
{
    struct slice wanted = slice_of(name);

    for (size_t i = 0; i < head->field_count; i++)
        if (equal_nocase(head->fields[i].name, wanted))
            return head->fields[i].value;
    return (struct slice){0};
}

bool http_head_lists(const struct http_head *head, const char *name, struct slice token)
{
    struct slice wanted = slice_of(name);

    for (size_t i = 0; i < head->field_count; i++) {
        if (!equal_nocase(head->fields[i].name, wanted))
            continue;
        for (struct slice list = head->fields[i].value, item; slice_take_field(&list, ',', &item);)
            if (equal_nocase(slice_trim(item), token))
                return true;
    }
    return false;
}

void http_head_remove(struct http_head *head, const char *name)
{
    struct slice unwanted = slice_of(name);
    size_t kept = 0;

    for (size_t i = 0; i < head->field_count; i++)
        if (!equal_nocase(head->fields[i].name, unwanted))
            head->fields[kept++] = head->fields[i];
    head->field_count = kept;
}

static bool is_always_hop_by_hop(struct slice name)
{
    static const struct slice names[] = {
#define NAME(literal) {literal, sizeof(literal) - 1}
        NAME("Connection"), NAME("Content-Length"),    NAME("Expect"),
        NAME("Keep-Alive"), NAME("Proxy-Connection"),  NAME("TE"),
        NAME("Trailer"),    NAME("Transfer-Encoding"), NAME("Upgrade"),
#undef NAME
    };

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (equal_nocase(name, names[i]))
            return true;
    return false;
}

static bool add_field(struct http_head *head, struct slice name, struct slice value)
{
    if (head->field_count == HTTP_FIELDS_MAX)
        return false;

    head->fields[head->field_count++] =
        (struct http_field){name, value, is_always_hop_by_hop(name)};
    return true;
}

bool http_head_set(struct http_head *head, const char *name, struct slice value)
{
    if (!http_is_token(slice_of(name)) || !http_is_field_value(value))
        return false;

    http_head_remove(head, name);
    return add_field(head, slice_of(name), value.ptr ? value : SLICE(""));
}

size_t http_head_length(struct slice bytes, size_t searched)
{
    struct slice rest = bytes;
    struct slice line;

    /* An empty line with a bare line feed counts too, so that it is refused without a wait. */
    slice_take(&rest, searched > 2 ? searched - 2 : 0, &line);
    while (slice_take_until(&rest, '\n', &line))
        if (slice_take_prefix(&rest, "\r\n") || slice_take_prefix(&rest, "\n"))
            return bytes.len - rest.len;
    return 0;
}

static int take_line(struct slice *text, struct slice *ret_line, struct error *err)
{
    if (!slice_take_until(text, '\n', ret_line) || !slice_ends_with(*ret_line, "\r"))
        return fail(err, -EBADMSG, "a line of the head does not end with CR LF");

    ret_line->len--;
    return 0;
}

/* Marked now, so that a peer cannot name a field which a proxy sets later and have it dropped. */
static int mark_connection_options(struct http_head *head, struct error *err)
{
    size_t count = 0;

    for (size_t i = 0; i < head->field_count; i++) {
        if (!equal_nocase(head->fields[i].name, SLICE("Connection")))
            continue;
        struct slice option;
        for (struct slice list = head->fields[i].value; slice_take_field(&list, ',', &option);) {
            option = slice_trim(option);
            if (++count > CONNECTION_OPTIONS_MAX || equal_nocase(option, SLICE("Host")))
                return fail(err, -EBADMSG, "the Connection header is not valid");
            for (size_t j = 0; j < head->field_count; j++)
                head->fields[j].hop_by_hop |= equal_nocase(head->fields[j].name, option);
        }
    }
    return 0;
}

static int parse_fields(struct slice text, struct http_head *head, struct error *err)
{
    for (;;) {
        struct slice line;
        struct slice name;
        int r = take_line(&text, &line, err);
        if (r < 0)
            return r;
        if (line.len == 0)
            break;

        if (!slice_take_until(&line, ':', &name) || !http_is_token(name))
            return fail(err, -EBADMSG, "a header has no valid name");
        if (!http_is_field_value(line))
            return fail(err, -EBADMSG, "header %.*s holds a control character", SLICE_ARG(name));
        if (!add_field(head, name, slice_trim(line)))
            return fail(err, -EMSGSIZE, "there are more than %d headers", HTTP_FIELDS_MAX);
    }
    if (text.len > 0)
        return fail(err, -EBADMSG, "bytes follow the end of the head");

    head->closes = head->is_http_1_0 ? !http_head_lists(head, "Connection", SLICE("keep-alive"))
                                     : http_head_lists(head, "Connection", SLICE("close"));
    return mark_connection_options(head, err);
}

static int parse_version(struct slice version, struct http_head *head, struct error *err)
{
    head->is_http_1_0 = slice_is(version, "HTTP/1.0");
    if (head->is_http_1_0 || slice_is(version, "HTTP/1.1"))
        return 0;
    if (slice_starts_with(version, "HTTP/"))
        return fail(err, -ENOTSUP, "only HTTP/1.1 and HTTP/1.0 are supported");
    return fail(err, -EBADMSG, "the first line is not HTTP");
}

/* Leaves `body_length` alone if no field states it. */
static int parse_body_length(struct http_head *head, struct error *err)
{
    struct slice length = http_head_get(head, "Content-Length");
    struct slice coding = http_head_get(head, "Transfer-Encoding");

    if (count_fields(head, SLICE("Content-Length")) +
            count_fields(head, SLICE("Transfer-Encoding")) >
        1)
        return fail(err, -EBADMSG, "the length of the body is stated more than once");
    if (length.ptr &&
        (slice_starts_with(length, "-") || !slice_to_int(length, 0, INT64_MAX, &head->body_length)))
        return fail(err, -EBADMSG, "Content-Length is not a count of bytes");
    if (!coding.ptr)
        return 0;

    if (head->is_http_1_0)
        return fail(err, -EBADMSG, "HTTP/1.0 has no Transfer-Encoding");
    if (!slice_is_nocase(coding, "chunked"))
        return fail(err, -ENOTSUP, "the only Transfer-Encoding supported is chunked");
    head->body_length = HTTP_CHUNKED;
    return 0;
}

static bool has_valid_target(const struct http_head *head)
{
    for (size_t i = 0; i < head->target.len; i++)
        if ((uint8_t)head->target.ptr[i] <= ' ' || head->target.ptr[i] == 0x7f)
            return false;
    return slice_starts_with(head->target, "/") ||
           (slice_is(head->target, "*") && slice_is(head->method, "OPTIONS"));
}

static int parse_request_line(struct slice line, struct http_head *head, struct error *err)
{
    if (!slice_take_until(&line, ' ', &head->method) || !http_is_token(head->method) ||
        !slice_take_until(&line, ' ', &head->target))
        return fail(err, -EBADMSG, "the first line is not an HTTP request");

    int r = parse_version(line, head, err);
    if (r < 0)
        return r;
    if (!has_valid_target(head))
        return fail(err, -EBADMSG, "the request's target is not a path");

    head->query = head->target;
    slice_take_field(&head->query, '?', &head->path);
    return 0;
}

static int parse_status_line(struct slice line, struct http_head *head, struct error *err)
{
    struct slice version;
    struct slice digits;
    int64_t status;

    if (!slice_take_until(&line, ' ', &version) || !slice_take_field(&line, ' ', &digits) ||
        digits.len != 3 || !slice_to_int(digits, 100, 999, &status) || !http_is_field_value(line))
        return fail(err, -EBADMSG, "the first line is not an HTTP response");

    head->status = (int)status;
    head->reason = line;
    return parse_version(version, head, err);
}

static int parse_head(struct slice text, struct http_head *head, int64_t default_length,
                      int (*parse_first_line)(struct slice, struct http_head *, struct error *),
                      struct error *err)
{
    struct slice line;

    memset(head, 0, offsetof(struct http_head, fields));
    head->body_length = default_length;

    int r = take_line(&text, &line, err);
    if (r >= 0)
        r = parse_first_line(line, head, err);
    if (r >= 0)
        r = parse_fields(text, head, err);
    return r < 0 ? r : parse_body_length(head, err);
}

int http_parse_request(struct slice text, struct http_head *head, struct error *err)
{
    int r = parse_head(text, head, 0, parse_request_line, err);
    if (r < 0)
        return r;

    size_t hosts = count_fields(head, SLICE("Host"));
    if (hosts > 1 || (hosts == 0 && !head->is_http_1_0))
        return fail(err, -EBADMSG, "a request needs exactly one Host header");
    if (head->is_http_1_0)
        return 0;

    head->upgrades = head->body_length == 0 && http_head_get(head, "Upgrade").len > 0 &&
                     http_head_lists(head, "Connection", SLICE("upgrade"));
    head->expects_continue =
        head->body_length != 0 && http_head_lists(head, "Expect", SLICE("100-continue"));
    return 0;
}

int http_parse_response(struct slice text, struct slice method, struct http_head *head,
                        struct error *err)
{
    int r = parse_head(text, head, HTTP_UNTIL_CLOSE, parse_status_line, err);
    if (r < 0)
        return r;

    if (!http_response_has_body(method, head->status))
        head->body_length = 0;
    head->closes |= head->body_length == HTTP_UNTIL_CLOSE;
    head->upgrades = head->status == 101;
    return 0;
}

bool http_response_has_body(struct slice method, int status)
{
    return status >= 200 && status != 204 && status != 304 && !slice_is(method, "HEAD");
}

static bool append_field(struct buffer *out, struct slice name, struct slice value)
{
    return buffer_append(out, name) && buffer_append(out, SLICE(": ")) &&
           buffer_append(out, value) && buffer_append(out, SLICE("\r\n"));
}

bool http_format_field(struct buffer *out, struct slice name, struct slice value)
{
    return http_is_token(name) && http_is_field_value(value) && append_field(out, name, value);
}

void http_format_end_to_end_fields(struct buffer *out, const struct http_head *head)
{
    for (size_t i = 0; i < head->field_count; i++)
        if (!head->fields[i].hop_by_hop)
            http_format_field(out, head->fields[i].name, head->fields[i].value);
}

void http_format_body_length(struct buffer *out, int64_t length)
{
    if (length == HTTP_CHUNKED)
        append_field(out, SLICE("Transfer-Encoding"), SLICE("chunked"));
    else if (length >= 0)
        buffer_printf(out, "Content-Length: %" PRId64 "\r\n", length);
}
