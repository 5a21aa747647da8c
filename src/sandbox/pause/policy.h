/* What a client asks of a sandbox's pauses, and how far the present one has gone. No I/O. */
#pragma once

#include "base/json.h"
#include "base/options.h"

/* The values of both are stored. */
enum on_timeout {
    ON_TIMEOUT_KILL,
    ON_TIMEOUT_PAUSE,
    ON_TIMEOUT_PAUSE_FILES, /* and drop the memory */
};

enum depth {
    DEPTH_RUNNING,
    DEPTH_FROZEN,
    DEPTH_FROZEN_FILES, /* about to be written out without its memory */
    DEPTH_DISK,
    DEPTH_DISK_FILES,
};

static inline bool depth_is_frozen(enum depth depth)
{
    return depth == DEPTH_FROZEN || depth == DEPTH_FROZEN_FILES;
}

static inline bool depth_is_on_disk(enum depth depth)
{
    return depth == DEPTH_DISK || depth == DEPTH_DISK_FILES;
}

static inline bool depth_keeps_memory(enum depth depth)
{
    return depth != DEPTH_FROZEN_FILES && depth != DEPTH_DISK_FILES;
}

struct pause_policy {
    enum on_timeout on_timeout;
    bool auto_resume;
    int64_t timeout_s;   /* of its first run; traffic wakes it for no less */
    int64_t retention_s; /* 0 for as long as the server allows */
};

/* The server's. `count`, `size_mb` and `days` bound a team's paused sandboxes and snapshots. */
struct pause_settings {
    int64_t write_out_s, write_out_percent;
    int64_t count, size_mb, days;
};

extern const struct option_spec pause_options[];

/* From a create request. It leaves `timeout_s` alone. */
int pause_policy_parse(const json_t *body, struct pause_policy *policy, struct error *err);
int pause_retention_parse(const json_t *body, int64_t *ret_seconds, struct error *err);
