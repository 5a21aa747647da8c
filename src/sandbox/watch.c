/* Start-up, and the threads that follow the sandboxes from then on. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/clock_jump.h"
#include "base/file.h"
#include "base/log.h"
#include "sandbox/end.h"
#include "sandbox/journal.h"
#include "sandbox/lifecycle.h"
#include "sandbox/logs.h"
#include "sandbox/metrics.h"
#include "sandbox/move.h"
#include "sandbox/network.h"
#include "sandbox/pause/state.h"
#include "sandbox/receipt.h"
#include "sandbox/retry.h"
#include "supervisor_client/client.h"

#define AWAIT_END_MS 30000
#define RETRY_MS 1000

int sandbox_adopt(struct sandboxes *all, const struct record *record, struct error *err)
{
    _auto_live_ struct live *live = live_new(record);
    struct sandbox_status status = {0};

    live->logged_unix_ms = clock_unix_ms();
    if (meter_adopt(all, live, record->id, err) < 0)
        return err->code;
    registry_add(all, live);
    registry_name(all, live, record->id);
    int r = sandbox_refresh(all, record->id, &status, err);
    if (r < 0 || status.cause != END_NONE)
        return r;
    if (!record->ready) {
        sandbox_discard(all, record->id);
        return 0;
    }

    live->cpu_ns = status.usage.cpu_ns;
    if (!depth_is_on_disk(live->depth) && logs_open(all, live, err) < 0)
        log_warning("%s", err->message);
    registry_publish(all, live);
    return 0;
}

static int adopt_all(struct sandboxes *all, struct error *err)
{
    for (char after[SANDBOX_ID_SIZE] = "";;) {
        _auto_record_ struct record record = {0};

        int r = record_next_running(all->store, after, &record, err);
        if (r <= 0)
            return r;
        if (sandbox_adopt(all, &record, err) < 0)
            return fail_context(err, "adopt sandbox %s", record.id);
        memcpy(after, record.id, sizeof after);
    }
}

/* A gateway died between making these and storing them, or their team is gone. */
static int discard_strays(struct sandboxes *all, struct error *err)
{
    for (char after[SANDBOX_ID_SIZE] = "";;) {
        struct sandbox_status status = {0};

        int r = supervisor_next(all->instance, after, &status, err);
        if (r < 0)
            return r == -ESRCH ? 0 : r;

        _auto_live_ struct live *live = registry_find(all, slice_of(status.id));
        if (!live && status.cause == END_NONE)
            sandbox_discard(all, status.id);
        memcpy(after, status.id, sizeof after);
    }
}

/* Journals outlive their records when a team is deleted, or when a gateway dies between the two. */
static void remove_stray_journals(struct sandboxes *all)
{
    _auto_closedir_ DIR *folder = fdopendir(fcntl(all->journal_fd, F_DUPFD_CLOEXEC, 0));

    for (const char *name; (name = directory_next(folder));) {
        _auto_record_ struct record record = {0};
        char id[SANDBOX_ID_SIZE];
        struct error err;

        if (slice_copy((struct slice){name, strcspn(name, ".")}, id, sizeof id) &&
            record_load(all->store, id, &record, &err) == 0)
            journal_remove(all->journal_fd, id);
    }
}

static int remove_expired(struct sandboxes *all, struct error *err)
{
    _auto_rows_ struct store_rows ids = {0};

    int r = record_find_expired(all->store, clock_cautious_unix_ms() - all->retention_ms,
                                all->retention_count, &ids, err);
    for (size_t i = 0; r >= 0 && i < ids.count; i++) {
        const char *id = store_row(&ids, i)->bytes.ptr;

        journal_remove(all->journal_fd, id);
        r = record_delete(all->store, id, err);
    }
    return r < 0 ? r : (int)ids.count;
}

