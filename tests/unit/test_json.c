#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "api/query.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/utf8.h"

#include <cmocka.h>

static int parse_nested(size_t depth, const char *prefix)
{
    _auto_buffer_ struct buffer text = BUFFER(MIB);
    _auto_json_ json_t *value = NULL;
    struct error err;

    for (size_t i = 0; i < depth; i++)
        buffer_printf(&text, "[%s", prefix);
    buffer_append_byte(&text, '0');
    for (size_t i = 0; i < depth; i++)
        buffer_append_byte(&text, ']');
    return json_parse(buffer_slice(&text), &value, &err);
}

static void depth_is_limited_whatever_strings_hold(void **state)
{
    (void)state;
    const char *prefixes[] = {"", "\"]\",", "\"[[\",", "\"\\\"]\",", "\"\\\\\","};

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        assert_int_equal(parse_nested(JSON_DEPTH_MAX, prefixes[i]), 0);
        assert_int_equal(parse_nested(JSON_DEPTH_MAX + 1, prefixes[i]), -EINVAL);
    }
}

static void errors_do_not_quote_the_input(void **state)
{
    (void)state;
    json_t *value = NULL;
    struct error err;

    assert_int_equal(json_parse(SLICE("{\"a\" \"hunter2\"}"), &value, &err), -EINVAL);
    assert_string_equal(err.message, "invalid JSON at byte 14: ':' expected");
}

static void readers_tell_absent_from_wrong(void **state)
{
    (void)state;
    _auto_json_ json_t *object = NULL;
    const char *text = "default";
    struct slice bytes;
    int64_t number = 7;
    struct error err;

    json_parse_object(SLICE("{\"null\":null,\"real\":3.0,\"quoted\":\"-4\",\"huge\":1e300,"
                            "\"nul\":\"a\\u0000b\"}"),
                      &object, &err);
    assert_int_equal(json_read_int(object, "null", 0, 9, &number, &err), 0);
    assert_int_equal(json_read_int(NULL, "any", 0, 9, &number, &err), 0);
    assert_int_equal(json_read_int(object, "quoted", 0, 9, &number, &err), -EINVAL);
    assert_int_equal(json_read_int(object, "huge", 0, INT64_MAX, &number, &err), -EINVAL);
    assert_int_equal(number, 7);
    assert_int_equal(json_read_int(object, "real", 0, 9, &number, &err), 1);
    assert_int_equal(number, 3);
    assert_int_equal(json_read_int(object, "quoted", -9, 9, &number, &err), 1);
    assert_int_equal(number, -4);

    assert_int_equal(json_read_text(object, "nul", &text, &err), -EINVAL);
    assert_string_equal(text, "default");
    assert_int_equal(json_read_slice(object, "nul", &bytes, &err), 1);
    assert_int_equal(bytes.len, 3);
}

static void any_bytes_become_a_string_that_parses_again(void **state)
{
    (void)state;
    unsigned seed = 1;

    for (int round = 0; round < 5000; round++) {
        char bytes[8];
        struct slice original = {bytes, (size_t)round % sizeof bytes};
        struct error err;

        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)rand_r(&seed);
        _auto_json_ json_t *string = json_from_bytes(original), *again = NULL;
        _auto_free_ char *text = json_to_text(string);

        assert_int_equal(json_parse(slice_of(text), &again, &err), 0);
        assert_true(json_equal(string, again));
        assert_true(slice_equal(json_slice(again), original) == utf8_is_valid(original));
    }
}

static int64_t time_of(const char *text)
{
    _auto_json_ json_t *query = json_pack("{s:s}", "t", text);
    int64_t unix_ms = -1;
    struct error err;

    query_read_time(query, "t", &unix_ms, &err);
    return unix_ms;
}

static void times_are_read_as_clients_write_them(void **state)
{
    (void)state;
    char text[TIMESTAMP_SIZE];

    for (int64_t unix_ms = 1; unix_ms < 4000000000000; unix_ms = 3 * unix_ms + 1)
        assert_int_equal(time_of(clock_format(unix_ms, text)), unix_ms);
    assert_int_equal(time_of("1970-01-01T00:00:01.5-03:00"), 3 * 3600000 + 1500);
    assert_int_equal(time_of("1970-01-01T05:30:00.123999+05:30"), 123);
    assert_int_equal(time_of("1970-01-01T00:00:01"), -1);
    assert_int_equal(time_of("1970-01-01T00:00:01Zx"), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(depth_is_limited_whatever_strings_hold),
        cmocka_unit_test(errors_do_not_quote_the_input),
        cmocka_unit_test(readers_tell_absent_from_wrong),
        cmocka_unit_test(any_bytes_become_a_string_that_parses_again),
        cmocka_unit_test(times_are_read_as_clients_write_them),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
