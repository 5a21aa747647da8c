/* Has the snapshots of VMs baked, one at a time: first those that a sandbox waits for. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/unix.h"
#include "supervisor/microvm/vms.h"
#include "supervisor/payload.h"

#define CREATOR_PATIENCE_MS 50000 /* less than the gateway's, so that it learns the reason */
#define SWEEP_EVERY_MS (15 * 60000)

static int bake(const struct supervisor *supervisor, const struct template *template,
                const struct sandbox_size *size, struct error *err)
{
    const struct snapshot_recipe recipe = vm_recipe(supervisor, template, size);

    alarm(2 * VM_BAKE_TIMEOUT_S);
    return payload_build_templates(supervisor->site.instance, supervisor->settings->cache,
                                   VM_TOOLS_TEMPLATE, err)
               ?: snapshot_bake(&supervisor->site, &recipe, err);
}

static bool lacks_snapshot(const struct supervisor *supervisor, const struct template *template,
                           const struct sandbox_size *size)
{
    const struct snapshot_recipe recipe = vm_recipe(supervisor, template, size);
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

static bool oven_is_for(const struct oven *oven, const struct sandbox_spec *spec)
{
    return strcmp(spec->template_name, oven->spec.template_name) == 0 &&
           memcmp(&spec->size, &oven->spec.size, sizeof spec->size) == 0;
}

static void fail_baking(struct supervisor *supervisor, const struct error *reason)
{
    struct oven *oven = &supervisor->oven;

    fail(&oven->failure, -EIO, "no VM of %s can be prepared: %s", oven->spec.template_name,
         reason->message);
    log_error("%s", oven->failure.message);
    for (size_t i = supervisor->sandbox_count; i-- > 0;) {
        struct sandbox *sandbox = supervisor->sandboxes[i];
        if (vm_awaits_snapshot(supervisor, sandbox) && oven_is_for(oven, &sandbox->record.spec))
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
    oven->spec = *spec;
    oven->failure.code = 0;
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
    const bool only_vms = supervisor->site.instance->least_isolation == ISOLATION_MICROVM;

    if (only_vms || supervisor->settings->vm_accel)
        vms_expect(supervisor);
    if (!only_vms)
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

int vms_bake_ahead(struct supervisor *supervisor, const struct sandbox_spec *spec,
                   struct error *err)
{
    struct oven *oven = &supervisor->oven;
    struct template *template;

    if (supervisor->mode != MODE_SERVING)
        return fail(err, -EBUSY, "the server is shutting down");
    if (spec->isolation != ISOLATION_MICROVM)
        return fail(err, -EINVAL, "only a VM has a snapshot");
    if (template_find(supervisor, spec->template_name, &template, err) < 0 ||
        vm_check_spec(spec, err) < 0)
        return err->code;
    if (!lacks_snapshot(supervisor, template, &spec->size))
        return 0;

    if (oven->failure.code < 0 && oven_is_for(oven, spec)) {
        *err = oven->failure;
        oven->failure.code = 0;
        return err->code;
    }
    if (oven->worker_pid == 0) {
        if (capacity_admit(supervisor, &spec->size, err) < 0)
            return err->code;
        start_baking(supervisor, spec);
    }
    return fail(err, -EBUSY, "its first VM is still booting");
}

void vms_expect(struct supervisor *supervisor)
{
    supervisor->oven.defaults_left = ARRAY_SIZE(default_templates);
    loop_wake_by(supervisor, 0);
}

/* Each is tried once. One that fails is tried again when a sandbox needs it. */
static void bake_next_default(struct supervisor *supervisor)
{
    size_t index = ARRAY_SIZE(default_templates) - supervisor->oven.defaults_left--;
    struct sandbox_spec spec = {
        .size = {SANDBOX_DEFAULT_CPU, SANDBOX_DEFAULT_MEMORY_MB, SANDBOX_DEFAULT_DISK_MB},
        .isolation = ISOLATION_MICROVM,
    };

    slice_copy(slice_of(default_templates[index]), spec.template_name, sizeof spec.template_name);
    (void)vms_bake_ahead(supervisor, &spec, &(struct error){0});
}

/* Nobody waits for its outcome. */
static void start_sweeping(struct supervisor *supervisor)
{
    _auto_close_ int report = -1;
    struct error err;

    supervisor->oven.sweep_at = deadline_in(SWEEP_EVERY_MS);
    if (worker_fork(-1, &report, &err) != 0)
        return;
    if (snapshot_sweep_stale(supervisor->site.instance, supervisor->settings->cache, &err) < 0)
        log_warning("delete stale snapshots: %s", err.message);
    _exit(0);
}

void oven_tend(struct supervisor *supervisor)
{
    const struct oven *oven = &supervisor->oven;
    const int64_t now = clock_now_ms();
    struct sandbox_spec wanted = {0};
    int64_t wanted_since = NO_DEADLINE;
    struct error late;

    for (size_t i = supervisor->sandbox_count; i-- > 0;) {
        struct sandbox *sandbox = supervisor->sandboxes[i];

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
    if (wanted.isolation == ISOLATION_MICROVM && oven->worker_pid == 0)
        start_baking(supervisor, &wanted);
    while (oven->defaults_left > 0 && oven->worker_pid == 0)
        bake_next_default(supervisor);
    if (now >= oven->sweep_at)
        start_sweeping(supervisor);
}
