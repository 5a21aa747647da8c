/* The input is a Content-Type, a line feed and a body. How the body is cut into reads must change
 * neither the parts nor the verdict. */
#include <stdlib.h>

#include "../unit/multipart_transcript.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    _auto_buffer_ struct buffer whole = BUFFER(MIB), cut = BUFFER(MIB);
    struct slice body = {(const char *)data, size}, type;

    if (slice_take_until(&body, '\n', &type) &&
        (transcribe(type, body, size, &whole) != transcribe(type, body, 1 + size % 7, &cut) ||
         !slice_equal(buffer_slice(&whole), buffer_slice(&cut))))
        abort();
    return 0;
}
