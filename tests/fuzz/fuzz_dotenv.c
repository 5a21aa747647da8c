/* Whatever the reader accepts is text that the API can carry. */
#include <stdlib.h>

#include "cli/dotenv.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    _auto_json_ json_t *file = json_object();
    json_t *values = NULL;
    struct error err;

    if (dotenv_parse((struct slice){(const char *)data, size}, &values, &err) < 0)
        return 0;
    json_object_set_new(file, "values", values);
    if (json_read_text_map(file, "values", &values, &err) != 1)
        abort();
    return 0;
}
