/* A line of the journal is "UNIX_MS LEVEL LOGGER MESSAGE". The start and the end are not among
 * them: they come from the record, which keeps files off the path of a create. */
#include "sandbox/logs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "sandbox/journal.h"
#include "sandbox/registry.h"

/* Each line takes a millisecond of its own, and may run this far ahead of the clock. That allows
 * bursts of as many lines, and 1,000 a second. */
#define BURST_LINES 1000
/* Lines wait this long, so that storing them does not compete with the request that caused them. */
#define COLLECT_DELAY_MS 50
#define FIFO_CAPACITY (64 * KIB)

static const char *const level_names[] = {"debug", "info", "warn", "error"};

const char *log_level_name(enum log_level level)
{
    return level_names[level];
}

bool log_level_parse(struct slice name, enum log_level *ret_level)
{
    for (enum log_level level = LEVEL_DEBUG; level <= LEVEL_ERROR; level++) {
        if (slice_is_nocase(name, level_names[level])) {
            *ret_level = level;
            return true;
        }
    }
    return false;
}

/* Control characters go, so that no message forges a line or drives the reader's terminal. */
static bool format_entry(struct buffer *lines, const struct log_entry *entry)
{
    char text[LOG_MESSAGE_MAX];
    size_t length = entry->message.len < sizeof text ? entry->message.len : sizeof text;

    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)entry->message.ptr[i];
        bool is_c1 = i > 0 && text[i - 1] == '\xc2' && byte >= 0x80 && byte < 0xa0;

        text[i] = (char)(byte < ' ' || byte == 0x7f || is_c1 ? ' ' : byte);
    }
    return buffer_printf(lines, "%" PRId64 " %s %.*s %.*s\n", entry->unix_ms,
                         log_level_name(entry->level), SLICE_ARG(entry->logger), (int)length, text);
}

bool logs_next(struct slice *log, struct log_entry *ret_entry)
{
    for (struct slice line, time, level; slice_take_until(log, '\n', &line);) {
        struct log_entry entry = {0};

        if (slice_take_until(&line, ' ', &time) &&
            slice_to_int(time, 0, INT64_MAX, &entry.unix_ms) &&
            slice_take_until(&line, ' ', &level) && log_level_parse(level, &entry.level) &&
            slice_take_until(&line, ' ', &entry.logger)) {
            entry.message = line;
            *ret_entry = entry;
            return true;
        }
    }
    return false;
}

static int64_t next_time(int64_t previous, int64_t wanted)
{
    return wanted > previous ? wanted : previous + 1;
}

/* From here to drain(), the caller holds the sandbox's lock. */
static bool stamp_and_format(struct live *live, struct buffer *lines, struct log_entry entry)
{
    int64_t now = clock_now_ms(), spent = next_time(live->log_spent_ms, now);

    entry.unix_ms = next_time(live->logged_unix_ms, clock_unix_ms());
    if (spent > now + BURST_LINES || !format_entry(lines, &entry))
        return false;
    live->log_spent_ms = spent;
    live->logged_unix_ms = entry.unix_ms;
    return true;
}

static void report_dropped(struct live *live, struct buffer *lines)
{
    if (!live->lines_dropped)
        return;

    _auto_free_ char *note =
        xasprintf("%zu lines came too fast and were dropped", live->lines_dropped);
    if (stamp_and_format(live, lines,
                         (struct log_entry){0, LEVEL_WARN, SLICE("areia"), slice_of(note)}))
        live->lines_dropped = 0;
}

static void write_lines(struct sandboxes *all, struct live *live, const struct buffer *lines)
{
    struct error err;

    if (lines->len && journal_append(all->journal_fd, live->sandbox.id, JOURNAL_LOG,
                                     buffer_slice(lines), &err) < 0)
        log_warning("%s", err.message);
}

/* One read empties an honest guest's FIFO, and never ends inside one of its lines. */
static void drain(struct sandboxes *all, struct live *live)
{
    _auto_buffer_ struct buffer lines = BUFFER(JOURNAL_APPEND_MAX);
    char bytes[FIFO_CAPACITY];

    ssize_t count = live->log_fd < 0 ? 0 : read(live->log_fd, bytes, sizeof bytes);
    struct slice rest = {bytes, count > 0 ? (size_t)count : 0};

    report_dropped(live, &lines);
    for (struct slice line, level; slice_take_field(&rest, '\n', &line);) {
        struct log_entry entry = {.level = LEVEL_INFO, .logger = SLICE("guest"), .message = line};

        if (slice_take_until(&line, ' ', &level) && log_level_parse(level, &entry.level))
            entry.message = line;
        live->lines_dropped += !stamp_and_format(live, &lines, entry);
    }
    write_lines(all, live, &lines);
}

