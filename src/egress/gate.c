#include "egress/gate.h"

#include <errno.h>
#include <linux/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/thread.h"

/* The last quarter of all places is kept for sandboxes that use no more than this. */
#define MODEST_TASKS 16

int gate_new(struct service *service, const char *id, struct policy *policy, struct gate **ret_gate,
             struct error *err)
{
    int closed_fd = eventfd(0, EFD_CLOEXEC);
    if (closed_fd < 0)
        return fail_errno(err, "make an event");

    struct gate *gate = xcalloc(1, sizeof *gate);
    gate->service = service;
    slice_copy(slice_of(id), gate->id, sizeof gate->id);
    gate->closed_fd = closed_fd;
    gate->references = 1;
    gate->policy = policy_hold(policy);
    pthread_mutex_init(&gate->lock, NULL);
    pthread_mutex_init(&gate->names.lock, NULL);
    *ret_gate = gate;
    return 0;
}

struct gate *gate_hold(struct gate *gate)
{
    gate->references++;
    return gate;
}

void gate_release(struct gate **gate)
{
    struct gate *released = take_ptr(gate);

    if (!released || --released->references > 0)
        return;
    close_fd(&released->closed_fd);
    names_free(&released->names);
    policy_release(&released->policy);
    record_close(&released->record);
    free(released);
}

struct policy *gate_policy(struct gate *gate)
{
    WITH_LOCK(&gate->lock);

    return policy_hold(gate->policy);
}

static void count(struct gate *gate, const struct destination *destination, struct tally tally)
{
    struct error err;

    if (gate->is_closed)
        return;
    if (!gate->record && record_open(gate->service->records_fd, gate->id, &gate->record, &err) < 0)
        log_error("%s", err.message);
    else
        record_add(gate->record, destination, tally);
}

/* The kernel keeps these counts anyway, so moving bytes costs no lock. */
static void count_bytes(struct flow *flow)
{
    struct tcp_info info = {0};

    if (getsockopt(flow->client.fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) < 0)
        return;

    struct tally now = {.bytes_sent = info.tcpi_bytes_received,
                        .bytes_received = info.tcpi_bytes_sent - info.tcpi_bytes_retrans +
                                          info.tcpi_notsent_bytes};
    /* A socket that was cut has forgotten them. */
    if (now.bytes_sent < flow->counted.bytes_sent ||
        now.bytes_received < flow->counted.bytes_received)
        return;
    count(flow->gate, &flow->label,
          (struct tally){.bytes_sent = now.bytes_sent - flow->counted.bytes_sent,
                         .bytes_received = now.bytes_received - flow->counted.bytes_received});
    flow->counted = now;
}

/* Drops what is queued, sends a reset and wakes the socket's thread, which still has to close it.
 */
static void abort_socket(int fd)
{
    if (connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) < 0)
        shutdown(fd, SHUT_RDWR);
}

static void cut(struct flow *flow)
{
    count_bytes(flow);
    abort_socket(flow->server_fd);
    abort_socket(flow->client.fd);
}

static bool quota_take(struct quota *quota, size_t per_second)
{
    if (clock_now_ms() >= quota->renews)
        *quota = (struct quota){deadline_in(1000), 0};
    return quota->used++ < per_second;
}

/* A line that repeats the last one within a second is left out: resolvers ask twice. */
static void report(struct gate *gate, const struct destination *destination, bool is_refusal,
                   const char *reason)
{
    char host[DESTINATION_TEXT_SIZE], line[sizeof gate->last_line];

    if (is_refusal)
        count(gate, destination, (struct tally){.refusals = 1});
    (void)snprintf(
        line, sizeof line, "network: %s %s%s: %s", is_refusal ? "refused" : "could not reach",
        destination->port ? "" : "the lookup of ", destination_format(destination, host), reason);
    if ((clock_now_ms() < gate->log_quota.renews && strcmp(line, gate->last_line) == 0) ||
        !quota_take(&gate->log_quota, GATE_LOG_LINES_PER_SECOND))
        return;

    memcpy(gate->last_line, line, sizeof line);
    service_tell_gateway(gate->service,
                         json_pack("{ss ss so}", "type", "refusal", "id", gate->id, "text",
                                   json_from_bytes(slice_of(line))),
                         deadline_in(0));
}

