#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/interpreter/lines.h"

#include <cmocka.h>

static void escapes_only_backslashes_and_line_feeds(void **state)
{
    _auto_buffer_ struct buffer out = BUFFER(KIB);

    (void)state;
    line_format(&out, "code", SLICE("a\\n\n\r\t\"é"));
    assert_string_equal(buffer_text(&out), "code a\\\\n\\n\r\t\"é\n");
}

static void lines_do_not_depend_on_how_input_is_cut(void **state)
{
    unsigned seed = 1;

    (void)state;
    for (int round = 0; round < 2000; round++) {
        struct slice rest = SLICE("started\n\nevent {\"a\": \"b c\"}\ndone\nunfinished"), piece;
        _auto_buffer_ struct buffer seen = BUFFER(KIB);
        struct line_reader reader = LINE_READER;
        struct line line;

        while (rest.len > 0) {
            slice_take(&rest, (size_t)rand_r(&seed) % (rest.len + 1), &piece);
            while (line_reader_next(&reader, &piece, &line))
                buffer_printf(&seen, "[%.*s|%.*s]", SLICE_ARG(line.word), SLICE_ARG(line.argument));
        }
        assert_string_equal(buffer_text(&seen), "[started|][|][event|{\"a\": \"b c\"}][done|]");
        line_reader_free(&reader);
    }
}

/* Feeds a line of 1 MiB and a short one. Returns whether the long one was dropped. */
static bool long_line_is_dropped(void)
{
    _auto_free_ char *bytes = memset(xcalloc(MIB, 1), 'x', MIB);
    struct slice start = {bytes, MIB}, end = SLICE("\ndone\n");
    struct line_reader reader = LINE_READER;
    struct line line;

    assert_false(line_reader_next(&reader, &start, &line));
    assert_true(line_reader_next(&reader, &end, &line));
    bool dropped = line.dropped;
    assert_int_equal(line.word.len, dropped ? 0 : MIB);

    assert_true(line_reader_next(&reader, &end, &line));
    assert_true(slice_is(line.word, "done") && !line.dropped);
    line_reader_free(&reader);
    return dropped;
}

static void all_readers_share_one_budget(void **state)
{
    _auto_claim_ struct claim other = {}, small = {};

    (void)state;
    assert_false(long_line_is_dropped());
    assert_true(claim_resize(&other, BUDGET_SIZE));
    assert_true(long_line_is_dropped());
    assert_true(claim_resize(&small, BUDGET_EXEMPT));
    claim_release(&other);
    assert_false(long_line_is_dropped());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(escapes_only_backslashes_and_line_feeds),
        cmocka_unit_test(lines_do_not_depend_on_how_input_is_cut),
        cmocka_unit_test(all_readers_share_one_budget),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
