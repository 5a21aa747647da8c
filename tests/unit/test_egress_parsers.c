/* What egress reads from sandboxes and servers: DNS, first bytes, and echoes of secrets. */
#include <openssl/ssl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "egress/dns.h"
#include "egress/hello.h"
#include "egress/mask.h"

#include <cmocka.h>

#define HEADER "\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00"
#define QUESTION "\x04GooD\x04test\x00\x00\x01\x00\x01"
#define RECORD_HEADER_SIZE 5

static void a_reply_repeats_the_question_as_it_came(void **state)
{
    _auto_buffer_ struct buffer reply = BUFFER(DNS_MESSAGE_MAX);
    struct address addresses[40] = {address_of_v4(0xc6336401)};
    struct dns_query query;

    (void)state;
    assert_true(dns_parse_query(SLICE(HEADER QUESTION), &query));
    assert_string_equal(query.name, "good.test");
    dns_reply(&reply, &query, 0, addresses, 1);
    assert_true(
        slice_equal(buffer_slice(&reply), SLICE("\x12\x34\x81\x80\0\1\0\1\0\0\0\0" QUESTION
                                                "\xc0\x0c\0\1\0\1\0\0\0\x1e\0\4\xc6\x33\x64\x01")));

    buffer_clear(&reply);
    dns_reply(&reply, &query, 0, addresses, ARRAY_SIZE(addresses));
    dns_fit_datagram(&reply, &query);
    assert_true(
        slice_equal(buffer_slice(&reply), SLICE("\x12\x34\x83\x80\0\1\0\0\0\0\0\0" QUESTION)));
}

static void a_query_cannot_disguise_its_name(void **state)
{
    struct dns_query query;

    (void)state;
    assert_false(dns_parse_query(SLICE(HEADER "\xc0\x0c\0\1\0\1"), &query));
    assert_true(dns_parse_query(SLICE(HEADER "\x09good.test\0\0\1\0\1"), &query));
    assert_string_equal(query.name, "");
    assert_true(dns_parse_query(SLICE(HEADER "\x04good\x05test\0\0\0\1\0\1"), &query));
    assert_string_equal(query.name, "");
}

/* As OpenSSL sends it. */
static void make_client_hello(struct buffer *out, const char *name)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *session = SSL_new(context);
    BIO *written = BIO_new(BIO_s_mem());
    char *bytes;

    SSL_set_bio(session, BIO_new(BIO_s_mem()), written);
    SSL_set_tlsext_host_name(session, name);
    SSL_connect(session);
    size_t size = (size_t)BIO_get_mem_data(written, &bytes);
    buffer_append(out, (struct slice){bytes, size});
    SSL_free(session);
    SSL_CTX_free(context);
}

static void expect_hello(struct slice bytes, enum hello_kind kind, const char *name)
{
    struct hello hello = hello_parse(bytes);

    assert_int_equal(hello.kind, kind);
    assert_string_equal(hello.name, name);
}

static void a_server_name_is_found_however_it_is_cut(void **state)
{
    _auto_buffer_ struct buffer whole = BUFFER(HELLO_MAX);

    (void)state;
    make_client_hello(&whole, "Good.test");
    for (size_t size = 0; size < whole.len; size++)
        expect_hello((struct slice){whole.data, size}, HELLO_INCOMPLETE, "");

    for (size_t step = 1; step < 128; step++) {
        _auto_buffer_ struct buffer records = BUFFER(HELLO_MAX);
        struct slice rest = buffer_slice(&whole), piece;

        slice_take(&rest, RECORD_HEADER_SIZE, &piece);
        while (rest.len > 0 && slice_take(&rest, MIN(step, rest.len), &piece)) {
            buffer_append(&records, SLICE("\x16\x03\x01\x00"));
            buffer_append_byte(&records, (char)piece.len);
            buffer_append(&records, piece);
        }
        expect_hello(buffer_slice(&records), HELLO_TLS, "good.test");
    }
}

#define HELLO_BODY "\3\3................................\0\0\2\x13\1\1\0"
#define SERVER_NAME "\0\0\0\x0b\0\x09\0\0\6x.test"

static void a_hello_with_two_names_has_none(void **state)
{
    (void)state;
    expect_hello(SLICE("\x16\3\1\0\x3e\1\0\0\x3a" HELLO_BODY "\0\x0f" SERVER_NAME), HELLO_TLS,
                 "x.test");
    expect_hello(SLICE("\x16\3\1\0\x4d\1\0\0\x49" HELLO_BODY "\0\x1e" SERVER_NAME SERVER_NAME),
                 HELLO_OTHER, "");
}

