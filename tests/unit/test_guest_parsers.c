#include <errno.h>
#include <string.h>

#include "daemon/files/range.h"
#include "daemon/frame.h"
#include "daemon/path.h"
#include "multipart_transcript.h"
#include "text_checks.h"

#define FORM SLICE("multipart/form-data; boundary=edge")

static struct error err;

/* Made of what most resembles a delimiter without being one. */
static void append_near_misses(struct buffer *out)
{
    static const char *const pieces[] = {"\r",        "\n",        "-",        "\r\n--",
                                         "\r\n--edg", "x--edge--", "\r\n\r\n", "\xff"};

    for (size_t count = arbitrary_below(12); count > 0; count--)
        buffer_append(out, slice_of(pieces[arbitrary_below(ARRAY_SIZE(pieces))]));
}

static void parts_survive_any_content_and_any_cut(void **state)
{
    (void)state;
    for (int round = 0; round < 3000; round++) {
        _auto_buffer_ struct buffer body = BUFFER(MIB), wanted = BUFFER(MIB), got = BUFFER(MIB);

        buffer_printf(&body, "%s--edge", round % 2 ? "a preamble\r\n" : "");
        for (size_t part = arbitrary_below(4); part > 0; part--) {
            _auto_buffer_ struct buffer content = BUFFER(KIB);
            append_near_misses(&content);
            buffer_printf(&body,
                          "\r\nContent-Disposition: form-data; name=file; filename=\"%zu\"\r\n"
                          "Content-Type: text/plain\r\n\r\n%s\r\n--edge",
                          part, buffer_text(&content));
            buffer_printf(&wanted, "<file|%zu|%s>", part, buffer_text(&content));
        }
        buffer_append(&body, SLICE("--"));

        size_t read_size = 1 + arbitrary_below(round % 3 ? 12 : body.len);
        assert_int_equal(transcribe(FORM, buffer_slice(&body), read_size, &got), 0);
        assert_slice_equal(buffer_slice(&got), buffer_slice(&wanted));

        struct slice truncated = {body.data, arbitrary_below(body.len)};
        assert_int_equal(transcribe(FORM, truncated, read_size, &got), -EINVAL);
    }
}

static void filenames_are_read_as_clients_write_them(void **state)
{
    static const char *const cases[][2] = {
        {"filename=\"dir/é 🎉+%41\"; name=\"file\"", "<file|dir/é 🎉+%41|x>"},
        {"name=file; filename=\"%22a%22%0A\"", "<file|\"a\"\n|x>"},
        {"name=file; filename=\"a\\\\b\\c\\\"\"", "<file|a\\b\\c\"|x>"},
        {"filename=\"a; name=b\";NAME = other", "<other|a; name=b|x>"},
        {"name=file; filename=\"open", ""},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        _auto_buffer_ struct buffer got = BUFFER(KIB);
        _auto_free_ char *body = xasprintf(
            "--a b \r\ncontent-disposition: form-data; %s\r\n\r\nx\r\n--a b--\r\n", cases[i][0]);

        int r = transcribe(SLICE("x; charset=utf-8; boundary=\"a b\""), slice_of(body), 7, &got);
        assert_int_equal(r, *cases[i][1] ? 0 : -EINVAL);
        assert_string_equal(buffer_text(&got), cases[i][1]);
    }
}

static void oversized_multipart_framing_is_refused(void **state)
{
    _auto_free_ char *type = xasprintf("x; boundary=%0*d", MULTIPART_BOUNDARY_MAX + 1, 0);
    _auto_free_ char *head = xasprintf("--edge\r\nA: %0*d\r\n\r\n\r\n--edge--", 20000, 0);
    _auto_buffer_ struct buffer got = BUFFER(KIB);
    struct multipart parser;

    (void)state;
    assert_int_equal(multipart_init(&parser, slice_of(type), &err), -EINVAL);
    assert_int_equal(transcribe(FORM, slice_of(head), KIB, &got), -EINVAL);
    assert_int_equal(transcribe(FORM, SLICE("--edges\r\n\r\n\r\n--edge--"), KIB, &got), -EINVAL);
    assert_int_equal(got.len, 0);
}

