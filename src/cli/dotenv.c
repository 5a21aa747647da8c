#include "cli/dotenv.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "base/utf8.h"

#define NAME_LENGTH_MAX 128
#define BYTE_ORDER_MARK "\ufeff"
#define NO_BREAK_SPACE "\u00a0"

struct parser {
    struct slice rest;
    json_t *values;
    json_t *spellings; /* the names so far, by their lower case */
};

static int convert_utf16(struct slice bytes, struct buffer *text, struct error *err)
{
    size_t room = 2 * bytes.len, left = room;
    char *in = (char *)bytes.ptr, *out = buffer_reserve(text, room);

    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return fail_errno(err, "convert from UTF-16");
    size_t result = iconv(converter, &in, &bytes.len, &out, &left);
    iconv_close(converter);
    if (result == (size_t)-1)
        return fail(err, -EINVAL, "the file is broken UTF-16; save it as UTF-8");
    buffer_commit(text, room - left);
    return 0;
}

/* Gives UTF-8 with "\n" for every kind of line end. */
static int decode(struct slice bytes, struct buffer *text, struct error *err)
{
    size_t kept = 0;

    if (slice_starts_with(bytes, "\xff\xfe") || slice_starts_with(bytes, "\xfe\xff")) {
        if (convert_utf16(bytes, text, err) < 0)
            return err->code;
    } else {
        buffer_append(text, bytes);
    }
    if (memchr(text->data, '\0', text->len))
        return fail(err, -EINVAL, "the file holds NUL bytes; save it as UTF-8 text");

    for (size_t i = 0; i < text->len; i++)
        if (text->data[i] != '\r' || text->data[i + 1] != '\n')
            text->data[kept++] = text->data[i] == '\r' ? '\n' : text->data[i];
    text->len = kept;
    return 0;
}

static bool skip_blanks(struct slice *text)
{
    size_t before = text->len;

    while (slice_take_prefix(text, " ") || slice_take_prefix(text, "\t") ||
           slice_take_prefix(text, BYTE_ORDER_MARK))
        continue;
    return text->len < before;
}

/* Takes the end of a line, with a comment before it if there is one. */
static bool take_line_end(struct slice *rest)
{
    struct slice comment;

    skip_blanks(rest);
    if (slice_starts_with(*rest, "#"))
        return slice_take_field(rest, '\n', &comment);
    return rest->len == 0 || slice_take_prefix(rest, "\n");
}

static int take_name(struct slice *rest, char name[static NAME_LENGTH_MAX + 1], struct error *err)
{
    struct slice cursor = *rest, taken;
    size_t length = 0;

    if (slice_take_prefix(&cursor, "export") && skip_blanks(&cursor) &&
        !slice_starts_with(cursor, "="))
        *rest = cursor;
    while (length < rest->len &&
           (isalnum((unsigned char)rest->ptr[length]) || strchr("_.-", rest->ptr[length])))
        length++;
    slice_take(rest, length, &taken);
    skip_blanks(rest);
    if (length == 0 || !slice_take_prefix(rest, "="))
        return fail(err, -EINVAL,
                    "expected NAME=VALUE, with a name of ASCII letters, digits, '_', '.' and '-'");
    if (!slice_copy(taken, name, NAME_LENGTH_MAX + 1))
        return fail(err, -EINVAL, "the name is longer than %d characters", NAME_LENGTH_MAX);
    return 0;
}

/* After a backslash in double quotes. Any other character keeps its backslash. */
static char take_escape(struct slice *rest)
{
    static const char *const escapes[] = {"n\n", "r\r", "t\t", "\"\"", "\\\\", "$$"};

    for (size_t i = 0; i < ARRAY_SIZE(escapes); i++)
        if (slice_take_prefix(rest, (char[]){escapes[i][0], '\0'}))
            return escapes[i][1];
    return '\\';
}

static int fail_reference(struct error *err)
{
    return fail(err, -EINVAL,
                "the value holds '${', and variables are not expanded; write it out, or put it in "
                "single quotes to keep it as it is");
}