void sandbox_log(struct sandboxes *all, const char *id, const char *level, const char *format, ...)
{
    _auto_live_ struct live *live = registry_find(all, slice_of(id));
    _auto_buffer_ struct buffer lines = BUFFER(JOURNAL_APPEND_MAX);
    struct log_entry entry = {.level = LEVEL_INFO, .logger = SLICE("areia")};
    char message[LOG_MESSAGE_MAX];
    va_list args;

    if (!live)
        return;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    entry.message = slice_of(message);
    log_level_parse(slice_of(level), &entry.level);

    WITH_LOCK(&live->lock);
    drain(all, live);
    live->lines_dropped += !stamp_and_format(live, &lines, entry);
    write_lines(all, live, &lines);
}

int logs_open(struct sandboxes *all, struct live *live, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/logs/%s", all->instance->run, live->sandbox.id);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.u64 = registry_ticket(live)};
    WITH_LOCK(&live->lock);

    live->log_fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (live->log_fd < 0 || epoll_ctl(all->log_epoll_fd, EPOLL_CTL_ADD, live->log_fd, &event) < 0)
        return fail_errno(err, "open the log of %s", live->sandbox.id);
    return 0;
}

void logs_close(struct sandboxes *all, struct live *live)
{
    WITH_LOCK(&live->lock);

    drain(all, live);
    close_fd(&live->log_fd);
}

void logs_collect(struct sandboxes *all)
{
    struct epoll_event events[1024];

    fd_wait(all->log_epoll_fd, POLLIN, NO_DEADLINE);
    clock_sleep_ms(COLLECT_DELAY_MS);

    int count = epoll_wait(all->log_epoll_fd, events, ARRAY_SIZE(events), 0);
    for (int i = 0; i < count; i++) {
        _auto_live_ struct live *live = registry_redeem(all, events[i].data.u64);

        if (live) {
            WITH_LOCK(&live->lock);
            drain(all, live);
        }
    }
}

static int read_journal(struct sandboxes *all, const char *id, struct buffer *log,
                        struct error *err)
{
    _auto_live_ struct live *live = registry_find(all, slice_of(id));
    if (!live)
        return journal_read(all->journal_fd, id, JOURNAL_LOG, log, err);

    WITH_LOCK(&live->lock);
    drain(all, live);
    return journal_read(all->journal_fd, id, JOURNAL_LOG, log, err);
}

static void format_end(struct buffer *log, const struct record *record)
{
    bool expected = record->cause == END_KILLED || record->cause == END_TIMEOUT;
    _auto_free_ char *message = xasprintf("sandbox ended (%s): %s", end_cause_name(record->cause),
                                          end_cause_text(record->cause));
    struct log_entry last = {0};

    for (struct slice rest = buffer_slice(log); logs_next(&rest, &last);)
        continue;
    format_entry(log, &(struct log_entry){next_time(last.unix_ms, record->end_unix_ms),
                                          expected ? LEVEL_INFO : LEVEL_ERROR, SLICE("areia"),
                                          slice_of(message)});
}

int logs_read(struct sandboxes *all, const struct record *record, struct buffer *ret_log,
              struct error *err)
{
    const struct sandbox_size *size = &record->spec.size;
    struct buffer log = BUFFER(JOURNAL_MAX + 4 * KIB);
    _auto_free_ char *start =
        xasprintf("sandbox started from template %s with %u CPU, %u MB of memory and %u MB of disk",
                  record->spec.template_name, size->cpu, size->memory_mb, size->disk_mb);

    format_entry(&log, &(struct log_entry){record->started_unix_ms, LEVEL_INFO, SLICE("areia"),
                                           slice_of(start)});
    int r = read_journal(all, record->id, &log, err);
    if (r < 0) {
        buffer_free(&log);
        return r;
    }
    if (record->cause != END_NONE)
        format_end(&log, record);
    *ret_log = log;
    return 0;
}
