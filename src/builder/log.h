/* A build's log: numbered lines in the store, which clients read while it runs. */
#pragma once

#include "template/catalogue.h"

#define BUILD_LOG_LINE_MAX (4 * KIB)
/* Of its commands' output. Areia's own lines are always kept. */
#define BUILD_LOG_LINES_MAX 100000
#define BUILD_LOG_BYTES_MAX (16 * MIB)

/* The values are stored. */
enum build_level {
    BUILD_LEVEL_DEBUG, /* only for filters */
    BUILD_LEVEL_INFO,
    BUILD_LEVEL_WARN,
    BUILD_LEVEL_ERROR,
};

/* The caller sets the first two. Only build_log_line() is safe from several threads. */
struct build_log {
    struct store *store;
    const struct template_build *build;

    _Atomic int64_t count;
    size_t output_bytes;
    bool is_full;
    struct buffer unfinished[2]; /* standard output and error */
    char last_output[200];       /* of this step */
};

void build_log_free(struct build_log *log);

void build_log_line(struct build_log *log, enum build_level level, const char *format, ...)
    _printf_(3, 4);
void build_log_output(struct build_log *log, bool is_stderr, struct slice bytes);
/* After a command: its last line may have had no end. */
void build_log_flush(struct build_log *log);

struct log_filter {
    int64_t offset, limit;
    enum build_level least;
    int64_t from_unix_ms, to_unix_ms;
    bool backward;
};

/* An array of E2B's log entries. */
int build_log_read(struct store *store, const char *build_id, const struct log_filter *filter,
                   json_t **ret_entries, struct error *err);
int build_level_parse(const char *name, enum build_level *ret_level, struct error *err);
