#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

char *buffer_reserve(struct buffer *buffer, size_t count)
{
    if (count > buffer->max - buffer->len) {
        buffer->overflowed = true;
        return NULL;
    }

    size_t needed = buffer->len + count;
    if (!buffer->data || needed > buffer->capacity) {
        buffer->capacity = MIN(buffer->max, MAX(needed, MAX(buffer->capacity * 2, 128)));
        buffer->data = xreallocarray(buffer->data, buffer->capacity + 1, 1);
        buffer->data[buffer->len] = '\0';
    }
    return buffer->data + buffer->len;
}

void buffer_commit(struct buffer *buffer, size_t count)
{
    buffer->len += count;
    buffer->data[buffer->len] = '\0';
}

bool buffer_append(struct buffer *buffer, struct slice bytes)
{
    char *room = buffer_reserve(buffer, bytes.len);
    if (!room)
        return false;

    if (bytes.len > 0)
        memcpy(room, bytes.ptr, bytes.len);
    buffer_commit(buffer, bytes.len);
    return true;
}

bool buffer_append_byte(struct buffer *buffer, char byte)
{
    return buffer_append(buffer, (struct slice){&byte, 1});
}

bool buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);

    char *room = length < 0 ? NULL : buffer_reserve(buffer, (size_t)length);
    if (!room)
        return false;

    va_start(args, format);
    (void)vsnprintf(room, (size_t)length + 1, format, args);
    va_end(args);
    buffer_commit(buffer, (size_t)length);
    return true;
}

struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer_text(buffer), buffer->len};
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

void buffer_consume(struct buffer *buffer, size_t count)
{
    count = MIN(count, buffer->len);
    if (count == 0)
        return;

    buffer->len -= count;
    memmove(buffer->data, buffer->data + count, buffer->len + 1);
}

void buffer_clear(struct buffer *buffer)
{
    buffer_consume(buffer, buffer->len);
    buffer->overflowed = false;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = BUFFER(buffer->max);
}

void buffer_wipe(struct buffer *buffer)
{
    if (buffer->data)
        explicit_bzero(buffer->data, buffer->capacity);
    buffer_free(buffer);
}
