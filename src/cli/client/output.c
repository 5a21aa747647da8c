#include "cli/client/output.h"

#include <float.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/utf8.h"

#define COLUMNS_MAX 12
#define CELL_MAX (64 * KIB)

static int write_to(int fd, struct slice bytes, struct error *err)
{
    int r = fd_write_all(fd, bytes, NO_DEADLINE);
    return r < 0 ? fail_code(err, r, "write the output") : 0;
}

int output_json(json_t *value, struct error *err)
{
    /* All ASCII, so that it is safe on a terminal too; and 0.1 is not 0.10000000000000001. */
    _auto_free_ char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII |
                                                   JSON_REAL_PRECISION(DBL_DIG));
    _auto_free_ char *line = xasprintf("%s\n", text ? text : "null");

    json_decref(value);
    return write_to(STDOUT_FILENO, slice_of(line), err);
}

static int output_text_event(const char *type, struct slice bytes, struct error *err)
{
    if (bytes.len == 0)
        return 0;
    return output_json(json_pack("{s:s, s:o}", "type", type, "text", json_from_bytes(bytes)), err);
}

int output_stdout(const struct output *output, struct slice bytes, struct error *err)
{
    return output->json ? output_text_event("stdout", bytes, err)
                        : write_to(output->stdout_fd, bytes, err);
}

int output_stderr(const struct output *output, struct slice bytes, struct error *err)
{
    return output->json ? output_text_event("stderr", bytes, err)
                        : write_to(STDERR_FILENO, bytes, err);
}

char *output_printable(struct slice text)
{
    _auto_buffer_ struct buffer valid = BUFFER(3 * text.len);

    utf8_repair(&valid, text);
    const unsigned char *in = (const unsigned char *)buffer_text(&valid);
    char *printable = xcalloc(valid.len + 1, 1), *out = printable;
    for (size_t i = 0; i < valid.len; i++) {
        bool c1_control = in[i] == 0xc2 && in[i + 1] < 0xa0;
        *out++ = (char)(c1_control || in[i] < ' ' || in[i] == 0x7f ? '?' : in[i]);
        i += c1_control;
    }
    return printable;
}

static char *format_cell(json_t *value)
{
    _auto_buffer_ struct buffer text = BUFFER(CELL_MAX);
    const char *key;
    json_t *member;

    if (json_is_integer(value))
        buffer_printf(&text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    buffer_append(&text, json_slice(value));
    json_object_foreach (value, key, member)
        buffer_printf(&text, "%s%s=%s", text.len ? " " : "", key, json_slice(member).ptr);
    return output_printable(text.len ? buffer_slice(&text) : SLICE("-"));
}

/* Row 0 has the titles. */
static char *cell_at(const struct column *column, const json_t *rows, size_t row)
{
    return row == 0 ? xstrdup(column->title)
                    : format_cell(json_field(json_array_get(rows, row - 1), column->key));
}

void output_table(const struct column *columns, const json_t *rows)
{
    size_t widths[COLUMNS_MAX] = {0};

    for (size_t row = 0; row <= json_array_size(rows); row++) {
        for (size_t i = 0; columns[i].title; i++) {
            _auto_free_ char *cell = cell_at(&columns[i], rows, row);
            widths[i] = MAX(widths[i], strlen(cell));
        }
    }
    for (size_t row = 0; row <= json_array_size(rows); row++) {
        for (size_t i = 0; columns[i].title; i++) {
            _auto_free_ char *cell = cell_at(&columns[i], rows, row);
            if (columns[i + 1].title)
                printf("%-*s  ", (int)widths[i], cell);
            else
                puts(cell);
        }
    }
}
