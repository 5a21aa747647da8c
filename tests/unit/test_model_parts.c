#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/fd.h"
#include "base/thread.h"
#include "http/server.h"
#include "model/refusal.h"
#include "model/sse.h"
#include "text_checks.h"

#define CALLERS 8
#define CALLS 20

static void check_events(const char *stream, const char *expected)
{
    _cleanup_(sse_reader_free) struct sse_reader reader = SSE_READER(32);
    _auto_buffer_ struct buffer seen = BUFFER(KIB);
    struct slice input = slice_of(stream), data;
    int r;

    while ((r = sse_next(&reader, &input, &data)) > 0)
        buffer_printf(&seen, "[%.*s]", SLICE_ARG(data));
    if (r == -EFBIG)
        buffer_printf(&seen, "too large");
    assert_string_equal(buffer_text(&seen), expected);
}

static void events_are_read_as_the_standard_says(void **state)
{
    (void)state;
    check_events("data: a\n\ndata:b\r\n\r\ndata:  c\r\r", "[a][b][ c]");
    check_events("\xef\xbb\xbf"
                 "data: a\ndata\ndata: b:c\n\n",
                 "[a\n\nb:c]");
    check_events(": ping\n\nevent: x\nid: 1\nretry: 5\n\ndatum: a\n\ndata:\n\n", "[]");
    check_events("data: a\n\ndata: unfinished\n", "[a]");
    check_events("data: 0123456789012345678901234567890123456789", "too large");
    check_events("data: 01234567890123456789\ndata: 01234567890123456789\n\n", "too large");
}

static void only_openai_itself_gets_the_newer_name_of_the_limit(void **state)
{
    _auto_json_ json_t *body = json_pack("{s[{ss ss}]}", "messages", "role", "user", "content", "");
    static struct provider provider;
    static const struct model model;
    struct error err;
    struct chat chat;

    (void)state;
    assert_int_equal(chat_parse(body, &chat, &err), 0);
    assert_int_equal(provider_define("openai", NULL, NULL, &provider, &err), 1);
    _auto_json_ json_t *newer = provider.adapter->encode(&chat, &model, provider.url, 7);
    assert_int_equal(provider_define("ollama", NULL, NULL, &provider, &err), 0);
    _auto_json_ json_t *older = provider.adapter->encode(&chat, &model, provider.url, 7);

    assert_int_equal(adapter_count(newer, "max_completion_tokens"), 7);
    assert_null(json_field(newer, "max_tokens"));
    assert_int_equal(adapter_count(older, "max_tokens"), 7);
}

static void refusals_are_read_beyond_their_status(void **state)
{
    static const struct provider provider = {.name = "p"};
    static const struct {
        long status;
        const char *body, *words;
        int code;
        bool is_transient;
        int64_t retry_after_ms;
    } cases[] = {
        {429, "[{\"error\":{\"message\":\"a\\nb\",\"details\":[{\"retryDelay\":\"1.5s\"}]}}]",
         "a b", -EDQUOT, true, 1500},
        {429, "{\"error\":{\"code\":\"insufficient_quota\"}}", "402", -EREMOTEIO},
        {400, "{\"error\":{\"details\":[{\"reason\":\"API_KEY_INVALID\"}]}}", "its key",
         -EREMOTEIO},
        {404, "{\"error\":\"model not pulled\"}", "not pulled", -EREMOTEIO},
        {502, "<html>", "no reason", -EREMOTEIO, true},
    };
    struct error err;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct provider_call call = {&provider};

        assert_int_equal(refusal_of_reply(&call, cases[i].status, slice_of(cases[i].body), &err),
                         cases[i].code);
        assert_non_null(strstr(err.message, cases[i].words));
        assert_int_equal(call.is_transient, cases[i].is_transient);
        assert_int_equal(call.retry_after_ms, cases[i].retry_after_ms);
    }
}

static struct {
    struct connection_pool pool;
    struct provider provider;
    int listener_fd, stop_fd;
    _Atomic int connections, replies;
} lab;

static void greet(struct http_exchange *exchange, void *context)
{
    (void)context;
    http_respond(exchange, 200, "application/json", SLICE("{}"));
}

static int count_connection(struct stream *stream, int64_t deadline, void *context)
{
    (void)stream, (void)deadline, (void)context;
    lab.connections++;
    return 0;
}

static void *serve(void *unused)
{
    struct error err;

    http_serve(lab.listener_fd, lab.stop_fd, 1000, &(struct http_service){greet, count_connection},
               &err);
    return unused;
}

static int count_reply(struct provider_call *call, struct slice piece, struct error *err)
{
    (void)call, (void)err;
    lab.replies += slice_is(piece, "{}");
    return 0;
}

static void *call_often(void *unused)
{
    struct error err;

    for (int i = 0; i < CALLS; i++)
        provider_perform(&lab.pool,
                         &(struct provider_call){&lab.provider, "/", .receive = count_reply}, &err);
    return unused;
}

static void threads_share_the_pool(void **state)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    pthread_t server, callers[CALLERS];

    (void)state;
    lab.listener_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    lab.stop_fd = eventfd(0, EFD_CLOEXEC);
    assert_int_equal(bind(lab.listener_fd, (void *)&address, sizeof address), 0);
    assert_int_equal(listen(lab.listener_fd, CALLERS), 0);
    getsockname(lab.listener_fd, (void *)&address, &(socklen_t){sizeof address});
    (void)snprintf(lab.provider.url, PROVIDER_URL_SIZE, "http://127.0.0.1:%d",
                   ntohs(address.sin_port));
    lab.provider.adapter = &openai_adapter;
    connection_pool_init(&lab.pool);

    assert_int_equal(thread_start(serve, NULL, &server), 0);
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(thread_start(call_often, NULL, &callers[i]), 0);
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    connection_pool_free(&lab.pool);
    eventfd_write(lab.stop_fd, 1);
    pthread_join(server, NULL);

    assert_int_equal(lab.replies, CALLERS * CALLS);
    assert_in_range(lab.connections, 1, CALLERS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_are_read_as_the_standard_says),
        cmocka_unit_test(only_openai_itself_gets_the_newer_name_of_the_limit),
        cmocka_unit_test(refusals_are_read_beyond_their_status),
        cmocka_unit_test(threads_share_the_pool),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
