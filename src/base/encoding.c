#include "base/encoding.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

#ifdef __x86_64__
/* All command output passes through here. This is Muła and Lemire's method ("Faster Base64
 * Encoding and Decoding using AVX2 Instructions"). Returns how many bytes it took. */
__attribute__((target("avx2"))) static size_t base64_encode_avx2(char *text, const uint8_t *bytes,
                                                                 size_t count)
{
    const __m256i spread = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(1, 0, 2, 1, 4, 3, 5, 4, 7, 6, 8, 7, 10, 9, 11, 10));
    const __m256i offsets = _mm256_broadcastsi128_si256(
        _mm_setr_epi8('a' - 26, '0' - 52, '0' - 52, '0' - 52, '0' - 52, '0' - 52, '0' - 52,
                      '0' - 52, '0' - 52, '0' - 52, '0' - 52, '+' - 62, '/' - 63, 'A', 0, 0));
    size_t done = 0;

    /* A round encodes 24 bytes and loads 28. */
    for (; count - done >= 28; done += 24, text += 32) {
        __m256i groups = _mm256_shuffle_epi8(
            _mm256_loadu2_m128i((const void *)(bytes + done + 12), (const void *)(bytes + done)),
            spread);
        __m256i even = _mm256_mulhi_epu16(_mm256_and_si256(groups, _mm256_set1_epi32(0x0fc0fc00)),
                                          _mm256_set1_epi32(0x04000040));
        __m256i odd = _mm256_mullo_epi16(_mm256_and_si256(groups, _mm256_set1_epi32(0x003f03f0)),
                                         _mm256_set1_epi32(0x01000010));
        __m256i values = _mm256_or_si256(even, odd);
        __m256i is_capital = _mm256_cmpgt_epi8(_mm256_set1_epi8(26), values);
        __m256i range = _mm256_or_si256(_mm256_subs_epu8(values, _mm256_set1_epi8(51)),
                                        _mm256_and_si256(is_capital, _mm256_set1_epi8(13)));
        _mm256_storeu_si256((void *)text,
                            _mm256_add_epi8(values, _mm256_shuffle_epi8(offsets, range)));
    }
    return done;
}
#endif

static void base64_encode_group(char text[static 4], const uint8_t bytes[static 3])
{
    text[0] = base64_digits[bytes[0] >> 2];
    text[1] = base64_digits[(bytes[0] << 4 | bytes[1] >> 4) & 63];
    text[2] = base64_digits[(bytes[1] << 2 | bytes[2] >> 6) & 63];
    text[3] = base64_digits[bytes[2] & 63];
}

bool base64_encode(struct buffer *out, struct slice bytes)
{
    const uint8_t *input = (const uint8_t *)bytes.ptr;
    size_t done = 0;
    char *text = buffer_reserve(out, BASE64_LENGTH(bytes.len));
    if (!text)
        return false;

#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        done = base64_encode_avx2(text, input, bytes.len);
#endif
    for (text += BASE64_LENGTH(done); bytes.len - done >= 3; done += 3, text += 4)
        base64_encode_group(text, input + done);

    size_t left = bytes.len - done;
    if (left > 0) {
        uint8_t last[3] = {0};
        memcpy(last, input + done, left);
        base64_encode_group(text, last);
        memset(text + left + 1, '=', 3 - left);
    }
    buffer_commit(out, BASE64_LENGTH(bytes.len));
    return true;
}

/* Each digit's value plus one, so that 0 is no digit. */
static const uint8_t base64_values[256] = {
    // clang-format off
    ['A'] =  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13,
            14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26,
    ['a'] = 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39,
            40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52,
    ['0'] = 53, 54, 55, 56, 57, 58, 59, 60, 61, 62,
    ['+'] = 63, ['-'] = 63, ['/'] = 64, ['_'] = 64,
    // clang-format on
};

/* Takes back what was put in the reserved room, where the buffer's NUL stood. */
static bool reject(struct buffer *out)
{
    buffer_commit(out, 0);
    return false;
}

static struct slice without_padding(struct slice text)
{
    if (text.len % 4 == 0 && slice_ends_with(text, "="))
        text.len -= slice_ends_with(text, "==") ? 2 : 1;
    return text;
}

bool base64_decode(struct buffer *out, struct slice text)
{
    text = without_padding(text);
    size_t length = text.len * 3 / 4;
    char *bytes = text.len % 4 == 1 ? NULL : buffer_reserve(out, length);
    if (!bytes)
        return false;

    uint32_t bits = 0;
    for (size_t i = 0; i < text.len; i++) {
        uint32_t value = base64_values[(uint8_t)text.ptr[i]];
        if (value == 0)
            return reject(out);
        bits = bits << 6 | (value - 1);
        if (i % 4 != 0)
            *bytes++ = (char)(bits >> (6 - 2 * (i % 4)));
    }
    buffer_commit(out, length);
    return true;
}

int hex_digit_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    if (digit >= 'a' && digit <= 'f')
        return digit - 'a' + 10;
    return digit >= 'A' && digit <= 'F' ? digit - 'A' + 10 : -1;
}

static bool take_hex_byte(struct slice *text, char *ret_byte)
{
    struct slice digits;
    if (!slice_take(text, 2, &digits))
        return false;

    int high = hex_digit_value(digits.ptr[0]);
    int low = hex_digit_value(digits.ptr[1]);
    if (high < 0 || low < 0)
        return false;

    *ret_byte = (char)(high << 4 | low);
    return true;
}

static char *put_hex_byte(char *text, char byte)
{
    static const char digits[] = "0123456789ABCDEF";

    *text++ = digits[(uint8_t)byte >> 4];
    *text++ = digits[byte & 15];
    return text;
}

static bool is_unreserved(char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= '0' && byte <= '9') || (byte && strchr("-._~", byte));
}

bool percent_encode(struct buffer *out, struct slice bytes)
{
    size_t length = 0;
    for (size_t i = 0; i < bytes.len; i++)
        length += is_unreserved(bytes.ptr[i]) ? 1 : 3;

    char *text = buffer_reserve(out, length);
    if (!text)
        return false;

    for (size_t i = 0; i < bytes.len; i++) {
        if (is_unreserved(bytes.ptr[i])) {
            *text++ = bytes.ptr[i];
        } else {
            *text++ = '%';
            text = put_hex_byte(text, bytes.ptr[i]);
        }
    }
    buffer_commit(out, length);
    return true;
}

bool percent_decode(struct buffer *out, struct slice text, bool plus_is_space)
{
    size_t length = 0;
    for (size_t i = 0; i < text.len; i += text.ptr[i] == '%' ? 3 : 1)
        length++;

    char *bytes = buffer_reserve(out, length);
    if (!bytes)
        return false;

    for (struct slice next; slice_take(&text, 1, &next); bytes++) {
        *bytes = *next.ptr;
        if (*bytes == '+' && plus_is_space)
            *bytes = ' ';
        else if (*bytes == '%' && !take_hex_byte(&text, bytes))
            return reject(out);
    }
    buffer_commit(out, length);
    return true;
}