static void http_is_told_from_other_protocols(void **state)
{
    (void)state;
    expect_hello(SLICE("GET / HTTP/1.1\r\nHost: A.test:80\r\n\r\nbody"), HELLO_HTTP, "a.test");
    expect_hello(SLICE("GET / HTTP/1.1\r\nHost: a.te"), HELLO_INCOMPLETE, "");
    expect_hello(SLICE("GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n"), HELLO_OTHER, "");
    expect_hello(SLICE("PRI * HTTP/2.0\r\n\r\n"), HELLO_OTHER, "");
    expect_hello(SLICE("SSH-2.0"), HELLO_OTHER, "");
}

static void damaged_input_never_gives_an_invalid_name(void **state)
{
    _auto_buffer_ struct buffer tls = BUFFER(HELLO_MAX);
    unsigned seed = 1;

    (void)state;
    make_client_hello(&tls, "good.test");
    for (int round = 0; round < 20000; round++) {
        struct slice original = round % 2 ? buffer_slice(&tls) : SLICE(HEADER QUESTION);
        _auto_free_ char *bytes = memcpy(xcalloc(original.len, 1), original.ptr, original.len);
        struct dns_query query = {0};
        char again[HOSTNAME_SIZE];

        for (int i = 0; i < 2; i++)
            bytes[(size_t)rand_r(&seed) % original.len] = (char)rand_r(&seed);
        struct hello hello = hello_parse((struct slice){bytes, original.len});
        dns_parse_query((struct slice){bytes, original.len}, &query);
        assert_true(!hello.name[0] || hostname_parse(slice_of(hello.name), again));
        assert_true(!query.name[0] || hostname_parse(slice_of(query.name), again));
    }
}

static void masking_does_not_depend_on_how_a_body_is_cut(void **state)
{
    unsigned seed = 1;

    (void)state;
    for (int round = 0; round < 2000; round++) {
        struct slice rest = SLICE("sk-sk-a\"b, sk-a%22b, \"sk-a\\\"b\" sk-a"), piece;
        _auto_buffer_ struct buffer out = BUFFER(KIB);
        _auto_mask_ struct mask mask = {0};

        mask_add(&mask, SLICE("sk-a\"b"));
        do {
            size_t size = 1 + (size_t)rand_r(&seed) % 12;
            slice_take(&rest, MIN(size, rest.len), &piece);
            mask_stream(&mask, piece, &out);
        } while (piece.len > 0);
        assert_string_equal(buffer_text(&out), "sk-******, ********, \"*******\" sk-a");
    }
}

static void masking_holds_back_no_innocent_event(void **state)
{
    _auto_buffer_ struct buffer out = BUFFER(KIB);
    _auto_mask_ struct mask mask = {0};

    (void)state;
    mask_add(&mask, SLICE("sk-0123456789"));
    mask_stream(&mask, SLICE("data: sk\n\n"), &out);
    assert_string_equal(buffer_text(&out), "data: sk\n\n");
}

static size_t passed_at_once(const char *secret, struct slice piece)
{
    _auto_buffer_ struct buffer out = BUFFER(KIB);
    _auto_mask_ struct mask mask = {0};

    mask_add(&mask, slice_of(secret));
    mask_stream(&mask, piece, &out);
    return out.len;
}

static void masking_confirms_no_guess(void **state)
{
    (void)state;
    assert_int_equal(passed_at_once("sk-0123456789", SLICE("the key begins with sk-0")),
                     passed_at_once("sk-0123456789", SLICE("the key begins with sk-1")));
    assert_int_equal(passed_at_once("two\nlines", SLICE("two\nli")), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reply_repeats_the_question_as_it_came),
        cmocka_unit_test(a_query_cannot_disguise_its_name),
        cmocka_unit_test(a_server_name_is_found_however_it_is_cut),
        cmocka_unit_test(a_hello_with_two_names_has_none),
        cmocka_unit_test(http_is_told_from_other_protocols),
        cmocka_unit_test(damaged_input_never_gives_an_invalid_name),
        cmocka_unit_test(masking_does_not_depend_on_how_a_body_is_cut),
        cmocka_unit_test(masking_holds_back_no_innocent_event),
        cmocka_unit_test(masking_confirms_no_guess),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