void gate_report(struct gate *gate, const struct destination *destination, const struct error *err)
{
    WITH_LOCK(&gate->lock);

    report(gate, destination, err->code == -EPERM, err->message);
}

static const char *flow_refusal(const struct flow *flow, const struct policy *policy)
{
    const json_t *proxy = json_field(policy->document, "egressProxy");
    const json_t *old_proxy = json_field(flow->policy->document, "egressProxy");

    if (proxy != old_proxy && !json_equal(proxy, old_proxy))
        return "egressProxy has changed";
    /* The client will connect again, and then get its headers. */
    if (!flow->is_intercepted && policy_intercepts(policy, flow->label.name) &&
        !policy_intercepts(flow->policy, flow->label.name))
        return "it began before its header rule";
    return policy_refusal(policy, &flow->judged);
}

void gate_set_policy(struct gate *gate, struct policy *policy)
{
    WITH_LOCK(&gate->lock);

    policy_release(&gate->policy);
    gate->policy = policy_hold(policy);
    for (struct flow *flow = gate->flows; flow; flow = flow->next) {
        const char *refusal = flow_refusal(flow, policy);
        if (refusal) {
            cut(flow);
            report(gate, &flow->label, true, refusal);
        }
    }
}

void gate_close(struct gate *gate)
{
    WITH_LOCK(&gate->lock);

    for (struct flow *flow = gate->flows; flow; flow = flow->next)
        cut(flow);
    gate->is_closed = true;
    eventfd_write(gate->closed_fd, 1);
}

json_t *gate_record(struct gate *gate)
{
    WITH_LOCK(&gate->lock);
    struct error err;

    for (struct flow *flow = gate->flows; flow; flow = flow->next)
        count_bytes(flow);
    /* An earlier egress may have left one. */
    if (!gate->record && faccessat(gate->service->records_fd, gate->id, F_OK, 0) == 0 &&
        record_open(gate->service->records_fd, gate->id, &gate->record, &err) < 0)
        log_error("%s", err.message);
    return record_to_json(gate->record);
}

const char *gate_begin_task(struct gate *gate)
{
    struct service *service = gate->service;
    WITH_LOCK(&gate->lock);

    if (gate->tasks >= service->max_per_sandbox)
        return "the sandbox has too many open connections (--max-outbound)";
    if (!quota_take(&gate->task_quota, service->max_per_second))
        return "the sandbox opens connections too fast (--max-outbound-rate)";
    if (service->tasks >= service->max_in_all / 4 * (gate->tasks < MODEST_TASKS ? 4 : 3))
        return "the host has too many open connections";
    gate->tasks++;
    service->tasks++;
    return NULL;
}

void gate_end_task(struct gate *gate)
{
    WITH_LOCK(&gate->lock);

    gate->tasks--;
    gate->service->tasks--;
}

int gate_admit(struct flow *flow, const struct destination *judged, struct error *err)
{
    struct gate *gate = flow->gate;
    WITH_LOCK(&gate->lock);

    flow->judged = *judged;
    const char *refusal =
        gate->is_closed ? "the sandbox has ended" : flow_refusal(flow, gate->policy);
    if (refusal)
        return fail(err, -EPERM, "%s", refusal);

    flow->server_fd = flow->server.fd;
    flow->is_admitted = true;
    flow->next = gate->flows;
    gate->flows = flow;
    count(gate, &flow->label, (struct tally){.connections = 1});
    return 0;
}

void gate_dismiss(struct flow *flow)
{
    WITH_LOCK(&flow->gate->lock);
    struct flow **link = &flow->gate->flows;

    if (!flow->is_admitted)
        return;
    while (*link != flow)
        link = &(*link)->next;
    *link = flow->next;
    flow->is_admitted = false;
    count_bytes(flow);
}
