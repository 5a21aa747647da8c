#include "daemon/files/multipart.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* Browsers write a quote or a line end as a percent sequence but leave "%" itself alone, so no
 * other sequence may be decoded. Other clients use a backslash. */
static const struct {
    const char *text;
    char byte;
} escapes[] = {{"%22", '"'}, {"%0A", '\n'}, {"%0D", '\r'}, {"\\\"", '"'}, {"\\\\", '\\'}};

/* `rest` starts after the opening quote. */
static bool take_quoted(struct slice *rest, struct buffer *value)
{
    struct slice byte;

    while (!slice_take_prefix(rest, "\"")) {
        size_t i = 0;
        while (i < ARRAY_SIZE(escapes) && !slice_take_prefix(rest, escapes[i].text))
            i++;
        if (i < ARRAY_SIZE(escapes))
            buffer_append_byte(value, escapes[i].byte);
        else if (slice_take(rest, 1, &byte))
            buffer_append(value, byte);
        else
            return false;
    }
    return true;
}

/* In `type; name=value; name="value"`. One that is absent is empty. */
static bool read_parameter(struct slice field, const char *wanted, char *target, size_t size)
{
    struct slice name, token;

    *target = '\0';
    slice_take_field(&field, ';', &token);
    while (slice_take_until(&field, '=', &name)) {
        _auto_buffer_ struct buffer value = BUFFER(field.len);

        field = slice_trim(field);
        bool quoted = slice_take_prefix(&field, "\"");
        if (quoted && !take_quoted(&field, &value))
            return false;
        if (slice_take_field(&field, ';', &token) && !quoted)
            buffer_append(&value, slice_trim(token));
        if (slice_is_nocase(slice_trim(name), wanted))
            return slice_copy(buffer_slice(&value), target, size);
    }
    return true;
}

int multipart_init(struct multipart *parser, struct slice content_type, struct error *err)
{
    char boundary[MULTIPART_BOUNDARY_MAX + 1];

    if (!read_parameter(content_type, "boundary", boundary, sizeof boundary) || !*boundary ||
        strpbrk(boundary, "\r\n"))
        return fail(err, -EINVAL, "Content-Type must name a boundary of 1 to %d characters",
                    MULTIPART_BOUNDARY_MAX);

    (void)snprintf(parser->delimiter, sizeof parser->delimiter, "\r\n--%s", boundary);
    parser->state = IN_PREAMBLE;
    parser->head_len = 0;
    /* The first delimiter needs no line end before it. */
    parser->matched = strlen("\r\n");
    return 0;
}

/* Where a delimiter starts, or the start of one that the input cuts short, or else the length. */
static size_t find_delimiter(struct slice input, struct slice delimiter)
{
    const char *whole = memmem(input.ptr, input.len, delimiter.ptr, delimiter.len);
    if (whole)
        return (size_t)(whole - input.ptr);

    size_t start = input.len - MIN(input.len, delimiter.len - 1);
    while (start < input.len && memcmp(input.ptr + start, delimiter.ptr, input.len - start) != 0)
        start++;
    return start;
}

static int scan_content(struct multipart *parser, struct slice *input)
{
    struct slice delimiter = slice_of(parser->delimiter), taken;
    bool in_part = parser->state == IN_CONTENT;

    size_t before = parser->matched > 0 ? 0 : find_delimiter(*input, delimiter);
    if (before > 0) {
        slice_take(input, before, &parser->content);
        return in_part ? MULTIPART_CONTENT : MULTIPART_NOTHING;
    }

    size_t count = MIN(input->len, delimiter.len - parser->matched);
    if (memcmp(input->ptr, delimiter.ptr + parser->matched, count) != 0) {
        /* Content after all. No delimiter starts inside it, as only its first byte is a CR. */
        parser->content = (struct slice){delimiter.ptr, parser->matched};
        parser->matched = 0;
        return in_part ? MULTIPART_CONTENT : MULTIPART_NOTHING;
    }

    slice_take(input, count, &taken);
    parser->matched += count;
    if (parser->matched < delimiter.len)
        return MULTIPART_NOTHING;
    parser->state = IN_HEAD;
    parser->matched = parser->head_len = 0;
    return in_part ? MULTIPART_END : MULTIPART_NOTHING;
}

/* `head` starts with the rest of the delimiter's line. */
static int parse_head(struct multipart *parser, struct slice head, struct error *err)
{
    struct slice line = {0}, name;

    if (!slice_take_until(&head, '\n', &line) || slice_trim(line).len > 0)
        return fail(err, -EINVAL, "malformed multipart body: text follows a boundary");

    parser->name[0] = parser->filename[0] = '\0';
    while (slice_take_until(&head, '\n', &line)) {
        if (slice_take_until(&line, ':', &name) && slice_is_nocase(name, "Content-Disposition") &&
            !(read_parameter(line, "name", parser->name, sizeof parser->name) &&
              read_parameter(line, "filename", parser->filename, sizeof parser->filename)))
            return fail(err, -EINVAL, "a part's name or filename is malformed or too long");
    }
    parser->state = IN_CONTENT;
    return MULTIPART_BEGIN;
}

static int scan_head(struct multipart *parser, struct slice *input, struct error *err)
{
    struct slice byte;

    while (slice_take(input, 1, &byte)) {
        if (parser->head_len == sizeof parser->head)
            return fail(err, -EINVAL, "a part's headers are over %zu bytes", MULTIPART_HEAD_MAX);
        parser->head[parser->head_len++] = byte.ptr[0];

        struct slice head = {parser->head, parser->head_len};
        if (slice_ends_with(head, "\r\n\r\n"))
            return parse_head(parser, head, err);
        if (slice_is(head, "--")) {
            parser->state = IN_EPILOGUE;
            break;
        }
    }
    return MULTIPART_NOTHING;
}

int multipart_next(struct multipart *parser, struct slice *input, struct error *err)
{
    struct slice ignored;

    if (parser->state == IN_HEAD)
        return scan_head(parser, input, err);
    if (parser->state != IN_EPILOGUE)
        return scan_content(parser, input);
    slice_take(input, input->len, &ignored);
    return MULTIPART_NOTHING;
}

int multipart_finish(const struct multipart *parser, struct error *err)
{
    if (parser->state != IN_EPILOGUE)
        return fail(err, -EINVAL, "malformed multipart body: the closing boundary is missing");
    return 0;
}
