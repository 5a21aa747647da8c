#include "base/utf8.h"

#include <string.h>

/* The first character of some bytes. It is whole if `length` equals `needed`. */
struct character {
    size_t length; /* of the part that is well formed, and at least 1 */
    size_t needed; /* 0 if no character starts like this */
};

/* Table 3-7 of the Unicode standard. */
static struct character first_character(struct slice bytes)
{
    uint8_t lead = (uint8_t)bytes.ptr[0];
    uint8_t low = 0x80;
    uint8_t high = 0xbf;

    if (lead < 0x80)
        return (struct character){1, 1};
    if (lead < 0xc2 || lead > 0xf4)
        return (struct character){1, 0};

    if (lead == 0xe0)
        low = 0xa0;
    else if (lead == 0xed)
        high = 0x9f;
    else if (lead == 0xf0)
        low = 0x90;
    else if (lead == 0xf4)
        high = 0x8f;

    struct character found = {1, 2 + (lead >= 0xe0) + (lead >= 0xf0)};
    for (; found.length < found.needed && found.length < bytes.len; found.length++) {
        uint8_t next = (uint8_t)bytes.ptr[found.length];
        if (next < low || next > high)
            break;
        low = 0x80;
        high = 0xbf;
    }
    return found;
}

static bool starts_with_ascii_word(struct slice bytes)
{
    uint64_t word;

    if (bytes.len < sizeof word)
        return false;
    memcpy(&word, bytes.ptr, sizeof word);
    return (word & 0x8080808080808080) == 0;
}

static size_t valid_length(struct slice bytes)
{
    size_t done = 0;

    while (done < bytes.len) {
        struct slice rest = {bytes.ptr + done, bytes.len - done};
        if (starts_with_ascii_word(rest)) {
            done += sizeof(uint64_t);
            continue;
        }
        struct character next = first_character(rest);
        if (next.length != next.needed)
            break;
        done += next.length;
    }
    return done;
}

bool utf8_is_valid(struct slice bytes)
{
    return valid_length(bytes) == bytes.len;
}

bool utf8_repair(struct buffer *out, struct slice bytes)
{
    struct slice part;

    while (slice_take(&bytes, valid_length(bytes), &part) && buffer_append(out, part)) {
        if (bytes.len == 0)
            return true;
        slice_take(&bytes, first_character(bytes).length, &part);
        if (!buffer_append(out, SLICE("\xef\xbf\xbd")))
            break;
    }
    return false;
}

size_t utf8_boundary(struct slice bytes)
{
    for (size_t tail = 1; tail <= 3 && tail <= bytes.len; tail++) {
        struct character last = first_character((struct slice){bytes.ptr + bytes.len - tail, tail});
        if (last.length == tail && last.needed > tail)
            return bytes.len - tail;
    }
    return bytes.len;
}
