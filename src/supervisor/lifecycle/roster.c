/* The sandboxes: a sorted list in memory, and a record for each in RUN/records. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/random.h"
#include "supervisor/state.h"

#define RECORD_VERSION 2
#define RECORD_SIZE_1 248

_Static_assert(offsetof(struct record, status) == 128 &&
                   offsetof(struct record, deadline) + sizeof(int64_t) == RECORD_SIZE_1,
               "the records of running sandboxes must stay readable after an upgrade");

static char *run_path(const struct supervisor *supervisor, const char *folder, const char *id)
{
    return xasprintf("%s/%s/%s", supervisor->site.instance->run, folder, id);
}

bool roster_is_id(const char *text)
{
    return random_text_is_valid(text, SANDBOX_ID_SIZE, RANDOM_ALPHANUMERIC);
}

size_t roster_after(const struct supervisor *supervisor, const char *id)
{
    size_t low = 0, high = supervisor->sandbox_count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(supervisor->sandboxes[middle]->record.status.id, id) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct sandbox *roster_find(const struct supervisor *supervisor, const char *id)
{
    size_t after = roster_after(supervisor, id);
    struct sandbox *sandbox = after > 0 ? supervisor->sandboxes[after - 1] : NULL;

    return sandbox && strcmp(sandbox->record.status.id, id) == 0 ? sandbox : NULL;
}

struct sandbox *roster_add(struct supervisor *supervisor, const struct record *record)
{
    struct sandbox *sandbox = xcalloc(1, sizeof *sandbox);
    size_t place = roster_after(supervisor, record->status.id);

    *sandbox = (struct sandbox){.record = *record, .guest.fd = -1, .worker.fd = -1, .creator = -1};
    sandbox->disk = sandbox->changes = -1;
    sandbox->saver.fd = sandbox->saver_pidfd = sandbox->waiter = -1;
    sandbox->asked_at = NO_DEADLINE;
    for (size_t i = 0; i < NETWORK_FDS_MAX; i++)
        sandbox->listeners[i] = -1;

    supervisor->sandboxes =
        xreallocarray(supervisor->sandboxes, ++supervisor->sandbox_count, sizeof(struct sandbox *));
    for (size_t i = supervisor->sandbox_count - 1; i > place; i--)
        supervisor->sandboxes[i] = supervisor->sandboxes[i - 1];
    supervisor->sandboxes[place] = sandbox;
    supervisor->in_phase[record->phase]++;
    return sandbox;
}

struct sandbox *roster_new_named(struct supervisor *supervisor, const struct sandbox_spec *spec,
                                 const char *id)
{
    struct record record = {RECORD_VERSION, PHASE_QUEUED, .spec = *spec, .status.id = "i"};

    memcpy(record.boot_id, supervisor->boot_id, sizeof record.boot_id);
    random_text(record.status.id + 1, sizeof record.status.id - 1, RANDOM_ALPHANUMERIC);
    if (*id)
        slice_copy(slice_of(id), record.status.id, sizeof record.status.id);
    return roster_add(supervisor, &record);
}

struct sandbox *roster_new(struct supervisor *supervisor, const struct sandbox_spec *spec)
{
    return roster_new_named(supervisor, spec, "");
}

void roster_drop_origin(struct sandbox *sandbox)
{
    if (sandbox->origin)
        explicit_bzero(sandbox->origin, sizeof *sandbox->origin);
    free(take_ptr(&sandbox->origin));
}

void roster_remove(struct supervisor *supervisor, struct sandbox *sandbox)
{
    const char *id = sandbox->record.status.id;
    _auto_free_ char *log = run_path(supervisor, "logs", id);
    _auto_free_ char *record = run_path(supervisor, "records", id);
    _auto_free_ char *mark = run_path(supervisor, "saving", id);

    unlink(mark);
    unlink(log);
    unlink(record);
    for (size_t i = roster_after(supervisor, id); i < supervisor->sandbox_count; i++)
        supervisor->sandboxes[i - 1] = supervisor->sandboxes[i];
    supervisor->sandbox_count--;
    supervisor->in_phase[sandbox->record.phase]--;
    close_fd(&sandbox->changes);
    roster_drop_origin(sandbox);
    requests_reply(&sandbox->waiter, &sandbox->record.status, &sandbox->failure);
    free(sandbox);
}

void roster_set_phase(struct supervisor *supervisor, struct sandbox *sandbox, enum phase phase)
{
    supervisor->in_phase[sandbox->record.phase]--;
    supervisor->in_phase[phase]++;
    sandbox->record.phase = phase;
}

int roster_save(const struct supervisor *supervisor, const struct sandbox *sandbox,
                struct error *err)
{
    _auto_free_ char *path = run_path(supervisor, "records", sandbox->record.status.id);
    _auto_close_ int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    /* One small write in place, which no signal can cut short. */
    if (fd < 0 || write(fd, &sandbox->record, sizeof sandbox->record) != sizeof sandbox->record)
        return fail_errno(err, "write %s", path);
    return 0;
}

int roster_load(const struct supervisor *supervisor, const char *id, struct record *ret_record,
                struct error *err)
{
    _auto_free_ char *path = run_path(supervisor, "records", id);
    _auto_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);

    *ret_record = (struct record){0};
    ssize_t size = fd < 0 ? -1 : read(fd, ret_record, sizeof *ret_record);
    if (size < 0)
        return fail_errno(err, "read %s", path);
    if (ret_record->version > RECORD_VERSION)
        return fail(err, -EPROTO, "%s was written by a newer Areia; run `areia stop` with that",
                    path);
    if (size < RECORD_SIZE_1 || ret_record->phase >= PHASE_COUNT ||
        strncmp(ret_record->status.id, id, SANDBOX_ID_SIZE) != 0) {
        unlink(path);
        return fail(err, -ENODATA, "%s was never completed", path);
    }

    /* These were padding. */
    if (ret_record->version == 1) {
        ret_record->spec.isolation = ISOLATION_NAMESPACE;
        ret_record->status.frozen = ret_record->freezes_at_deadline = false;
    }
    ret_record->version = RECORD_VERSION;
    return 0;
}
