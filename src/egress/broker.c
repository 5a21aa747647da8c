#include "egress/broker.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"

#define BASIC "Basic "

/* Appends `text` with each placeholder replaced. False if there was none. */
static bool swap(struct slice text, struct slice placeholder, struct slice value,
                 struct buffer *out)
{
    size_t whole = text.len;
    struct slice before, skipped;
    const char *found;

    while (text.len > 0 && (found = memmem(text.ptr, text.len, placeholder.ptr, placeholder.len))) {
        slice_take(&text, (size_t)(found - text.ptr), &before);
        slice_take(&text, placeholder.len, &skipped);
        buffer_append(out, before);
        buffer_append(out, value);
    }
    buffer_append(out, text);
    return text.len < whole;
}

/* git, and curl -u, hide the placeholder in base64. The result is a secret of its own. */
static bool swap_basic(struct slice text, struct slice placeholder, struct slice value,
                       struct buffer *out, struct mask *mask)
{
    _auto_wipe_buffer_ struct buffer decoded = BUFFER(HTTP_HEAD_MAX);
    _auto_wipe_buffer_ struct buffer swapped = BUFFER(HTTP_HEAD_MAX);
    struct slice scheme;

    if (!slice_take(&text, strlen(BASIC), &scheme) || !slice_is_nocase(scheme, BASIC) ||
        !base64_decode(&decoded, slice_trim(text)) ||
        !swap(buffer_slice(&decoded), placeholder, value, &swapped))
        return false;

    buffer_clear(out);
    buffer_append(out, scheme);
    if (swapped.overflowed || !base64_encode(out, buffer_slice(&swapped)))
        out->overflowed = true;
    else
        mask_add(mask, (struct slice){out->data + scheme.len, out->len - scheme.len});
    return true;
}

static void forget(char **value)
{
    if (*value)
        explicit_bzero(*value, strlen(*value));
    free(take_ptr(value));
}

static bool swap_secret(const json_t *secret, struct http_head *head, struct brokering *brokering)
{
    struct slice placeholder = json_slice(json_field(secret, "placeholder"));
    struct slice value = json_slice(json_field(secret, "value"));
    size_t total = 0;

    mask_add(&brokering->mask, value);
    for (size_t i = 0; placeholder.len > 0 && i < head->field_count; i++) {
        _auto_wipe_buffer_ struct buffer swapped = BUFFER(HTTP_HEAD_MAX);
        struct http_field *field = &head->fields[i];

        if (swap(field->value, placeholder, value, &swapped) ||
            swap_basic(field->value, placeholder, value, &swapped, &brokering->mask)) {
            forget(&brokering->values[i]);
            brokering->values[i] = slice_dup(buffer_slice(&swapped));
            field->value = slice_of(brokering->values[i]);
        }
        total += field->value.len;
        if (swapped.overflowed || total > HTTP_HEAD_MAX || !http_is_field_value(field->value))
            return false;
    }
    return true;
}

int broker_request(const struct policy *policy, const char *name, struct http_head *head,
                   struct brokering *brokering, struct error *err)
{
    const char *header;
    json_t *value;
    bool fits = true;

    for (size_t i = 0; fits && i < json_array_size(policy->secrets); i++)
        if (policy_secret_is_for(json_array_get(policy->secrets, i), name))
            fits = swap_secret(json_array_get(policy->secrets, i), head, brokering);

    for (size_t i = 0; i < json_array_size(policy->masked); i++)
        mask_add(&brokering->mask, json_slice(json_array_get(policy->masked, i)));
    /* An echo inside a compressed body could not be seen. */
    if (brokering->mask.count > 0)
        fits &= http_head_set(head, "Accept-Encoding", SLICE("identity"));

    json_object_foreach (policy_headers(policy, name), header, value)
        fits &= http_head_set(head, header, json_slice(value));
    return fits ? 0 : fail(err, -EMSGSIZE, "the request's headers have no room for credentials");
}

void brokering_free(struct brokering *brokering)
{
    for (size_t i = 0; i < ARRAY_SIZE(brokering->values); i++)
        forget(&brokering->values[i]);
    mask_free(&brokering->mask);
}
