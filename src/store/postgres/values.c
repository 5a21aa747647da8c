#include "store/postgres/values.h"

#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "store/engine.h"

/* From pg_type, whose numbers never change. */
enum {
    TYPE_INFERRED = 0,
    TYPE_BOOL = 16,
    TYPE_BYTEA = 17,
    TYPE_INT8 = 20,
    TYPE_INT2 = 21,
    TYPE_INT4 = 23,
    TYPE_TEXT = 25,
    TYPE_NUMERIC = 1700,
};

#define FORMAT_BINARY 1
#define NUMERIC_BASE 10000
#define NUMERIC_NEGATIVE 0x4000

static struct slice storable_text(struct slice text, struct buffer *repaired)
{
    if (text.len == 0 || (!memchr(text.ptr, '\0', text.len) && utf8_is_valid(text)))
        return text;

    *repaired = BUFFER(3 * text.len + 1);
    for (struct slice run; slice_take_until(&text, '\0', &run);) {
        utf8_repair(repaired, run);
        buffer_append(repaired, SLICE("\uFFFD"));
    }
    utf8_repair(repaired, text);
    return buffer_slice(repaired);
}

static bool mentions(const char *sql, long number)
{
    while ((sql = strchr(sql, '$')))
        if (strtol(++sql, NULL, 10) == number)
            return true;
    return false;
}

int parameters_fill(struct parameters *parameters, const char *sql, const struct store_value *args,
                    struct error *err)
{
    for (int i = 0; args && args[i].type != STORE_TYPE_END; i++) {
        struct slice bytes = args[i].bytes;

        if (i == PARAMETERS_MAX || bytes.len > INT_MAX / 4)
            return fail(err, -EFBIG, "database: the values are too large for: %s", sql);
        parameters->count++;
        parameters->formats[i] = FORMAT_BINARY;

        switch (args[i].type) {
        case STORE_TYPE_INT:
            parameters->types[i] = TYPE_INT8;
            parameters->numbers[i] = htobe64((uint64_t)args[i].number);
            bytes = (struct slice){(const char *)&parameters->numbers[i], sizeof(uint64_t)};
            break;
        case STORE_TYPE_TEXT:
            parameters->types[i] = TYPE_TEXT;
            bytes = storable_text(bytes, &parameters->repaired[i]);
            break;
        case STORE_TYPE_BLOB:
            parameters->types[i] = TYPE_BYTEA;
            break;
        default:
            /* Nothing can be inferred for a number that the statement skips. */
            parameters->types[i] = mentions(sql, i + 1) ? TYPE_INFERRED : TYPE_TEXT;
            continue;
        }
        parameters->values[i] = bytes.len ? bytes.ptr : "";
        parameters->lengths[i] = (int)bytes.len;
    }
    return 0;
}

void parameters_free(struct parameters *parameters)
{
    for (int i = 0; i < parameters->count; i++)
        buffer_free(&parameters->repaired[i]);
}

static int64_t read_integer(struct slice bytes)
{
    uint64_t number = bytes.len && bytes.ptr[0] & 0x80 ? UINT64_MAX : 0;

    for (uint32_t byte; slice_take_be(&bytes, 1, &byte);)
        number = number << 8 | byte;
    return (int64_t)number;
}

/* What SUM() gives. After the head come digits, the first of which is worth BASE ** weight. */
static bool read_numeric(struct slice bytes, int64_t *number)
{
    uint32_t count, weight, sign, scale;

    if (!slice_take_be(&bytes, 2, &count) || !slice_take_be(&bytes, 2, &weight) ||
        !slice_take_be(&bytes, 2, &sign) || !slice_take_be(&bytes, 2, &scale))
        return false;

    for (int place = (int16_t)weight; place >= 0; place--) {
        uint32_t digit = 0; /* zeroes at the end are left out */

        slice_take_be(&bytes, 2, &digit);
        if (__builtin_mul_overflow(*number, NUMERIC_BASE, number) ||
            __builtin_add_overflow(*number, sign == NUMERIC_NEGATIVE ? -(int64_t)digit : digit,
                                   number))
            return false;
    }
    return true;
}

static bool read_cell(const PGresult *result, int row, int column, struct store_value *cell)
{
    struct slice bytes = {PQgetvalue(result, row, column),
                          (size_t)PQgetlength(result, row, column)};

    *cell = (struct store_value){STORE_TYPE_NULL, 0, SLICE("")};
    if (PQgetisnull(result, row, column))
        return true;

    switch (PQftype(result, column)) {
    case TYPE_BOOL:
    case TYPE_INT2:
    case TYPE_INT4:
    case TYPE_INT8:
        cell->type = STORE_TYPE_INT;
        cell->number = read_integer(bytes);
        return true;
    case TYPE_NUMERIC:
        cell->type = STORE_TYPE_INT;
        return read_numeric(bytes, &cell->number);
    case TYPE_BYTEA:
        *cell = store_cell_of(STORE_TYPE_BLOB, bytes);
        return true;
    default:
        *cell = store_cell_of(STORE_TYPE_TEXT, bytes);
        return true;
    }
}

int rows_from_result(const PGresult *result, struct store_rows *ret_rows, struct error *err)
{
    struct store_rows rows = {(size_t)PQntuples(result), (size_t)PQnfields(result)};

    if (rows.count)
        rows.cells = xcalloc(rows.count * rows.columns, sizeof *rows.cells);
    for (size_t i = 0; i < rows.count * rows.columns; i++) {
        if (!read_cell(result, (int)(i / rows.columns), (int)(i % rows.columns), &rows.cells[i])) {
            store_rows_free(&rows);
            return fail(err, -EIO, "database: integer overflow");
        }
    }
    *ret_rows = rows;
    return 0;
}
