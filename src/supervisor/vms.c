#include "supervisor/vms.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/unix.h"
#include "supervisor/microvm/snapshot.h"
#include "supervisor/payload.h"

#define CREATOR_PATIENCE_MS 50000 /* less than the gateway's, so that it learns the reason */

int vm_check_spec(const struct sandbox_spec *spec, struct error *err)
{
    if (spec->isolation != ISOLATION_MICROVM)
        return spec->isolation < ISOLATION_COUNT ? 0
                                                 : fail(err, -EINVAL, "no such isolation level");
#ifndef __x86_64__
    return fail(err, -EINVAL, "the microvm level needs an x86-64 host");
#endif
    if (spec->size.cpu > VM_MAX_CPU || spec->size.memory_mb > VM_MAX_MEMORY_MB)
        return fail(err, -EINVAL, "a VM can have at most %d CPUs and %u MB of memory", VM_MAX_CPU,
                    VM_MAX_MEMORY_MB);
    return 0;
}

static struct snapshot_recipe recipe_of(const struct supervisor *supervisor,
                                        const struct template *template,
                                        const struct sandbox_size *size)
{
    uint32_t accel = VM_ACCEL_KVM;

    vm_accel_parse(supervisor->settings->vm_accel, &accel, &(struct error){0});
    return (struct snapshot_recipe){template->root, template->warm_modules, accel, *size};
}

static int bake(const struct supervisor *supervisor, const struct template *template,
                const struct sandbox_size *size, struct error *err)
{
    const struct snapshot_recipe recipe = recipe_of(supervisor, template, size);

    alarm(2 * VM_BAKE_TIMEOUT_S);
    return payload_build_templates(supervisor->site.instance, supervisor->settings->cache,
                                   VM_TOOLS_TEMPLATE, err)
               ?: snapshot_bake(&supervisor->site, &recipe, err);
}

int vm_launch(const struct supervisor *supervisor, const struct template *template,
              const struct record *record, struct launched *launched, struct error *err)
{
    const struct snapshot_recipe recipe = recipe_of(supervisor, template, &record->spec.size);
    return snapshot_launch(&supervisor->site, record->status.id, &recipe, launched, err);
}

static bool lacks_snapshot(const struct supervisor *supervisor, const struct template *template,
                           const struct sandbox_size *size)
{
    const struct snapshot_recipe recipe = recipe_of(supervisor, template, size);
    _auto_free_ char *folder = snapshot_locate(supervisor->site.instance, &recipe);

    return !folder || access(folder, F_OK) < 0;
}

bool vm_awaits_snapshot(struct supervisor *supervisor, const struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->record.spec;
    struct template *template;
    struct error ignored;

    return sandbox_is_vm(sandbox) && sandbox->record.phase == PHASE_QUEUED && !sandbox->origin &&
           template_find(supervisor, spec->template_name, &template, &ignored) == 0 &&
           lacks_snapshot(supervisor, template, &spec->size);
}

static void turn_away(struct supervisor *supervisor, struct sandbox *sandbox,
                      const struct error *reason)
{
    requests_reply(&sandbox->creator, NULL, reason);
    pool_back_off(supervisor, sandbox);
    sandbox_end(supervisor, sandbox, END_KILLED);
}

static void fail_baking(struct supervisor *supervisor, const struct error *reason)
{
    struct oven *oven = &supervisor->oven;

    fail(&oven->failure, -EIO, "no VM of %s can be prepared: %s", oven->spec.template_name,
         reason->message);
    log_error("%s", oven->failure.message);
    for (size_t i = supervisor->sandbox_count; i-- > 0;) {
        struct sandbox *sandbox = supervisor->sandboxes[i];
        if (sandbox->record.phase == PHASE_QUEUED &&
            memcmp(&sandbox->record.spec.size, &oven->spec.size, sizeof oven->spec.size) == 0 &&
            strcmp(sandbox->record.spec.template_name, oven->spec.template_name) == 0 &&
            sandbox_is_vm(sandbox))
            turn_away(supervisor, sandbox, &oven->failure);
    }
}

static void on_baked(struct supervisor *supervisor, struct watch *watch)
{
    struct worker_report report;

    worker_read_report(watch->fd, &report, NULL, 0);
    watch_close(supervisor, watch);
    supervisor->oven.worker_pid = 0;
    if (report.error.code < 0)
        fail_baking(supervisor, &report.error);
    loop_wake_by(supervisor, 0);
}

/* Returns the worker's pid. */
static int start_baker(struct supervisor *supervisor, const struct sandbox_spec *spec, int *ret_fd,
                       struct error *err)
{
    struct worker_report report = {0};
    struct template *template;

    int r = template_find(supervisor, spec->template_name, &template, err)
                ?: worker_fork(-1, ret_fd, err);
    if (r != 0)
        return r;
    report.error.code = bake(supervisor, template, &spec->size, &report.error);
    _exit(unix_send(WORKER_FD_REPORT, &report, sizeof report, NULL, 0) < 0);
}

