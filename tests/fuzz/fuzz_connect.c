/* However a stream is cut into reads, the frames that are accepted must encode back to its start.
 * Each message then goes to the parsers that a call would give it to. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/json.h"
#include "daemon/environment.h"
#include "daemon/frame.h"
#include "daemon/path.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct error err;

static void interpret(struct slice message)
{
    _auto_environment_ struct environment environment = {0};
    _auto_json_ json_t *request = NULL;
    const char *asked = "";
    char path[PATH_MAX];

    if (json_parse_object(message, &request, &err) < 0)
        return;
    environment_merge_json(&environment, json_field(request, "envs"), &err);
    json_decref(environment_to_json(&environment));
    if (json_read_text(request, "path", &asked, &err) >= 0 &&
        path_expand(asked, "/home/user", NULL, path, &err) == 0 && path[0] != '/')
        abort();
}

static void decode(struct slice input, size_t read_size, struct buffer *encoded)
{
    struct frame_decoder decoder = {.message = BUFFER(KIB)};
    char header[FRAME_HEADER_SIZE];
    struct slice piece = {0};

    for (int r = 0; r >= 0 && piece.len + input.len > 0;) {
        if (piece.len == 0)
            slice_take(&input, MIN(read_size, input.len), &piece);
        r = frame_decode(&decoder, &piece, &err);
        if (r == 1) {
            interpret(buffer_slice(&decoder.message));
            buffer_append(encoded, frame_header(FRAME_MESSAGE, decoder.message.len, header));
            buffer_append(encoded, buffer_slice(&decoder.message));
            frame_reset(&decoder);
        }
    }
    frame_reset(&decoder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    _auto_buffer_ struct buffer whole = BUFFER(size), cut = BUFFER(size);
    struct slice input = {(const char *)data, size}, start;

    decode(input, size, &whole);
    decode(input, 1 + size % 7, &cut);
    if (!slice_take(&input, whole.len, &start) || !slice_equal(start, buffer_slice(&whole)) ||
        !slice_equal(start, buffer_slice(&cut)))
        abort();
    return 0;
}
