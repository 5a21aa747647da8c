/* Reads .env files, in the syntax that the common libraries agree on. Where they differ in a way
 * that would change a value, it refuses. No message quotes the file's values. */
#pragma once

#include "base/json.h"

#define DOTENV_SIZE_MAX (16 * MIB)

/* Gives an object of the names and their values, in the order of the file. The bytes are UTF-8, or
 * UTF-16 with a byte order mark. */
int dotenv_parse(struct slice bytes, json_t **ret_values, struct error *err);
