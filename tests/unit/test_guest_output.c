#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "daemon/process/output.h"
#include "text_checks.h"

#define TOTAL (3 * OUTPUT_KEPT)

struct producer {
    struct output *output;
    int room_fd;
};

static struct reader *attach(struct output *output, uint64_t *ret_lost)
{
    struct reader *reader = NULL;
    struct error err;

    assert_int_equal(reader_attach(output, &reader, ret_lost, &err), 0);
    return reader;
}

/* Each byte tells its position, so that a gap or a repeat shows. */
static char byte_at(uint64_t position)
{
    return (char)(position % 251);
}

static void print(const struct producer *producer, uint64_t total)
{
    _auto_buffer_ struct buffer bytes = BUFFER(OUTPUT_PIECE_MAX);
    eventfd_t ignored;

    for (uint64_t position = 0; position < total;) {
        size_t count = 1 + arbitrary_below(MIN(total - position, OUTPUT_PIECE_MAX));
        char *room = buffer_reserve(&bytes, count);
        for (size_t i = 0; i < count; i++)
            room[i] = byte_at(position++);
        buffer_commit(&bytes, count);

        while (!output_has_room(producer->output))
            eventfd_read(producer->room_fd, &ignored);
        output_append(producer->output, (enum channel)arbitrary_below(2), &bytes);
    }
    output_end(producer->output, (struct ending){0});
}

static void *print_all(void *producer)
{
    print(producer, TOTAL);
    return NULL;
}

static void check(enum channel channel, struct slice bytes, void *context)
{
    uint64_t *position = context;

    (void)channel;
    assert_int_equal(bytes.ptr[0], byte_at(*position));
    *position += bytes.len;
    assert_int_equal(bytes.ptr[bytes.len - 1], byte_at(*position - 1));
}

/* Returns how the reading ended. */
static enum reading read_from(struct reader *reader, uint64_t *position)
{
    for (;;) {
        uint64_t before = *position;
        enum reading reading = reader_peek(reader, check, position);
        if (reading == READING_DATA)
            reader_advance(reader, *position - before);
        else if (reading == READING_NOTHING)
            assert_true(fd_wait(reader_fd(reader), POLLIN, deadline_in(60000)) > 0);
        else
            return reading;
    }
}

static void fastest_reader_gets_all_and_a_stalled_one_is_cut_off(void **state)
{
    _auto_close_ int room_fd = eventfd(0, EFD_CLOEXEC);
    _auto_output_ struct output *output = output_new(room_fd);
    uint64_t lost, position = 0;
    _auto_reader_ struct reader *stalled = attach(output, &lost), *fast = attach(output, &lost);
    struct producer producer = {output, room_fd};
    pthread_t thread;

    (void)state;
    assert_int_equal(thread_start(print_all, &producer, &thread), 0);
    clock_sleep_ms(200);
    assert_int_equal(read_from(fast, &position), READING_END);
    pthread_join(thread, NULL);
    assert_int_equal(position, TOTAL);
    assert_int_equal(read_from(stalled, &position), READING_CUT_OFF);
}

static void outputs_without_readers_keep_their_newest_within_the_budget(void **state)
{
    struct output *small = output_new(-1), *large[8];
    uint64_t position, kept = 0;

    (void)state;
    print(&(struct producer){small, -1}, 100);
    for (size_t i = 0; i < ARRAY_SIZE(large); i++)
        print(&(struct producer){large[i] = output_new(-1), -1}, OUTPUT_KEPT + MIB);

    for (size_t i = 0; i < ARRAY_SIZE(large); i++) {
        _auto_reader_ struct reader *reader = attach(large[i], &position);
        kept += OUTPUT_KEPT + MIB - position;
        assert_int_equal(read_from(reader, &position), READING_END);
        assert_int_equal(position, OUTPUT_KEPT + MIB);
        output_release(&large[i]);
    }
    assert_in_range(kept, OUTPUT_BUDGET / 2, OUTPUT_BUDGET);

    _auto_reader_ struct reader *reader = attach(small, &position);
    assert_int_equal(position, 0);
    output_release(&small);
}

static void stalled_readers_cost_a_small_output_nothing(void **state)
{
    struct output *stalled[8], *small = output_new(-1);
    struct reader *readers[ARRAY_SIZE(stalled)];
    uint64_t lost;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(stalled); i++) {
        readers[i] = attach(stalled[i] = output_new(-1), &lost);
        while (output_has_room(stalled[i])) {
            _auto_buffer_ struct buffer bytes = BUFFER(OUTPUT_PIECE_MAX);
            buffer_printf(&bytes, "%*s", (int)OUTPUT_PIECE_MAX - 1, "");
            output_append(stalled[i], CHANNEL_STDOUT, &bytes);
        }
    }
    print(&(struct producer){small, -1}, 10);

    _auto_reader_ struct reader *reader = attach(small, &lost);
    assert_int_equal(lost, 0);
    output_release(&small);
    for (size_t i = 0; i < ARRAY_SIZE(stalled); i++) {
        reader_detach(&readers[i]);
        output_release(&stalled[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fastest_reader_gets_all_and_a_stalled_one_is_cut_off),
        cmocka_unit_test(outputs_without_readers_keep_their_newest_within_the_budget),
        cmocka_unit_test(stalled_readers_cost_a_small_output_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
