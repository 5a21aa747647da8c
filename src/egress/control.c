#include "egress/control.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "base/thread.h"
#include "egress/listener.h"
#include "network/link.h"

#define SHORTAGE_PAUSE_MS 100

struct entry {
    struct gate *gate;
    bool is_confirmed; /* by the present gateway */
};

struct control {
    struct service *service;
    struct entry *entries;
    size_t count;
};

static struct entry *find(struct control *control, const char *id)
{
    for (size_t i = 0; i < control->count; i++)
        if (strcmp(control->entries[i].gate->id, id) == 0)
            return &control->entries[i];
    return NULL;
}

static bool tell(struct control *control, json_t *message)
{
    return service_tell_gateway(control->service, message, deadline_in(LINK_TIMEOUT_MS));
}

static bool has_record_file(const struct control *control, const char *id)
{
    return faccessat(control->service->records_fd, id, F_OK, 0) == 0;
}

/* Without a gate, the sandbox may still have a file from an earlier egress. */
static json_t *record_of(struct control *control, const char *id)
{
    _cleanup_(record_close) struct record *record = NULL;
    struct entry *entry = find(control, id);
    struct error err;

    if (entry)
        return gate_record(entry->gate);
    if (has_record_file(control, id) &&
        record_open(control->service->records_fd, id, &record, &err) < 0)
        log_error("%s", err.message);
    return record_to_json(record);
}

/* A record that does not reach the gateway stays for the next sweep. */
static void remove_sandbox(struct control *control, const char *id)
{
    _auto_gate_ struct gate *gate = NULL;
    struct entry *entry = find(control, id);

    if (entry) {
        gate = entry->gate;
        gate_close(gate);
        *entry = control->entries[--control->count];
    }
    if (has_record_file(control, id) &&
        tell(control,
             json_pack("{ss ss so}", "type", "ended", "id", id, "record", record_of(control, id))))
        unlinkat(control->service->records_fd, id, 0);
}

static int set_sandbox(struct control *control, const char *id, json_t *document, struct error *err)
{
    _auto_policy_ struct policy *policy = NULL;
    _auto_gate_ struct gate *gate = NULL;
    struct entry *entry = find(control, id);

    if (policy_parse(document, &policy, err) < 0)
        return err->code;
    if (entry) {
        entry->is_confirmed = true;
        gate_set_policy(entry->gate, policy);
        return 0;
    }

    if (gate_new(control->service, id, policy, &gate, err) < 0 || listener_start(gate, err) < 0) {
        tell(control, json_pack("{ss ss}", "type", "failed", "id", id));
        return err->code;
    }
    control->entries = xreallocarray(control->entries, control->count + 1, sizeof *entry);
    control->entries[control->count++] = (struct entry){take_ptr(&gate), true};
    return 0;
}

static void sweep(struct control *control)
{
    for (size_t i = control->count; i-- > 0;)
        if (!control->entries[i].is_confirmed)
            remove_sandbox(control, control->entries[i].gate->id);

    int folder_fd = openat(control->service->records_fd, ".", O_RDONLY | O_CLOEXEC);
    _auto_closedir_ DIR *records = folder_fd < 0 ? NULL : fdopendir(folder_fd);
    for (const char *id; (id = directory_next(records));)
        if (!find(control, id))
            remove_sandbox(control, id);
}

/* An id is also a file's name. */
static const char *read_id(const json_t *message)
{
    const char *id = json_string_value(json_field(message, "id"));
    size_t length = id ? strspn(id, RANDOM_ALPHANUMERIC) : 0;

    return length == SANDBOX_ID_SIZE - 1 && !id[length] ? id : NULL;
}

static void obey(struct control *control, const json_t *message)
{
    json_t *serial = json_field(message, "serial");
    const char *id = read_id(message);
    json_t *record = NULL;
    struct error err;

    if (link_message_is(message, "sweep")) {
        sweep(control);
    } else if (id && link_message_is(message, "remove")) {
        remove_sandbox(control, id);
    } else if (id && link_message_is(message, "record")) {
        record = record_of(control, id);
    } else if (id && link_message_is(message, "set") &&
               set_sandbox(control, id, json_field(message, "policy"), &err) < 0) {
        log_error("sandbox %s has no network: %s", id, err.message);
        remove_sandbox(control, id);
    }
    if (serial)
        tell(control,
             json_pack("{ss sO sO*}", "type", "reply", "serial", serial, "record", record));
    json_decref(record);
}

static void set_link(struct service *service, int fd)
{
    WITH_LOCK(&service->link_lock);

    service->link_fd = fd;
}

static void serve_gateway(struct control *control, int fd)
{
    struct service *service = control->service;
    _auto_json_ json_t *hello =
        json_pack("{ss ss}", "type", "hello", "authority", service->authority.pem);

    if (link_send(fd, hello, deadline_in(LINK_TIMEOUT_MS)) < 0)
        return;
    for (size_t i = 0; i < control->count; i++)
        control->entries[i].is_confirmed = false;

    set_link(service, fd);
    for (json_t *message; (message = link_receive(fd)); json_decref(message))
        obey(control, message);
    set_link(service, -1);
}

int control_serve(struct service *service, int listener_fd, struct error *err)
{
    static struct control control;

    control.service = service;
    for (;;) {
        _auto_close_ int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC);
        if (fd >= 0)
            serve_gateway(&control, fd);
        else if (errno == EBADF || errno == EINVAL)
            return fail_errno(err, "wait for the gateway");
        else
            clock_sleep_ms(SHORTAGE_PAUSE_MS);
    }
}
