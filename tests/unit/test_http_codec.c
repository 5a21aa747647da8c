#include "http/body.h"
#include "http/url.h"

#include <errno.h>
#include <sys/param.h>

#include "text_checks.h"

#define POST "POST / HTTP/1.1\r\nHost: h\r\n"

static struct http_head head;
static struct error err;

static void a_request_is_taken_apart(void **state)
{
    (void)state;
    assert_int_equal(
        http_parse_request(SLICE("PUT /a%2Fb?x=1?y HTTP/1.1\r\nhOsT: \t h \r\n"
                                 "Empty:\r\nContent-Length: 007\r\n"
                                 "Expect: 100-Continue\r\nConnection: a, Close\r\n\r\n"),
                           &head, &err),
        0);
    assert_slice_equal(head.method, SLICE("PUT"));
    assert_slice_equal(head.path, SLICE("/a%2Fb"));
    assert_slice_equal(head.query, SLICE("x=1?y"));
    assert_slice_equal(http_head_get(&head, "Host"), SLICE("h"));
    assert_non_null(http_head_get(&head, "Empty").ptr);
    assert_null(http_head_get(&head, "Absent").ptr);
    assert_int_equal(head.body_length, 7);
    assert_true(head.closes && head.expects_continue && !head.upgrades);
}

