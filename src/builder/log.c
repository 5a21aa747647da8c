#include "builder/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/utf8.h"

#define SELECT_ENTRIES                                                            \
    "SELECT time_ms, level, step, message FROM template_logs WHERE build_id = $1" \
    " AND number >= $2 AND level >= $3 AND time_ms BETWEEN $4 AND $5 ORDER BY number"

static const char *const level_names[] = {"debug", "info", "warn", "error"};

void build_log_free(struct build_log *log)
{
    buffer_free(&log->unfinished[0]);
    buffer_free(&log->unfinished[1]);
}

/* A line that cannot be stored is dropped: the build is not worth less for it. */
static void store_line(struct build_log *log, enum build_level level, struct slice line)
{
    _auto_buffer_ struct buffer text = BUFFER(3 * line.len);
    struct error ignored;

    utf8_repair(&text, line);
    log->count++;
    (void)store_run(log->store,
                    "INSERT INTO template_logs (build_id, number, time_ms, level, step, message)"
                    " VALUES ($1, (SELECT coalesce(max(number) + 1, 0) FROM template_logs"
                    " WHERE build_id = $1), $2, $3, $4, $5)",
                    STORE_ARGS(STORE_TEXT(log->build->id), STORE_INT(clock_unix_ms()),
                               STORE_INT(level), STORE_TEXT(log->build->step),
                               STORE_TEXT(buffer_text(&text))),
                    &ignored);
}

void build_log_line(struct build_log *log, enum build_level level, const char *format, ...)
{
    char line[BUILD_LOG_LINE_MAX];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    store_line(log, level, slice_of(line));
}

static void end_line(struct build_log *log, struct buffer *unfinished, size_t length)
{
    struct slice line = {buffer_text(unfinished), length}, words = slice_trim(line);

    if (words.len) {
        words.len =
            utf8_boundary((struct slice){words.ptr, MIN(words.len, sizeof log->last_output - 1)});
        slice_copy(words, log->last_output, sizeof log->last_output);
        log->output_bytes += length;

        if (log->count < BUILD_LOG_LINES_MAX && log->output_bytes <= BUILD_LOG_BYTES_MAX) {
            store_line(log, BUILD_LEVEL_INFO, line);
        } else if (!log->is_full) {
            log->is_full = true;
            build_log_line(log, BUILD_LEVEL_WARN, "The log is full; later output is left out");
        }
    }
    buffer_consume(unfinished, length);
}

void build_log_output(struct build_log *log, bool is_stderr, struct slice bytes)
{
    struct buffer *unfinished = &log->unfinished[is_stderr];

    unfinished->max = BUILD_LOG_LINE_MAX;
    for (size_t i = 0; i < bytes.len; i++) {
        if (bytes.ptr[i] == '\n' || bytes.ptr[i] == '\r')
            end_line(log, unfinished, unfinished->len);
        else if (bytes.ptr[i] != '\0')
            buffer_append_byte(unfinished, bytes.ptr[i]);
        if (unfinished->len == BUILD_LOG_LINE_MAX)
            end_line(log, unfinished, utf8_boundary(buffer_slice(unfinished)));
    }
}

void build_log_flush(struct build_log *log)
{
    build_log_output(log, false, SLICE("\n"));
    build_log_output(log, true, SLICE("\n"));
}

int build_level_parse(const char *name, enum build_level *ret_level, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(level_names); i++)
        if (strcmp(name, level_names[i]) == 0) {
            *ret_level = (enum build_level)i;
            return 0;
        }
    return fail(err, -EINVAL, "'level' takes debug, info, warn or error");
}

int build_log_read(struct store *store, const char *build_id, const struct log_filter *filter,
                   json_t **ret_entries, struct error *err)
{
    /* An offset counts the entries that pass the filter. Where all do, it is a line's number. */
    bool all_pass = filter->least <= BUILD_LEVEL_INFO;
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store,
                        filter->backward ? SELECT_ENTRIES " DESC LIMIT $6 OFFSET $7"
                                         : SELECT_ENTRIES " LIMIT $6 OFFSET $7",
                        STORE_ARGS(STORE_TEXT(build_id), STORE_INT(all_pass ? filter->offset : 0),
                                   STORE_INT(filter->least), STORE_INT(filter->from_unix_ms),
                                   STORE_INT(filter->to_unix_ms), STORE_INT(filter->limit),
                                   STORE_INT(all_pass ? 0 : filter->offset)),
                        &rows, err);
    if (r < 0)
        return r;

    *ret_entries = json_array();
    for (size_t i = 0; i < rows.count; i++) {
        const struct store_value *row = store_row(&rows, i);

        json_array_append_new(*ret_entries,
                              json_pack("{s:o, s:s, s:s*, s:o}", "timestamp",
                                        json_from_time(row[0].number), "level",
                                        level_names[MIN((size_t)row[1].number, BUILD_LEVEL_ERROR)],
                                        "step", row[2].bytes.len ? row[2].bytes.ptr : NULL,
                                        "message", json_from_bytes(row[3].bytes)));
    }
    return 0;
}
