#include "supervisor/microvm/vms.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/pidfd.h>

#include "base/clock.h"
#include "base/memory.h"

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

struct snapshot_recipe vm_recipe(const struct supervisor *supervisor,
                                 const struct template *template, const struct sandbox_size *size)
{
    uint32_t accel = VM_ACCEL_KVM;

    vm_accel_parse(supervisor->settings->vm_accel, &accel, &(struct error){0});
    return (struct snapshot_recipe){template->root, template->warm_modules, accel, *size};
}

int vm_launch(const struct supervisor *supervisor, const struct template *template,
              const struct record *record, struct launched *launched, struct error *err)
{
    const struct snapshot_recipe recipe = vm_recipe(supervisor, template, &record->spec.size);
    return snapshot_launch(&supervisor->site, record->status.id, &recipe, launched, err);
}

void vms_tend(struct supervisor *supervisor)
{
    const int64_t now = clock_now_ms();

    for (size_t i = 0; i < supervisor->sandbox_count; i++) {
        const struct sandbox *sandbox = supervisor->sandboxes[i];

        if (sandbox_is_vm(sandbox) && sandbox->record.phase == PHASE_DYING &&
            sandbox->record.deadline <= now)
            pidfd_send_signal(sandbox->guest.fd, SIGKILL, NULL, 0);
    }
    if (supervisor->mode == MODE_SERVING)
        oven_tend(supervisor);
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
