/* What a sandbox uses, as the host measures it. */
#pragma once

#include "sandbox/record.h"

#define METRICS_INTERVAL_MS 5000

struct metric {
    int64_t unix_ms;
    int64_t cpu_basis_points; /* of all the sandbox's CPUs, since the sample before */
    int64_t memory_bytes, memory_cache_bytes;
    int64_t disk_used_bytes, disk_total_bytes;
};

/* All samples, oldest first. A running sandbox has at least one. */
int metrics_read(struct sandboxes *all, const char *id, struct buffer *ret_samples,
                 struct error *err);
/* Takes the next sample off what metrics_read() gave. */
bool metrics_next(struct slice *samples, struct metric *ret_metric);

/* For the lifecycle. */
struct live;

/* For each round. It passes over most of them for an idle sandbox. */
void metrics_sample(struct sandboxes *all, struct live *live);
