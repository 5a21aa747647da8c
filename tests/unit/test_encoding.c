#include "base/encoding.h"
#include "base/utf8.h"

#include <sodium.h>

#include "text_checks.h"

#define MARK "\xef\xbf\xbd"

static bool form_decode(struct buffer *out, struct slice text)
{
    return percent_decode(out, text, true);
}

static void base64_agrees_with_libsodium_at_every_length(void **state)
{
    (void)state;
    for (size_t length = 0; length < 400; length++) {
        _auto_buffer_ struct buffer bytes = BUFFER(length);
        _auto_buffer_ struct buffer text = BUFFER(BASE64_LENGTH(length));
        _auto_buffer_ struct buffer back = BUFFER(length);
        char expected[600];

        append_arbitrary(&bytes, length);
        assert_true(base64_encode(&text, buffer_slice(&bytes)));
        sodium_bin2base64(expected, sizeof expected, (uint8_t *)bytes.data, length,
                          sodium_base64_VARIANT_ORIGINAL);
        assert_string_equal(buffer_text(&text), expected);

        sodium_bin2base64(expected, sizeof expected, (uint8_t *)bytes.data, length,
                          sodium_base64_VARIANT_URLSAFE_NO_PADDING);
        assert_true(base64_decode(&back, slice_of(expected)));
        assert_slice_equal(buffer_slice(&back), buffer_slice(&bytes));
    }
}

static void decoding_undoes_encoding(void **state)
{
    static const struct {
        bool (*encode)(struct buffer *, struct slice), (*decode)(struct buffer *, struct slice);
    } codes[] = {
        {base64_encode, base64_decode},
        {percent_encode, form_decode},
    };

    (void)state;
    for (size_t round = 0; round < 900; round++) {
        _auto_buffer_ struct buffer bytes = BUFFER(KIB);
        _auto_buffer_ struct buffer text = BUFFER(KIB);

        append_arbitrary(&bytes, arbitrary_below(200));
        _auto_buffer_ struct buffer back = BUFFER(bytes.len);
        assert_true(codes[round % ARRAY_SIZE(codes)].encode(&text, buffer_slice(&bytes)));
        assert_true(codes[round % ARRAY_SIZE(codes)].decode(&back, buffer_slice(&text)));
        assert_slice_equal(buffer_slice(&back), buffer_slice(&bytes));
    }
}

static void what_is_malformed_or_too_long_adds_nothing(void **state)
{
    static const struct {
        bool (*convert)(struct buffer *, struct slice);
        const char *text;
    } cases[] = {
        {base64_decode, "QUJDR"},      {base64_decode, "QQ=Q"}, {base64_decode, "Q==="},
        {base64_decode, "QUJ\n"},      {base64_decode, "QQ="},  {form_decode, "a%"},
        {form_decode, "a%4"},          {form_decode, "a%zz"},   {percent_encode, "/////"},
        {base64_encode, "1234567890"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        _auto_buffer_ struct buffer out = BUFFER(16);

        buffer_append(&out, SLICE("kept"));
        assert_false(cases[i].convert(&out, slice_of(cases[i].text)));
        assert_string_equal(buffer_text(&out), "kept");
    }
}

/* The expected texts are those of Python's bytes.decode(errors="replace"). */
static void repair_marks_each_maximal_broken_part(void **state)
{
    static const char *const cases[][2] = {
        {"plain text, then €😀", "plain text, then €😀"},
        {"\xe2\x82", MARK},
        {"\xf0\x9f\x98!", MARK "!"},
        {"\xc0\xaf", MARK MARK},
        {"\xe0\x9f\xbf", MARK MARK MARK},
        {"\xed\xa0\x80", MARK MARK MARK},
        {"\xf4\x90\x80\x80", MARK MARK MARK MARK},
        {"\xf4\x8f\xbf\xbf", "\xf4\x8f\xbf\xbf"},
        {"1234567\xff", "1234567" MARK},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        _auto_buffer_ struct buffer out = BUFFER(KIB);

        assert_true(utf8_repair(&out, slice_of(cases[i][0])));
        assert_string_equal(buffer_text(&out), cases[i][1]);
        assert_int_equal(utf8_is_valid(slice_of(cases[i][0])),
                         slice_is(buffer_slice(&out), cases[i][0]));
    }
}

static void cutting_at_a_boundary_changes_no_character(void **state)
{
    static const char alphabet[] = "a\x80\x82\x90\x9f\xac\xbf\xc2\xe0\xe2\xed\xf0\xf4\xff";

    (void)state;
    for (size_t round = 0; round < 20000; round++) {
        _auto_buffer_ struct buffer whole = BUFFER(KIB);
        _auto_buffer_ struct buffer joined = BUFFER(KIB);
        char bytes[8];
        struct slice rest = {bytes, sizeof bytes};
        struct slice first;

        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = alphabet[arbitrary_below(sizeof alphabet - 1)];
        utf8_repair(&whole, rest);
        assert_true(utf8_is_valid(buffer_slice(&whole)));

        size_t arrived = arbitrary_below(sizeof bytes + 1);
        slice_take(&rest, utf8_boundary((struct slice){bytes, arrived}), &first);
        assert_in_range(arrived - first.len, 0, 3);
        utf8_repair(&joined, first);
        utf8_repair(&joined, rest);
        assert_string_equal(buffer_text(&joined), buffer_text(&whole));
    }
    assert_int_equal(utf8_boundary(SLICE("€")), 3);
    assert_int_equal(utf8_boundary(SLICE("a\xff")), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(base64_agrees_with_libsodium_at_every_length),
        cmocka_unit_test(decoding_undoes_encoding),
        cmocka_unit_test(what_is_malformed_or_too_long_adds_nothing),
        cmocka_unit_test(repair_marks_each_maximal_broken_part),
        cmocka_unit_test(cutting_at_a_boundary_changes_no_character),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
