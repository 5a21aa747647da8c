/* The input is a configuration file. What is accepted names only known options. */
#include <assert.h>

#include "cli/config.h"

static const struct option_spec options[] = {
    {OPTION_NUMBER, 0, "pool", .max = 100},
    {OPTION_FLAG, 0, "log-json"},
    {OPTION_LIST, 0, "allow-private"},
    {OPTION_PATH, 0, "data"},
    {OPTION_TEXT, 0, "listen"},
    {0},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    _auto_json_ json_t *variables = NULL;
    struct slice text = {(const char *)data, size};
    struct error err;
    const char *name;
    json_t *value;

    if (size == 0 || config_parse(options, text, &variables, &err) < 0)
        return 0;
    json_object_foreach (variables, name, value)
        assert(slice_starts_with(slice_of(name), "AREIA_") && json_is_string(value));
    return 0;
}
