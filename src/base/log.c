#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/utf8.h"

#define VALUE_MAX 900
#define LINE_SIZE_MAX (32 * KIB)

static const char *process_name = "areia";
static bool as_json;
static _Thread_local char request[LOG_REQUEST_SIZE];

void log_set_name(const char *name)
{
    process_name = name;
}

void log_use_json(bool json)
{
    as_json = json;
}

void log_set_request(const char *id)
{
    (void)snprintf(request, sizeof request, "%s", id);
}

const char *log_request(void)
{
    return request;
}

/* A value may quote a tenant, who must not forge lines or fields, or steer a terminal. */
static void append_value(struct buffer *line, const char *value, bool quoted)
{
    _auto_buffer_ struct buffer valid = BUFFER((size_t)3 * VALUE_MAX);

    utf8_repair(&valid, (struct slice){value, strnlen(value, VALUE_MAX)});
    buffer_append(line, slice_of(quoted ? "\"" : ""));
    for (const char *byte = buffer_text(&valid); *byte; byte++) {
        if (quoted && (*byte == '"' || *byte == '\\'))
            buffer_append_byte(line, '\\');
        buffer_append_byte(line, (unsigned char)*byte < ' ' || *byte == 0x7f ? '?' : *byte);
    }
    buffer_append(line, slice_of(quoted ? "\"" : ""));
}

static void append_field(struct buffer *line, const char *name, const char *value)
{
    if (!*value)
        return;
    buffer_printf(line, as_json ? ",\"%s\":" : " %s=", name);
    append_value(line, value, as_json || strpbrk(value, " \"="));
}

void log_fields(const char *level, const char *message, const char *const *fields)
{
    _auto_buffer_ struct buffer line = BUFFER(LINE_SIZE_MAX);
    char time[TIMESTAMP_SIZE];

    buffer_printf(&line,
                  as_json ? "{\"time\":\"%s\",\"level\":\"%s\",\"process\":\"%s\",\"message\":"
                          : "%s %s %s: ",
                  clock_format(clock_unix_ms(), time), level, process_name);
    append_value(&line, message, as_json);
    append_field(&line, "request", request);
    for (; fields && *fields; fields += 2)
        append_field(&line, fields[0], fields[1]);
    buffer_append(&line, slice_of(as_json ? "}\n" : "\n"));
    fd_write_all(STDERR_FILENO, buffer_slice(&line), deadline_in(100));
}

void log_line(const char *level, const char *format, ...)
{
    char message[VALUE_MAX];
    va_list args;

    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    log_fields(level, message, NULL);
}
