/* The configuration file and the AREIA_* variables, which stand for options of `areia serve`. */
#pragma once

#include "base/json.h"
#include "base/options.h"

#define CONFIG_DEFAULT_PATH "/etc/areia/areia.conf"
#define CONFIG_VARIABLE "AREIA_CONFIG"

/* Gives `typed` with the configured options before it, for a command that shares any with
 * `server`. What was typed wins over a variable, and a variable over the file. The file's values
 * move into the environment, so that a service which is restarted later gets the same ones.
 * The result lasts as long as the process. */
int config_expand(const struct option_spec *server, const struct option_spec *options,
                  char *const *typed, char ***ret_arguments, struct error *err);

/* Checks a file's contents, and gives an object of variables and their values. */
int config_parse(const struct option_spec *server, struct slice text, json_t **ret_variables,
                 struct error *err);

/* Whether the option --NAME is among the arguments. */
bool config_was_typed(const char *name, char *const *typed);
