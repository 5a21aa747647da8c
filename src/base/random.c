#include "base/random.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void random_bytes(void *bytes, size_t count)
{
    arc4random_buf(bytes, count);
}

void random_text(char *text, size_t size, const char *alphabet)
{
    size_t choices = strlen(alphabet), fair_limit = 256 - 256 % choices;

    for (size_t filled = 0; filled < size - 1;) {
        uint8_t draws[64];
        random_bytes(draws, sizeof draws);
        for (size_t i = 0; i < sizeof draws && filled < size - 1; i++)
            if (draws[i] < fair_limit)
                text[filled++] = alphabet[draws[i] % choices];
    }
    text[size - 1] = '\0';
}

bool random_text_is_valid(const char *text, size_t size, const char *alphabet)
{
    return strnlen(text, size) == size - 1 && strspn(text, alphabet) == size - 1;
}

void random_uuid(char text[static UUID_SIZE])
{
    random_text(text, UUID_SIZE, RANDOM_HEX);
    text[8] = text[13] = text[18] = text[23] = '-';
    text[14] = '4';
    text[19] = "89ab"[arc4random_uniform(4)];
}
