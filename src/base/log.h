/* A line per event on standard error: time, level, process, message. */
#pragma once

#include "base/error.h"

/* Names this process in its lines. Call it before starting threads. */
void log_set_name(const char *name);

void log_line(const char *level, const char *format, ...) _printf_(2, 3);

#define log_info(...) log_line("info", __VA_ARGS__)
#define log_warning(...) log_line("warning", __VA_ARGS__)
#define log_error(...) log_line("error", __VA_ARGS__)
