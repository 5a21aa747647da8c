#include "daemon/interpreter/reply.h"

#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/utf8.h"

#define CONTENT_TYPE "application/x-ndjson"
#define HOLD_MS 20
#define KEEPALIVE_MS 5000
#define SEND_SIZE (64 * KIB)
#define TEXT_MAX (2 * KERNEL_READ_SIZE)
/* A control character takes six bytes in JSON. */
#define TEXT_LINE_MAX (6 * TEXT_MAX + KIB)

struct reply reply_open(struct http_exchange *exchange)
{
    return (struct reply){
        .exchange = exchange,
        .due = deadline_in(HOLD_MS),
        .lines = BUFFER(2 * SEND_SIZE),
        .text = {BUFFER(TEXT_MAX), BUFFER(TEXT_MAX)},
    };
}

static void send_lines(struct reply *reply)
{
    if (!reply->lost && reply->exchange->progress == RESPONSE_NONE)
        reply->lost = http_start(reply->exchange, 200, CONTENT_TYPE, HTTP_CHUNKED) < 0;
    if (!reply->lost && reply->lines.len > 0)
        reply->lost = http_write(reply->exchange, buffer_slice(&reply->lines)) < 0;
    buffer_clear(&reply->lines);
}

static void send_soon(struct reply *reply)
{
    int64_t soon = deadline_in(HOLD_MS);

    if (soon < reply->due)
        reply->due = soon;
}

static void add_bytes(struct reply *reply, struct slice bytes)
{
    struct slice piece;

    while (bytes.len > 0) {
        slice_take(&bytes, bytes.len < SEND_SIZE ? bytes.len : SEND_SIZE, &piece);
        buffer_append(&reply->lines, piece);
        if (reply->lines.len >= SEND_SIZE)
            send_lines(reply);
    }
}

/* JSON allows these three in a string, but the Python SDK takes them for line ends. */
static struct slice take_line_separator(struct slice *cursor)
{
    if (slice_take_prefix(cursor, "\xc2\x85"))
        return SLICE("\\u0085");
    if (slice_take_prefix(cursor, "\xe2\x80\xa8"))
        return SLICE("\\u2028");
    if (slice_take_prefix(cursor, "\xe2\x80\xa9"))
        return SLICE("\\u2029");
    return (struct slice){};
}

static void add_line(struct reply *reply, struct slice object)
{
    for (size_t i = 0; i < object.len;) {
        struct slice rest = {object.ptr + i, object.len - i}, escape = {};

        if (*rest.ptr == '\xc2' || *rest.ptr == '\xe2')
            escape = take_line_separator(&rest);
        if (escape.len == 0) {
            i++;
            continue;
        }
        add_bytes(reply, (struct slice){object.ptr, i});
        add_bytes(reply, escape);
        object = rest;
        i = 0;
    }
    add_bytes(reply, object);
    add_bytes(reply, SLICE("\n"));
    send_soon(reply);
}

/* Makes a line of the first `count` bytes that are held. */
static void add_text(struct reply *reply, enum channel channel, size_t count)
{
    _auto_buffer_ struct buffer line = BUFFER(TEXT_LINE_MAX);
    struct buffer *text = &reply->text[channel];
    char now[TIMESTAMP_SIZE];

    if (count == 0)
        return;
    buffer_printf(&line, "{\"type\":\"%s\",\"timestamp\":\"%s\",\"text\":",
                  channel == CHANNEL_STDOUT ? "stdout" : "stderr",
                  clock_format(clock_unix_ms(), now));
    http_format_json_string(&line, (struct slice){text->data, count});
    buffer_append_byte(&line, '}');
    buffer_consume(text, count);
    add_line(reply, buffer_slice(&line));
}

static void add_whole_characters(struct reply *reply, enum channel channel)
{
    add_text(reply, channel, utf8_boundary(buffer_slice(&reply->text[channel])));
}

/* Python writes a line in several pieces, which clients expect as one. Returns whether the start
 * of a line is still held for that. */
static bool add_due_text(struct reply *reply, enum channel channel)
{
    const struct buffer *text = &reply->text[channel];

    if (text->len == 0 || clock_now_ms() >= reply->line_due[channel]) {
        add_whole_characters(reply, channel);
        return false;
    }
    const char *newline = memrchr(text->data, '\n', text->len);
    add_text(reply, channel, newline ? (size_t)(newline + 1 - text->data) : 0);
    return text->len > 0;
}

static void add_held_text(struct reply *reply)
{
    add_whole_characters(reply, CHANNEL_STDOUT);
    add_whole_characters(reply, CHANNEL_STDERR);
}

void reply_text(struct reply *reply, enum channel channel, struct slice bytes)
{
    if (reply->lost || bytes.len == 0)
        return;
    add_due_text(reply, channel == CHANNEL_STDOUT ? CHANNEL_STDERR : CHANNEL_STDOUT);
    if (reply->text[channel].len == 0 || memchr(bytes.ptr, '\n', bytes.len))
        reply->line_due[channel] = deadline_in(HOLD_MS);
    buffer_append(&reply->text[channel], bytes);
    if (reply->text[channel].len >= KERNEL_READ_SIZE)
        add_whole_characters(reply, channel);
    send_soon(reply);
}

void reply_event(struct reply *reply, struct slice object)
{
    add_held_text(reply);
    add_line(reply, object);
}

static void add_packed(struct reply *reply, json_t *event)
{
    _auto_free_ char *text = json_to_text(event);

    json_decref(event);
    reply_event(reply, slice_of(text));
}

void reply_count(struct reply *reply, int execution_count)
{
    add_packed(reply, json_pack("{ss si}", "type", "number_of_executions", "execution_count",
                                execution_count));
}

void reply_error(struct reply *reply, const char *name, const char *value)
{
    _auto_json_ json_t *text = json_from_bytes(slice_of(value));

    add_packed(reply, json_pack("{ss ss sO sO}", "type", "error", "name", name, "value", text,
                                "traceback", text));
}

void reply_tick(struct reply *reply)
{
    if (clock_now_ms() < reply->due)
        return;
    bool holds_text = add_due_text(reply, CHANNEL_STDOUT);
    holds_text |= add_due_text(reply, CHANNEL_STDERR);
    if (!holds_text && reply->lines.len == 0 && reply->exchange->progress != RESPONSE_NONE)
        add_line(reply, SLICE("{\"type\":\"keepalive\"}"));
    send_lines(reply);
    reply->due = deadline_in(holds_text ? HOLD_MS : KEEPALIVE_MS);
}

void reply_close(struct reply *reply)
{
    for (enum channel channel = CHANNEL_STDOUT; channel <= CHANNEL_STDERR; channel++) {
        add_text(reply, channel, reply->text[channel].len);
        buffer_free(&reply->text[channel]);
    }
    add_line(reply, SLICE("{\"type\":\"end_of_execution\"}"));

    if (reply->exchange->progress == RESPONSE_NONE && !reply->lost)
        http_respond(reply->exchange, 200, CONTENT_TYPE, buffer_slice(&reply->lines));
    else
        send_lines(reply);
    if (reply->lost)
        http_abort(reply->exchange);
    buffer_free(&reply->lines);
}
