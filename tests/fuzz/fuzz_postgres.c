/* A cell of any type is read within its bounds, a NUMERIC is worth what its digits say, and any
 * value that is sent comes back as itself, or as text that PostgreSQL can hold. */
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "store/postgres/values.h"

#define TYPE_NUMERIC 1700

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct error err;

static void require(bool condition)
{
    if (!condition)
        abort();
}

/* As if the server had answered with this one cell. */
static int receive(Oid type, const char *bytes, int length, struct store_rows *ret_rows)
{
    PGresult *result = PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK);
    PGresAttDesc column = {.name = "cell", .format = 1, .typid = type};

    require(PQsetResultAttrs(result, 1, &column) &&
            PQsetvalue(result, 0, 0, (char *)bytes, length));
    int r = rows_from_result(result, ret_rows, &err);
    PQclear(result);
    return r;
}

static void check_round_trip(struct store_value sent)
{
    _cleanup_(parameters_free) struct parameters given = {0};
    _auto_rows_ struct store_rows rows = {0};

    require(parameters_fill(&given, "SELECT $1", STORE_ARGS(sent), &err) == 0);
    require(receive(given.types[0], given.values[0], given.lengths[0], &rows) == 0);

    const struct store_value *got = rows.cells;
    require(got->type == sent.type && got->number == sent.number);
    if (sent.type == STORE_TYPE_TEXT)
        require(utf8_is_valid(got->bytes) && strlen(got->bytes.ptr) == got->bytes.len);
    if (sent.type != STORE_TYPE_TEXT ||
        (utf8_is_valid(sent.bytes) && !memchr(sent.bytes.ptr, '\0', sent.bytes.len)))
        require(slice_equal(got->bytes, sent.bytes));
}

static void check_numeric(int64_t number)
{
    _auto_rows_ struct store_rows rows = {0};
    uint64_t magnitude = number < 0 ? -(uint64_t)number : (uint64_t)number;
    /* Five digits of base 10,000, after their count, the first one's weight, a sign and a scale. */
    uint16_t words[9] = {htobe16(5), htobe16(4), htobe16(number < 0 ? 0x4000 : 0)};

    for (size_t i = ARRAY_SIZE(words); magnitude; magnitude /= 10000)
        words[--i] = htobe16((uint16_t)(magnitude % 10000));
    require(receive(TYPE_NUMERIC, (const char *)words, sizeof words, &rows) == 0);
    require(rows.cells->number == number);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const Oid types[] = {16, 17, 20, 21, 23, 25, TYPE_NUMERIC};
    const struct slice input = {(const char *)data, size};
    int64_t number = 0;

    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        _auto_rows_ struct store_rows rows = {0};
        (void)receive(types[i], input.ptr, (int)size, &rows);
    }
    memcpy(&number, data, size < sizeof number ? size : sizeof number);
    check_numeric(number);
    check_round_trip(STORE_INT(number));
    check_round_trip(STORE_BLOB(data, size));
    check_round_trip((struct store_value){STORE_TYPE_TEXT, 0, input});
    return 0;
}