static void *keep_house(void *context)
{
    struct sandboxes *all = context;
    struct error err;

    remove_stray_journals(all);
    for (;;) {
        int64_t next = deadline_in(METRICS_INTERVAL_MS);
        int r;

        registry_each(all, metrics_sample);
        while ((r = remove_expired(all, &err)) > 0 && clock_now_ms() < next)
            continue;
        if (r < 0 || store_maintain(all->store, &err) < 0)
            log_warning("housekeeping: %s", err.message);
        clock_sleep_ms(deadline_poll_timeout(next));
    }
    return NULL;
}

/* The end of what a write-out or a failed restore left is not the sandbox's. */
static bool is_on_disk(struct sandboxes *all, const char *id)
{
    _auto_live_ struct live *live = registry_find(all, slice_of(id));

    if (!live)
        return false;
    WITH_LOCK(&live->turn);
    return depth_is_on_disk(live->depth);
}

static int store_next_end(struct sandboxes *all, struct error *err)
{
    struct sandbox_status status = {0};

    int r = supervisor_await_end(all->instance, AWAIT_END_MS, &status, err);
    if (r < 0)
        return r == -ETIMEDOUT ? 0 : r;
    if (status.cause == END_NONE)
        return sandbox_refresh(all, status.id, &(struct sandbox_status){0}, err);
    if (is_on_disk(all, status.id))
        return supervisor_forget(all->instance, status.id, err);

    r = sandbox_finish(all, status.id, status.cause, status.ended_unix_ms, err);
    if (r >= 0 && status.cause != END_KILLED && status.cause != END_TIMEOUT)
        log_info("sandbox %s ended: %s", status.id, end_cause_text(status.cause));
    /* Holding on to this end would hold up all later ones. */
    if (r >= 0 && receipt_store(all, &status, err) < 0)
        log_warning("the receipt of %s is incomplete: %s", status.id, err->message);
    return r < 0 ? r : supervisor_forget(all->instance, status.id, err);
}

static void *store_ends(void *all)
{
    for (struct error err;;) {
        if (store_next_end(all, &err) < 0) {
            log_warning("%s", err.message);
            clock_sleep_ms(RETRY_MS);
        }
    }
    return NULL;
}

static void *collect_logs(void *all)
{
    for (;;)
        logs_collect(all);
    return NULL;
}

static int start_threads(struct sandboxes *all, struct error *err)
{
    void *(*const threads[])(void *) = {store_ends, collect_logs, keep_house, meter_watch,
                                        retry_forever};

    for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
        int r = thread_start(threads[i], all, NULL);
        if (r < 0)
            return fail_code(err, r, "start a thread");
    }
    return 0;
}

int sandboxes_start(const struct sandboxes_setup *setup, struct sandboxes **ret_all,
                    struct error *err)
{
    /* Threads use it from the first step on, so it is never freed, not even after a failure. */
    struct sandboxes *all = *ret_all = xcalloc(1, sizeof *all);

    *all = (struct sandboxes){
        .instance = setup->instance,
        .store = setup->store,
        .cluster = setup->cluster,
        .objects = setup->objects,
        .ledger = setup->ledger,
        .vault = setup->vault,
        .workspaces = setup->workspaces,
        .seed = *setup->seed,
        .retention_ms = setup->retention_ms,
        .retention_count = setup->retention_count,
        .pausing = setup->pausing,
        .tend_fd = -1,
        .log_epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .settled = PTHREAD_COND_INITIALIZER,
    };
    if (all->log_epoll_fd < 0)
        return fail_errno(err, "create an epoll descriptor");

    if (journal_open(all->instance, &all->journal_fd, err) < 0 ||
        network_start(all->instance, all->store, all->vault, all, &all->network, err) < 0 ||
        adopt_all(all, err) < 0 || discard_strays(all, err) < 0 || pausing_start(all, err) < 0 ||
        arrivals_start(all, err) < 0 || drain_start(all, err) < 0)
        return err->code;
    return start_threads(all, err);
}

struct network *sandboxes_network(struct sandboxes *all)
{
    return all->network;
}
