/* The sandbox's log, which the host stores. It must never hold a command, code or a value. */
#pragma once

#include "base/error.h"

/* Never blocks: a line that the host has no room for is lost. */
void journal_line(const char *level, const char *format, ...) _printf_(2, 3);

#define journal_info(...) journal_line("info", __VA_ARGS__)
#define journal_warning(...) journal_line("warning", __VA_ARGS__)
#define journal_error(...) journal_line("error", __VA_ARGS__)
