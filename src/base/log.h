/* A line per event on standard error, as text or as JSON: time, level, process, request, message.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define LOG_REQUEST_SIZE 65

/* Call these two before starting threads. */
void log_set_name(const char *name);
void log_use_json(bool json);

/* The id of the request that this thread serves; "" for none. */
void log_set_request(const char *id);
const char *log_request(void);

void log_line(const char *level, const char *format, ...) _printf_(2, 3);
/* `fields` are names and values in turn, and then NULL. */
void log_fields(const char *level, const char *message, const char *const *fields);

#define log_info(...) log_line("info", __VA_ARGS__)
#define log_warning(...) log_line("warning", __VA_ARGS__)
#define log_error(...) log_line("error", __VA_ARGS__)
