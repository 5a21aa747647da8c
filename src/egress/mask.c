#include "egress/mask.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/encoding.h"
#include "base/json.h"

/* Far above one piece and one secret. */
#define HELD_MAX (16 * MIB)
#define SPELLING_MAX MIB

static void add_spelling(struct mask *mask, struct slice spelling)
{
    for (size_t i = 0; i < mask->count; i++)
        if (slice_is(spelling, mask->secrets[i]))
            return;
    if (spelling.len < MASK_LENGTH_MIN || memchr(spelling.ptr, '\0', spelling.len))
        return;

    /* The longest comes first, or masking a part of it would leave the rest unrecognised. */
    mask->secrets = xreallocarray(mask->secrets, mask->count + 1, sizeof *mask->secrets);
    size_t place = mask->count++;
    for (; place > 0 && strlen(mask->secrets[place - 1]) < spelling.len; place--)
        mask->secrets[place] = mask->secrets[place - 1];
    mask->secrets[place] = slice_dup(spelling);
}

void mask_add(struct mask *mask, struct slice secret)
{
    _auto_wipe_buffer_ struct buffer url = BUFFER(SPELLING_MAX);
    _auto_wipe_buffer_ struct buffer quoted = BUFFER(SPELLING_MAX);
    _auto_json_ json_t *string = json_from_bytes(secret);

    mask->held.max = HELD_MAX;
    if (secret.len < MASK_LENGTH_MIN)
        return;
    add_spelling(mask, secret);
    if (percent_encode(&url, secret))
        add_spelling(mask, buffer_slice(&url));
    if (json_append(&quoted, string))
        add_spelling(mask, (struct slice){quoted.data + 1, quoted.len - 2});
}

void mask_free(struct mask *mask)
{
    for (size_t i = 0; i < mask->count; i++) {
        explicit_bzero(mask->secrets[i], strlen(mask->secrets[i]));
        free(mask->secrets[i]);
    }
    free(mask->secrets);
    buffer_wipe(&mask->held);
}

void mask_in_place(const struct mask *mask, char *bytes, size_t size)
{
    for (size_t i = 0; size > 0 && i < mask->count; i++) {
        size_t length = strlen(mask->secrets[i]);
        for (char *found = bytes;
             (found = memmem(found, size - (size_t)(found - bytes), mask->secrets[i], length));
             found += length)
            memset(found, '*', length);
    }
}

/* How many bytes at the end of `text` have room to begin a secret. It must not matter whether they
 * do: the client sees where the output is cut, and could have its guesses confirmed byte by byte.
 */
static size_t undecided_length(const struct mask *mask, struct slice text)
{
    const char *newline = text.len > 0 ? memrchr(text.ptr, '\n', text.len) : NULL;
    size_t last_line = newline ? (size_t)(text.ptr + text.len - newline - 1) : text.len;
    size_t longest = 0;

    for (size_t i = 0; i < mask->count; i++) {
        size_t reach = strchr(mask->secrets[i], '\n') ? text.len : last_line;
        longest = MAX(longest, MIN(strlen(mask->secrets[i]) - 1, reach));
    }
    return longest;
}

void mask_stream(struct mask *mask, struct slice piece, struct buffer *out)
{
    buffer_append(&mask->held, piece);
    mask_in_place(mask, mask->held.data, mask->held.len);

    struct slice decided = buffer_slice(&mask->held);
    if (piece.len > 0)
        decided.len -= undecided_length(mask, decided);
    buffer_append(out, decided);
    buffer_consume(&mask->held, decided.len);
}