static int take_quoted(struct slice *rest, char quote, struct buffer *value, struct error *err)
{
    struct slice next;

    while (slice_take(rest, 1, &next)) {
        char c = next.ptr[0];
        if (c == quote)
            return take_line_end(rest) ? 0 : fail(err, -EINVAL, "text follows the closing quote");
        if (quote == '"' && c == '$' && slice_starts_with(*rest, "{"))
            return fail_reference(err);
        buffer_append_byte(value, quote == '"' && c == '\\' ? take_escape(rest) : c);
    }
    return fail(err, -EINVAL, "the quote is never closed");
}

/* What a word processor or a web page leaves around a value that was pasted. */
static bool has_pasted_edge(struct slice value)
{
    static const char *const marks[] = {"\u201c", "\u201d", "\u2018",
                                        "\u2019", "\u200b", NO_BREAK_SPACE};

    for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
        if (slice_starts_with(value, marks[i]) || slice_ends_with(value, marks[i]))
            return true;
    return false;
}

static int take_bare(struct slice *rest, struct buffer *value, struct error *err)
{
    struct slice line = SLICE("");

    slice_take_field(rest, '\n', &line);
    for (size_t i = 1; i < line.len; i++)
        if (line.ptr[i] == '#' && isblank((unsigned char)line.ptr[i - 1]))
            line.len = i;
    line = slice_trim(line);
    if (memmem(line.ptr, line.len, "${", 2))
        return fail_reference(err);
    if (has_pasted_edge(line))
        return fail(err, -EINVAL,
                    "the value starts or ends with a curly quote or an invisible space; remove "
                    "that, or put the value in straight quotes");
    buffer_append(value, line);
    return 0;
}

static int take_value(struct slice *rest, struct buffer *value, struct error *err)
{
    struct slice cursor = *rest, quote;

    skip_blanks(&cursor);
    if (!slice_take(&cursor, 1, &quote) || !strchr("\"'`", quote.ptr[0]))
        return take_bare(rest, value, err);
    *rest = cursor;
    return take_quoted(rest, quote.ptr[0], value, err);
}

static int store(struct parser *parser, const char *name, struct slice value, struct error *err)
{
    char lower[NAME_LENGTH_MAX + 1] = "";

    if (!utf8_is_valid(value))
        return fail(err, -EINVAL, "the value is not UTF-8; save the file as UTF-8");
    for (size_t i = 0; name[i]; i++)
        lower[i] = (char)tolower((unsigned char)name[i]);

    const char *earlier = json_string_value(json_object_get(parser->spellings, lower));
    if (earlier && !slice_equal(json_slice(json_object_get(parser->values, earlier)), value))
        return fail(err, -EINVAL, "%s has another value further up; keep one", earlier);
    if (!earlier) {
        json_object_set_new(parser->spellings, lower, json_string(name));
        json_object_set_new(parser->values, name, json_from_bytes(value));
    }
    return 0;
}

static int parse_entry(struct parser *parser, struct error *err)
{
    _auto_wipe_buffer_ struct buffer value = BUFFER(parser->rest.len);
    char name[NAME_LENGTH_MAX + 1] = "";

    if (take_line_end(&parser->rest))
        return 0;
    if (take_name(&parser->rest, name, err) < 0 || take_value(&parser->rest, &value, err) < 0)
        return err->code;
    return store(parser, name, buffer_slice(&value), err);
}

static size_t line_number(struct slice before)
{
    size_t number = 1;

    for (struct slice line; slice_take_until(&before, '\n', &line);)
        number++;
    return number;
}

int dotenv_parse(struct slice bytes, json_t **ret_values, struct error *err)
{
    _auto_wipe_buffer_ struct buffer text = BUFFER(2 * bytes.len);
    _auto_json_ json_t *values = json_object();
    _auto_json_ json_t *spellings = json_object();

    int r = decode(bytes, &text, err);
    if (r < 0)
        return r;

    struct parser parser = {buffer_slice(&text), values, spellings};
    while (parser.rest.len > 0) {
        struct slice before = {text.data, text.len - parser.rest.len};
        if (parse_entry(&parser, err) < 0)
            return fail_context(err, "line %zu", line_number(before));
    }
    *ret_values = take_ptr(&values);
    return 0;
}
