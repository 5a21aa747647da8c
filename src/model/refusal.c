#include "model/refusal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"

#define QUOTE_SIZE 320

/* The provider's own words, on one line and without our key. */
static void quote(const struct provider *provider, const json_t *error,
                  char ret_text[static QUOTE_SIZE])
{
    _auto_free_ char *words = slice_dup(json_slice(json_field(error, "message") ?: error));
    size_t key_length = strlen(provider->key);

    for (char *found; key_length > 0 && (found = strstr(words, provider->key));)
        memset(found, provider->key[0] == '*' ? '#' : '*', key_length);
    for (char *c = words; *c; c++)
        if ((unsigned char)*c < ' ')
            *c = ' ';

    struct slice start = {words, strnlen(words, QUOTE_SIZE - 1)};
    start.len = utf8_boundary(start);
    slice_copy(start.len > 0 ? start : SLICE("it gave no reason"), ret_text, QUOTE_SIZE);
}

/* Google says how long to wait, and that a key is bad, only here. Returns the status that others
 * would have given. */
static long read_details(struct provider_call *call, long status, const json_t *error)
{
    json_t *detail;
    size_t i;

    json_array_foreach (json_field(error, "details"), i, detail) {
        double delay_ms =
            1000 * strtod(json_string_value(json_field(detail, "retryDelay")) ?: "", NULL);

        if (delay_ms > 0 && delay_ms <= RETRY_AFTER_MAX_MS)
            call->retry_after_ms = (int64_t)delay_ms;
        if (json_field_is(detail, "reason", "API_KEY_INVALID"))
            status = 401;
    }
    return status;
}

static int judge(struct provider_call *call, long status, const json_t *error, struct error *err)
{
    const char *name = call->provider->name;
    char words[QUOTE_SIZE];

    status = read_details(call, status, error);
    if (json_field_is(error, "code", "insufficient_quota"))
        status = 402;
    quote(call->provider, error, words);
    call->is_transient = status == 408 || status == 409 || status == 429 || status >= 500;
    call->is_personal = status == 403 || status == 404;

    switch (status) {
    case 400:
    case 413:
    case 422:
        return fail(err, -EINVAL, "provider '%s' refused the request: %s", name, words);
    case 401:
        /* Its words may hold a part of the key. */
        return fail(err, -EREMOTEIO,
                    "provider '%s' refused its key; the operator sets it with `areia provider add`",
                    name);
    case 429:
        return fail(err, -EDQUOT, "provider '%s' is at its rate limit: %s", name, words);
    default:
        return fail(err, -EREMOTEIO, "provider '%s' failed with status %ld: %s", name, status,
                    words);
    }
}

int refusal_of_reply(struct provider_call *call, long status, struct slice body, struct error *err)
{
    _auto_json_ json_t *parsed = NULL;

    (void)json_parse(body, &parsed, err);
    const json_t *reply = json_array_get(parsed, 0) ?: parsed;
    return judge(call, status, json_field(reply, "error") ?: reply, err);
}

int refusal_of_event(struct provider_call *call, const json_t *error, struct error *err)
{
    long status = adapter_count(error, "code");

    if (json_field_is(error, "type", "rate_limit_error"))
        status = 429;
    return judge(call, status >= 400 ? status : 500, error, err);
}