static void start_baking(struct supervisor *supervisor, const struct sandbox_spec *spec)
{
    struct oven *oven = &supervisor->oven;
    struct error err;
    int fd = -1;

    log_info("booting a VM of %s, once, for its snapshot", spec->template_name);
    *oven = (struct oven){.spec = *spec};
    int pid = start_baker(supervisor, spec, &fd, &err);
    if (pid < 0) {
        fail_baking(supervisor, &err);
        return;
    }
    oven->worker_pid = pid;
    watch_start(supervisor, &oven->worker, fd, on_baked, NULL);
}

static int prepare(struct supervisor *supervisor, const struct template *template,
                   struct error *err)
{
    if (vm_check_spec(&template->pooled, err) < 0)
        return err->code;
    if (lacks_snapshot(supervisor, template, &template->pooled.size))
        start_baking(supervisor, &template->pooled);
    while (supervisor->oven.worker_pid > 0 && supervisor->mode == MODE_SERVING) {
        supervisor->wake_at = deadline_in(VM_FAREWELL_MS);
        sandboxes_expire(supervisor);
        loop_step(supervisor);
    }
    *err = supervisor->oven.failure;
    return err->code;
}

void vms_prepare(struct supervisor *supervisor)
{
    struct template *base;
    struct error err;

    if (supervisor->site.instance->least_isolation != ISOLATION_MICROVM)
        return;
    /* Even with no pool, one boot must show that VMs work here. */
    int r = template_find(supervisor, "base", &base, &err);
    for (size_t i = 0; r == 0 && i < supervisor->template_count && supervisor->mode == MODE_SERVING;
         i++)
        r = prepare(supervisor, supervisor->templates[i], &err);
    if (r < 0) {
        supervisor->failure = err;
        supervisor->mode = MODE_LEAVING;
    }
    loop_wake_by(supervisor, 0);
}

void vms_stop_baking(struct supervisor *supervisor)
{
    struct error err;

    if (supervisor->oven.worker_pid > 0) {
        kill(supervisor->oven.worker_pid, SIGKILL);
        watch_close(supervisor, &supervisor->oven.worker);
    }
    if (snapshot_clear_oven(&supervisor->site, &err) < 0)
        log_warning("%s", err.message);
}

void vms_tend(struct supervisor *supervisor)
{
    const int64_t now = clock_now_ms();
    struct sandbox_spec wanted = {0};
    int64_t wanted_since = NO_DEADLINE;
    struct error late;

    for (size_t i = supervisor->sandbox_count; i-- > 0;) {
        struct sandbox *sandbox = supervisor->sandboxes[i];

        if (sandbox_is_vm(sandbox) && sandbox->record.phase == PHASE_DYING &&
            sandbox->record.deadline <= now)
            pidfd_send_signal(sandbox->guest.fd, SIGKILL, NULL, 0);
        if (!vm_awaits_snapshot(supervisor, sandbox))
            continue;
        if (sandbox->asked_at <= wanted_since) {
            wanted = sandbox->record.spec;
            wanted_since = sandbox->asked_at;
        }
        if (sandbox->asked_at < now - CREATOR_PATIENCE_MS) {
            fail(&late, -EBUSY,
                 "the first VM of this template and size is still booting; try again");
            turn_away(supervisor, sandbox, &late);
        }
    }
    if (wanted.isolation == ISOLATION_MICROVM && supervisor->oven.worker_pid == 0)
        start_baking(supervisor, &wanted);
}

void vm_dismiss(struct supervisor *supervisor, struct sandbox *sandbox)
{
    sandbox->record.deadline = deadline_in(VM_FAREWELL_MS);
    loop_wake_by(supervisor, sandbox->record.deadline);
    pidfd_send_signal(sandbox->guest.fd, SIGTERM, NULL, 0);
}

enum end_cause vm_end_cause(const struct supervisor *supervisor, const struct sandbox *sandbox)
{
    struct sandbox_usage shell = {0};
    struct vm_report report;

    cgroup_read_usage(&supervisor->site.cgroups, sandbox->record.status.id, &shell);
    if (shell.oom_kills > 0)
        return END_OUT_OF_MEMORY;
    shell_read_report(sandbox->disk, &report);
    return report.cause >= END_VM_CRASHED && report.cause <= END_VM_GARBLED ? report.cause
                                                                            : END_GUEST_EXITED;
}

void vm_refine_usage(const struct sandbox *sandbox, struct sandbox_usage *usage)
{
    const struct sandbox_size *size = &sandbox->record.spec.size;
    const uint64_t memory = size->memory_mb * MIB, disk = size->disk_mb * MIB;
    struct vm_report report;

    shell_read_report(sandbox->disk, &report);
    usage->memory_bytes = MIN(report.usage.memory_bytes, memory);
    usage->memory_cache_bytes = MIN(report.usage.memory_cache_bytes, memory);
    usage->memory_peak_bytes = MIN(report.usage.memory_peak_bytes, memory);
    usage->disk_used_bytes = MIN(report.usage.disk_used_bytes, disk);
    usage->disk_total_bytes = MIN(report.usage.disk_total_bytes, disk);
    usage->oom_kills = MAX(usage->oom_kills, MIN(report.usage.oom_kills, UINT32_MAX));
}
