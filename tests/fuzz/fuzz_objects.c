/* What an object store or an operator sends: a manifest survives being written again, and the texts
 * of S3 are read within their bounds. */
#include <stdlib.h>

#include "objects/dialect.h"
#include "objects/manifest.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice input = {(const char *)data, size};
    _auto_buffer_ struct buffer again = BUFFER(size);
    _auto_chunk_list_ struct chunk_list list = {0};
    struct s3_location location;
    struct error err;

    if (manifest_decode(input, &list, &err) == 0 &&
        (!manifest_encode(&list, &again) || !slice_equal(buffer_slice(&again), input)))
        abort();
    if (s3_parse_location(input, &location, &err) == 0 && !s3_is_plain(location.prefix))
        abort();
    (void)s3_parse_credentials(input, &(struct s3_credentials){0}, &err);
    for (struct slice xml = input, key; s3_take_element(&xml, "Key", &key);)
        (void)s3_is_plain(key);
    return 0;
}