static void frames_survive_any_cut(void **state)
{
    (void)state;
    for (int round = 0; round < 2000; round++) {
        _auto_buffer_ struct buffer wire = BUFFER(MIB), again = BUFFER(MIB);
        struct frame_decoder decoder = {.message = BUFFER(600)};
        char header[FRAME_HEADER_SIZE];

        for (size_t count = arbitrary_below(5); count > 0; count--) {
            size_t length = arbitrary_below(2) ? arbitrary_below(601) : 0;
            buffer_append(&wire, frame_header(FRAME_MESSAGE, length, header));
            append_arbitrary(&wire, length);
        }

        for (struct slice rest = buffer_slice(&wire), piece; rest.len > 0;) {
            slice_take(&rest, 1 + arbitrary_below(round % 2 ? rest.len : MIN(rest.len, 4)), &piece);
            while (frame_decode(&decoder, &piece, &err) == 1) {
                buffer_append(&again, frame_header(FRAME_MESSAGE, decoder.message.len, header));
                buffer_append(&again, buffer_slice(&decoder.message));
                frame_reset(&decoder);
            }
        }
        assert_true(slice_equal(buffer_slice(&again), buffer_slice(&wire)));
    }
}

static int decode_header(struct slice header)
{
    struct frame_decoder decoder = {.message = BUFFER(256)};

    int r = frame_decode(&decoder, &header, &err);
    frame_reset(&decoder);
    return r;
}

static void bad_frames_fail_at_their_header(void **state)
{
    (void)state;
    assert_int_equal(decode_header(SLICE("\0\0\0\1\0")), 0);
    assert_int_equal(decode_header(SLICE("\0\0\0\1\1")), -EFBIG);
    assert_int_equal(decode_header(SLICE("\0\xff\xff\xff\xff")), -EFBIG);
    assert_int_equal(decode_header(SLICE("\1\0\0\0\1")), -EINVAL);
    assert_int_equal(decode_header(SLICE("\2\0\0\0\1")), -EINVAL);
}

static void ranges_stay_inside_the_file(void **state)
{
    static const struct {
        const char *header;
        int64_t size, status, offset, count;
    } cases[] = {
        {"bytes=0-0", 10, 206, 0, 1},  {"bytes=4-9223372036854775807", 10, 206, 4, 6},
        {"bytes=-99", 10, 206, 0, 10}, {"bytes=5000000000-", 5000000002, 206, 5000000000, 2},
        {"bytes=-0", 10, 416, 0, 10},  {"bytes=0-", 0, 416, 0, 0},
        {"bytes=-", 10, 200, 0, 10},   {"bytes=--1", 10, 200, 0, 10},
        {"lines=0-1", 10, 200, 0, 10},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct byte_range range;
        assert_int_equal(byte_range_parse(slice_of(cases[i].header), cases[i].size, &range),
                         cases[i].status);
        assert_int_equal(range.offset, cases[i].offset);
        assert_int_equal(range.count, cases[i].count);
    }
}

static void paths_start_from_home(void **state)
{
    static const char *const cases[][2] = {
        {"", "/srv"},           {"~", "/home/u"},     {"~/a/", "/home/u/a"},    {".", "/home/u"},
        {"a/~", "/home/u/a/~"}, {"../../../..", "/"}, {"//a/./b/../c", "/a/c"}, {"/...", "/..."},
    };
    _auto_free_ char *too_long = xasprintf("%0*d", PATH_MAX - 8, 0);
    char path[PATH_MAX];

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(path_expand(cases[i][0], "/home/u", "/srv", path, &err), 0);
        assert_string_equal(path, cases[i][1]);
    }
    assert_int_equal(path_expand("", "/home/u", NULL, path, &err), 0);
    assert_string_equal(path, "/home/u");
    assert_int_equal(path_expand("~other/a", "/home/u", NULL, path, &err), -EINVAL);
    assert_int_equal(path_expand(too_long, "/home/u", NULL, path, &err), -EINVAL);
    assert_int_equal(path_expand(too_long + 1, "/home/u", NULL, path, &err), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_survive_any_content_and_any_cut),
        cmocka_unit_test(filenames_are_read_as_clients_write_them),
        cmocka_unit_test(oversized_multipart_framing_is_refused),
        cmocka_unit_test(frames_survive_any_cut),
        cmocka_unit_test(bad_frames_fail_at_their_header),
        cmocka_unit_test(ranges_stay_inside_the_file),
        cmocka_unit_test(paths_start_from_home),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
