#include "job/events.h"

#include <errno.h>
#include <stdarg.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/utf8.h"
#include "sandbox/lifecycle.h"

#define PING_MS 15000

static int fail_client_gone(struct error *err)
{
    return fail(err, -ECANCELED, "the client has left");
}

json_t *job_base64(struct slice bytes)
{
    _auto_buffer_ struct buffer text = BUFFER(BASE64_LENGTH(bytes.len));

    base64_encode(&text, bytes);
    return json_stringn_nocheck(buffer_text(&text), text.len);
}

int job_emit(struct job_cycle *job, json_t *event, struct error *err)
{
    _auto_json_ json_t *owned = event;

    if (job->audience)
        return job->audience->take_event(job->audience->context, owned, err);

    _auto_free_ char *text = json_to_text(owned);
    const struct slice line[] = {slice_of(text), SLICE("\n")};
    job->next_ping = deadline_in(PING_MS);
    return http_write_parts(job->exchange, line, ARRAY_SIZE(line)) < 0 ? fail_client_gone(err) : 0;
}

int job_emit_output(struct job_cycle *job, const char *type, struct slice bytes, struct error *err)
{
    if (bytes.len == 0)
        return 0;
    return job_emit(job,
                    json_pack("{s:s, s:o, s:o*}", "type", type, "text", json_from_bytes(bytes),
                              "base64", utf8_is_valid(bytes) ? NULL : job_base64(bytes)),
                    err);
}

/* This is the bulk of a response, and base64 needs no escaping. */
int job_emit_data(struct job_cycle *job, struct slice bytes, struct error *err)
{
    if (job->audience)
        return job->audience->take_data(job->audience->context, bytes, err);

    _auto_buffer_ struct buffer text = BUFFER(BASE64_LENGTH(bytes.len));
    base64_encode(&text, bytes);
    const struct slice line[] = {SLICE("{\"type\":\"data\",\"base64\":\""), buffer_slice(&text),
                                 SLICE("\"}\n")};
    return http_write_parts(job->exchange, line, ARRAY_SIZE(line)) < 0 ? fail_client_gone(err) : 0;
}

int job_notice(struct job_cycle *job, struct error *err, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return job_emit(
        job, json_pack("{s:s, s:o}", "type", "notice", "text", json_from_bytes(slice_of(text))),
        err);
}

int job_check_in(struct job_cycle *job, struct error *err)
{
    int64_t now = clock_now_ms();

    if (now >= job->deadline)
        return fail(err, -ETIME, "the time ran out");
    if (job->sandbox && sandbox_check_credit(job->sandbox, err) < 0)
        return err->code;
    if (job->audience)
        return job->audience->check_in(job->audience->context, err);
    if (job->exchange->progress == RESPONSE_NONE)
        return 0;
    if (http_client_gone(job->exchange))
        return fail_client_gone(err);
    return now < job->next_ping ? 0 : job_emit(job, json_pack("{s:s}", "type", "ping"), err);
}
