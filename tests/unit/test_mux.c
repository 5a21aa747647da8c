/* Two ends of the multiplexer, each stepped by a thread of its own. */
#include <errno.h>
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "vm/mux_private.h"

#include <cmocka.h>

#define PATIENCE_MS 60000
#define BULK_BYTES (8 * MUX_WINDOW + 1)

struct end {
    struct mux *mux;
    int link;
    pthread_t thread;
    atomic_int accepted; /* our end of the latest stream */
    atomic_int notes, failure;
    atomic_bool stopping;
};

struct pair {
    struct end host, vm;
};

static int on_open(void *context, struct slice request, struct buffer *greeting)
{
    struct end *end = context;
    int sockets[2];

    if (slice_is(request, "refuse")) {
        buffer_append(greeting, SLICE("no"));
        return -1;
    }
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets);
    end->accepted = sockets[1];
    return sockets[0];
}

static bool on_note(void *context, struct slice note)
{
    struct end *end = context;

    if (slice_is(note, "sleep"))
        mux_hold(end->mux, SLICE("asleep"));
    if (slice_is(note, "wake") || slice_is(note, "go on"))
        mux_release(end->mux, slice_is(note, "wake"));
    end->notes++;
    return true;
}

static void *step(void *argument)
{
    struct end *end = argument;
    struct error err;

    while (!end->stopping && !end->failure)
        end->failure = mux_step(end->mux, 5, &err);
    return NULL;
}

static void start(struct end *end, enum mux_side side)
{
    end->mux = mux_new(end->link, side, &(struct mux_handlers){on_open, on_note, end});
    end->stopping = false;
    assert_int_equal(thread_start(step, end, &end->thread), 0);
}

static void stop(struct end *end)
{
    end->stopping = true;
    pthread_join(end->thread, NULL);
    mux_free(&end->mux);
}

static int set_up(void **state)
{
    static struct pair pair;
    int link[2];

    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, link);
    pair = (struct pair){{.link = link[0]}, {.link = link[1]}};
    start(&pair.host, MUX_HOST);
    start(&pair.vm, MUX_VM);
    *state = &pair;
    return 0;
}

static int tear_down(void **state)
{
    struct pair *pair = *state;

    stop(&pair->host);
    stop(&pair->vm);
    close(pair->host.link);
    return close(pair->vm.link);
}

/* Takes the value once it is not 0. */
static int await_value(atomic_int *value)
{
    for (int64_t deadline = deadline_in(PATIENCE_MS); !*value; clock_sleep_ms(1))
        assert_true(clock_now_ms() < deadline);
    return atomic_exchange(value, 0);
}

static int connect_to_vm(struct pair *pair, const char *request)
{
    int fd = mux_connect(pair->host.mux, slice_of(request));

    fd_set_nonblocking(fd, true);
    return fd;
}

static void expect_to_end_with(int fd, const char *text)
{
    _auto_buffer_ struct buffer all = BUFFER(KIB);

    assert_int_equal(fd_read_all(fd, &all, deadline_in(PATIENCE_MS)), 0);
    assert_string_equal(buffer_text(&all), text);
}

static char bulk[BULK_BYTES];

static void *send_bulk(void *argument)
{
    int fd = *(int *)argument;

    fd_write_all(fd, (struct slice){bulk, sizeof bulk}, deadline_in(PATIENCE_MS));
    shutdown(fd, SHUT_WR);
    return NULL;
}

static void a_stalled_stream_holds_up_no_other_and_loses_nothing(void **state)
{
    struct pair *pair = *state;
    _auto_buffer_ struct buffer received = BUFFER(2 * BULK_BYTES);
    _auto_close_ int stalled = connect_to_vm(pair, ""), slow = await_value(&pair->vm.accepted);
    pthread_t sender;

    for (size_t i = 0; i < sizeof bulk; i++)
        bulk[i] = (char)(i * 7 + i / 251);
    assert_int_equal(thread_start(send_bulk, &stalled, &sender), 0);
    fd_wait(slow, POLLIN, deadline_in(PATIENCE_MS));

    _auto_close_ int client = connect_to_vm(pair, ""), server = await_value(&pair->vm.accepted);
    fd_write_all(client, SLICE("question"), 0);
    shutdown(client, SHUT_WR);
    expect_to_end_with(server, "question");
    fd_write_all(server, SLICE("answer"), 0);
    close_fd(&server);
    expect_to_end_with(client, "answer");

    assert_int_equal(fd_read_all(slow, &received, deadline_in(PATIENCE_MS)), 0);
    pthread_join(sender, NULL);
    assert_int_equal(received.len, sizeof bulk);
    assert_memory_equal(received.data, bulk, sizeof bulk);
}

static void a_refusal_carries_its_greeting(void **state)
{
    _auto_close_ int fd = connect_to_vm(*state, "refuse");
    expect_to_end_with(fd, "no");
}

static void streams_outlast_a_hold_but_not_a_new_peer(void **state)
{
    struct pair *pair = *state;
    _auto_close_ int client = connect_to_vm(pair, ""), server = await_value(&pair->vm.accepted);

    mux_hold(pair->host.mux, SLICE("sleep"));
    await_value(&pair->host.notes);
    fd_write_all(server, SLICE("kept"), 0);
    shutdown(server, SHUT_WR);
    mux_note(pair->host.mux, SLICE("go on"));
    mux_release(pair->host.mux, false);
    expect_to_end_with(client, "kept");

    mux_hold(pair->host.mux, SLICE("sleep"));
    await_value(&pair->host.notes);
    stop(&pair->host);
    start(&pair->host, MUX_HOST);
    mux_note(pair->host.mux, SLICE("wake"));
    expect_to_end_with(server, "");

    /* It has the old one's id. */
    _auto_close_ int again = connect_to_vm(pair, ""), served = await_value(&pair->vm.accepted);
    fd_write_all(served, SLICE("new"), 0);
    close_fd(&served);
    expect_to_end_with(again, "new");
}

static void a_peer_that_ignores_the_window_is_given_up(void **state)
{
    struct pair *pair = *state;
    const struct frame opening = {1, FRAME_OPEN}, data = {1, FRAME_DATA, MUX_PAYLOAD_MAX};
    const int link = pair->vm.link;

    fd_write_all(link, (struct slice){(const char *)&opening, sizeof opening}, 0);
    _auto_close_ int unread = await_value(&pair->host.accepted);
    for (int64_t deadline = deadline_in(PATIENCE_MS); !pair->host.failure;) {
        assert_true(clock_now_ms() < deadline);
        if (fd_wait(link, POLLOUT, deadline_in(10)) < 0)
            continue;
        fd_write_all(link, (struct slice){(const char *)&data, sizeof data}, deadline);
        fd_write_all(link, (struct slice){bulk, MUX_PAYLOAD_MAX}, deadline);
    }
    assert_int_equal(pair->host.failure, -EPROTO);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_stalled_stream_holds_up_no_other_and_loses_nothing),
        TEST(a_refusal_carries_its_greeting),
        TEST(streams_outlast_a_hold_but_not_a_new_peer),
        TEST(a_peer_that_ignores_the_window_is_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
