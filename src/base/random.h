/* Randomness from the kernel, fit for keys and names. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define RANDOM_HEX "0123456789abcdef"
#define RANDOM_ALPHANUMERIC "0123456789abcdefghijklmnopqrstuvwxyz"
#define UUID_SIZE 37

void random_bytes(void *bytes, size_t count);
/* Fills `text` with size - 1 characters of `alphabet`, and a NUL. */
void random_text(char *text, size_t size, const char *alphabet);
/* Whether that could have made `text`. It reads no more than `size` bytes. */
bool random_text_is_valid(const char *text, size_t size, const char *alphabet);
void random_uuid(char text[static UUID_SIZE]);
