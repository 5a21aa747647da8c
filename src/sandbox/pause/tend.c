/* The thread that writes frozen sandboxes out, and deletes what has been kept long enough. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/clock_jump.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "sandbox/end.h"
#include "sandbox/pause/saved.h"
#include "sandbox/pause/state.h"

#define ROUND_MS 1000
#define SWEEP_EVERY_MS 5000
#define RETRY_EVERY_MS ((int64_t)10 * 60 * 1000)

/* In a cluster, a state that another node deletes leaves its image here. */
#define IMAGES_EVERY_MS 60000

#define SETTING(field) offsetof(struct pause_settings, field)

const struct option_spec pause_options[] = {
    {OPTION_NUMBER, SETTING(write_out_s), "write-out-after", .placeholder = "SECONDS",
     .fallback = "60", .max = INT32_MAX, .help = "Write a paused sandbox to disk after this long"},
    {OPTION_NUMBER, SETTING(write_out_percent), "write-out-below", .placeholder = "PERCENT",
     .fallback = "15", .max = 100,
     .help = "And at once while less of the host's memory is available"},
    {OPTION_NUMBER, SETTING(count), "saved-count", .placeholder = "N", .fallback = "1000",
     .max = 1000000, .help = "The most paused sandboxes and snapshots of a team"},
    {OPTION_NUMBER, SETTING(size_mb), "saved-mb", .placeholder = "MB", .fallback = "102400",
     .max = INT32_MAX, .help = "The disk space that they may take"},
    {OPTION_NUMBER, SETTING(days), "saved-days", .placeholder = "N", .fallback = "30", .max = 36500,
     .help = "Delete them after this long unused; 0 for never"},
    {0},
};

static bool memory_is_short(const struct pause_settings *settings)
{
    char text[256];
    struct error ignored;

    file_read_text(AT_FDCWD, "/proc/meminfo", text, sizeof text, &ignored);
    const char *total = strstr(text, "MemTotal:"), *available = strstr(text, "MemAvailable:");
    return total && available &&
           100 * strtoll(strchr(available, ':') + 1, NULL, 10) <
               settings->write_out_percent * strtoll(strchr(total, ':') + 1, NULL, 10);
}

int pause_write_out(struct sandboxes *all, struct live *live, struct error *err)
{
    const char *id = live->sandbox.id;
    struct error ignored;

    if (pause_settle_alive(all, live, err) < 0)
        return err->code == -ESRCH ? 0 : err->code;
    if (!depth_is_frozen(live->depth) ||
        disk_write_out(all, live, depth_keeps_memory(live->depth), err) == 0)
        return 0;

    /* It holds memory as a running one does, and must not be a way around the team's limit. */
    registry_set_counted(all, live, true);
    log_warning("sandbox %s stays frozen: %s", id, err->message);
    sandbox_log(all, id, "warn", "sandbox stays frozen: %s", err->message);
    _auto_json_ json_t *note = json_from_bytes(slice_of(err->message));
    store_run(all->store, "UPDATE sandboxes SET pause_note = $2 WHERE id = $1",
              STORE_ARGS(STORE_TEXT(id), STORE_TEXT(json_string_value(note))), &ignored);
    return err->code;
}

static void write_out_if_due(struct sandboxes *all, struct live *live)
{
    struct error err;
    WITH_LOCK(&live->turn);

    if (live->depth == DEPTH_FROZEN_FILES ||
        llabs(clock_unix_ms() - live->paused_unix_ms) >= 1000 * all->pausing.write_out_s ||
        memory_is_short(&all->pausing))
        pause_write_out(all, live, &err);
}

static void end_if_expired(struct sandboxes *all, struct live *live)
{
    _auto_record_ struct record record = {0};
    struct error err;
    WITH_LOCK(&live->turn);

    if (live->depth != DEPTH_RUNNING &&
        record_load(all->store, live->sandbox.id, &record, &err) > 0 && record.expires_unix_ms &&
        record.expires_unix_ms <= clock_cautious_unix_ms() &&
        sandbox_end_as(all, live, END_EXPIRED, &err) < 0)
        log_warning("delete the paused sandbox %s: %s", live->sandbox.id, err.message);
}

static int visit_selected(struct sandboxes *all, const char *sql, const struct store_value *args,
                          void (*visit)(struct sandboxes *, struct live *), struct error *err)
{
    _auto_rows_ struct store_rows ids = {0};

    int r = store_query(all->store, sql, args, &ids, err);
    for (size_t i = 0; i < ids.count; i++) {
        _auto_live_ struct live *live = registry_find(all, store_row(&ids, i)->bytes);

        if (live)
            visit(all, live);
    }
    return r;
}

/* The longest paused first, so that a shortage takes no more than it must. */
static int write_out_frozen(struct sandboxes *all, bool retries, struct error *err)
{
    return visit_selected(all,
                          "SELECT id FROM sandboxes WHERE cause = 0 AND depth <> 0"
                          " AND saved_id = '' AND (pause_note = '' OR $1 = 1) ORDER BY end_ms",
                          STORE_ARGS(STORE_INT(retries)), write_out_if_due, err);
}

static int expire(struct sandboxes *all, struct error *err)
{
    int64_t now = clock_cautious_unix_ms();

    if (visit_selected(all,
                       "SELECT id FROM sandboxes WHERE cause = 0 AND depth <> 0"
                       " AND expires_ms BETWEEN 1 AND $1",
                       STORE_ARGS(STORE_INT(now)), end_if_expired, err) < 0 ||
        (all->pausing.days && snapshots_expire(all, now - all->pausing.days * DAY_MS, err) < 0))
        return err->code;
    return saved_sweep(all, err);
}

static void await_round(struct sandboxes *all)
{
    eventfd_t ignored;

    if (fd_wait(all->tend_fd, POLLIN, deadline_in(ROUND_MS)) >= 0)
        eventfd_read(all->tend_fd, &ignored);
}

void pausing_nudge(struct sandboxes *all)
{
    eventfd_write(all->tend_fd, 1);
}

static void *tend(void *context)
{
    struct sandboxes *all = context;
    char swept_to[SAVED_ID_SIZE] = "";
    struct error err;

    for (int64_t sweep_at = 0, retry_at = 0, images_at = 0;; await_round(all)) {
        bool retries = clock_now_ms() >= retry_at;
        bool sweeps_images = retries || (all->cluster && clock_now_ms() >= images_at);

        /* The purge is for the sealed variables of sandboxes that have ended. */
        if (write_out_frozen(all, retries, &err) < 0 ||
            (sweeps_images && saved_sweep_images(all, swept_to, &err) < 0) ||
            (retries && store_purge(all->store, &err) < 0))
            log_warning("paused sandboxes: %s", err.message);
        if (retries)
            retry_at = deadline_in(RETRY_EVERY_MS);
        if (sweeps_images)
            images_at = deadline_in(IMAGES_EVERY_MS);
        if (!atomic_exchange(&all->has_litter, false) && clock_now_ms() < sweep_at)
            continue;
        if (expire(all, &err) < 0)
            log_warning("expired sandboxes and snapshots: %s", err.message);
        sweep_at = deadline_in(SWEEP_EVERY_MS);
    }
    return NULL;
}

int pausing_start(struct sandboxes *all, struct error *err)
{
    if ((all->tend_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0)
        return fail_errno(err, "make an eventfd");
    if (saved_sweep_unfinished(all, err) < 0)
        log_warning("unfinished saved states: %s", err->message);

    int r = thread_start(tend, all, NULL);
    return r < 0 ? fail_code(err, r, "start a thread") : stopping_listen(all, err);
}