static void ambiguous_requests_are_refused(void **state)
{
    static const struct {
        const char *text;
        int code;
    } cases[] = {
        {POST "Content-Length: 1\r\n\r\n", 0},
        {POST "Transfer-Encoding: Chunked\r\n\r\n", 0},
        {POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n", -EBADMSG},
        {POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", -EBADMSG},
        {POST "Content-Length: +1\r\n\r\n", -EBADMSG},
        {POST "Content-Length: -0\r\n\r\n", -EBADMSG},
        {POST "Content-Length: 1, 1\r\n\r\n", -EBADMSG},
        {POST "Content-Length:\r\n\r\n", -EBADMSG},
        {POST "Content-Length: 9223372036854775808\r\n\r\n", -EBADMSG},
        {POST "Content-Length : 1\r\n\r\n", -EBADMSG},
        {POST "Transfer-Encoding: gzip, chunked\r\n\r\n", -ENOTSUP},
        {POST "A: b\r\n folded\r\n\r\n", -EBADMSG},
        {POST "A: b\nC: d\r\n\r\n", -EBADMSG},
        {POST "A: b\rC: d\r\n\r\n", -EBADMSG},
        {POST "Host: other\r\n\r\n", -EBADMSG},
        {POST "Connection: host\r\n\r\n", -EBADMSG},
        {"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", -EBADMSG},
        {"GET / HTTP/1.1\r\n\r\n", -EBADMSG},
        {"GET  / HTTP/1.0\r\n\r\n", -EBADMSG},
        {"GET /a\tb HTTP/1.0\r\n\r\n", -EBADMSG},
        {"GET http://h/ HTTP/1.0\r\n\r\n", -EBADMSG},
        {"PRI * HTTP/2.0\r\n\r\n", -ENOTSUP},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (http_parse_request(slice_of(cases[i].text), &head, &err) != cases[i].code)
            fail_msg("wrong verdict on %s", cases[i].text);
}

static void a_response_has_the_length_that_rfc_9112_gives_it(void **state)
{
    static const struct {
        const char *method, *text;
        int64_t length;
    } cases[] = {
        {"GET", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n", 5},
        {"HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n", 0},
        {"GET", "HTTP/1.1 304 \r\nContent-Length: 5\r\n\r\n", 0},
        {"GET", "HTTP/1.1 204\r\n\r\n", 0},
        {"GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", HTTP_CHUNKED},
        {"GET", "HTTP/1.1 200 OK\r\n\r\n", HTTP_UNTIL_CLOSE},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(
            http_parse_response(slice_of(cases[i].text), slice_of(cases[i].method), &head, &err),
            0);
        assert_int_equal(head.body_length, cases[i].length);
        assert_int_equal(head.closes, cases[i].length == HTTP_UNTIL_CLOSE);
    }
}

static void a_peer_cannot_drop_a_field_that_the_proxy_sets(void **state)
{
    _auto_buffer_ struct buffer out = BUFFER(KIB);

    (void)state;
    assert_int_equal(
        http_parse_request(SLICE(POST "Connection: Ours, Theirs\r\nOurs: 1\r\nTheirs: 2\r\n\r\n"),
                           &head, &err),
        0);
    assert_true(http_head_set(&head, "Ours", SLICE("3")));
    assert_false(http_head_set(&head, "Ours", SLICE("4\r\nInjected: 5")));
    http_format_end_to_end_fields(&out, &head);
    assert_string_equal(buffer_text(&out), "Host: h\r\nOurs: 3\r\n");
}

static void the_end_of_a_head_is_found_however_it_arrives(void **state)
{
    struct slice text = SLICE(POST "\r\nbody\r\n\r\n");
    size_t length = sizeof(POST "\r\n") - 1;

    (void)state;
    for (size_t cut = 0; cut < length; cut++) {
        assert_int_equal(http_head_length((struct slice){text.ptr, cut}, 0), 0);
        assert_int_equal(http_head_length(text, cut), length);
    }
}

/* Feeds `input` in pieces of arbitrary size, and leaves there what follows the body. */
static int decode_chunked(struct slice *input, struct buffer *content)
{
    struct http_body body = http_body_of_length(HTTP_CHUNKED);

    while (body.state != BODY_DONE && input->len > 0) {
        size_t size = 1 + arbitrary_below(MIN(input->len, 40));
        struct slice piece = {input->ptr, size};
        struct slice run;

        int r = http_body_decode(&body, &piece, &run, &err);
        if (r < 0)
            return r;
        buffer_append(content, run);
        slice_take(input, size - piece.len, &run);
    }
    return http_body_end_of_input(&body, &err);
}

static void any_chunking_gives_the_content_back(void **state)
{
    (void)state;
    for (size_t round = 0; round < 2000; round++) {
        _auto_buffer_ struct buffer content = BUFFER(KIB);
        _auto_buffer_ struct buffer wire = BUFFER(32 * KIB);
        _auto_buffer_ struct buffer decoded = BUFFER(KIB);
        struct slice chunk;

        append_arbitrary(&content, arbitrary_below(500));
        for (struct slice rest = buffer_slice(&content); rest.len > 0;) {
            slice_take(&rest, 1 + arbitrary_below(rest.len), &chunk);
            buffer_printf(&wire, round % 2 ? "%zx\r\n" : "0%zX;a=\"b\"\r\n", chunk.len);
            buffer_append(&wire, chunk);
            buffer_append(&wire, HTTP_CHUNK_SUFFIX);
        }
        buffer_printf(&wire, "0\r\n%s\r\nNEXT", round % 3 ? "" : "Trailer: x\r\n");

        struct slice input = buffer_slice(&wire);
        assert_int_equal(decode_chunked(&input, &decoded), 0);
        assert_slice_equal(buffer_slice(&decoded), buffer_slice(&content));
        assert_slice_equal(input, SLICE("NEXT"));
    }
}

static void broken_chunks_are_refused(void **state)
{
    _auto_free_ char *endless = xasprintf("1;%*s", (int)HTTP_CHUNK_LINE_MAX, "");
    const char *const cases[] = {
        "\r\n",   "1\na\r\n", "1\r\nab\r\n", "1\r\na\n",         "0x1\r\n", "-1\r\n",
        "1 \r\n", "1;\nx",    "0\r\nA\n",    "8000000000000000", endless,
    };
    _auto_buffer_ struct buffer content = BUFFER(KIB);

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct slice input = slice_of(cases[i]);
        assert_int_equal(decode_chunked(&input, &content), -EBADMSG);
    }
    assert_int_equal(decode_chunked(&SLICE("1\r\na\r\n0\r\n"), &content), -ECONNRESET);
}

static void queries_paths_and_hosts_are_split(void **state)
{
    struct slice query = SLICE("&p%61th=a+b%2B&path=second&flag&nul=%00&long=123456789");
    _auto_buffer_ struct buffer value = BUFFER(8);
    struct slice part;
    uint16_t port;

    (void)state;
    assert_int_equal(url_query_get(query, "path", &value, &err), 1);
    assert_string_equal(buffer_text(&value), "a b+");
    assert_int_equal(url_query_get(query, "flag", &value, &err), 1);
    assert_int_equal(url_query_get(query, "absent", &value, &err), 0);
    assert_int_equal(url_query_get(query, "nul", &value, &err), -EINVAL);
    assert_int_equal(url_query_get(query, "long", &value, &err), -EINVAL);

    assert_true(url_path_match(SLICE("/a/b%2Fc/d"), "/a/*/d", &part, 1));
    assert_slice_equal(part, SLICE("b%2Fc"));
    assert_false(url_path_match(SLICE("/a//d"), "/a/*/d", &part, 1));
    assert_false(url_path_match(SLICE("/a/b/"), "/a/*", &part, 1));
    assert_false(url_path_match(SLICE("/a/b/c"), "/a/*", &part, 1));

    assert_true(url_split_host(SLICE("[::1]:80"), &part, &port));
    assert_slice_equal(part, SLICE("::1"));
    assert_int_equal(port, 80);
    assert_false(url_split_host(SLICE("h:65536"), &part, &port));
    assert_false(url_split_host(SLICE(":80"), &part, &port));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_taken_apart),
        cmocka_unit_test(ambiguous_requests_are_refused),
        cmocka_unit_test(a_response_has_the_length_that_rfc_9112_gives_it),
        cmocka_unit_test(a_peer_cannot_drop_a_field_that_the_proxy_sets),
        cmocka_unit_test(the_end_of_a_head_is_found_however_it_arrives),
        cmocka_unit_test(any_chunking_gives_the_content_back),
        cmocka_unit_test(broken_chunks_are_refused),
        cmocka_unit_test(queries_paths_and_hosts_are_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
