/* Sandboxes built ahead for each template in use. One that has been handed out never comes back. */
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "supervisor/state.h"

/* Building competes for the CPU with the first request of the sandbox that was just taken. */
#define REFILL_DELAY_MS 200
#define VM_REFILL_DELAY_MS 1000
#define BACK_OFF_MS 5000

static bool is_spare(const struct sandbox *sandbox, const struct sandbox_spec *spec)
{
    const struct record *record = &sandbox->record;

    return record->phase <= PHASE_POOLED && record->status.cause == END_NONE &&
           sandbox->creator < 0 && strcmp(record->spec.template_name, spec->template_name) == 0 &&
           record->spec.isolation == spec->isolation &&
           memcmp(&record->spec.size, &spec->size, sizeof spec->size) == 0;
}

static int64_t count_spares(const struct supervisor *supervisor, const struct sandbox_spec *spec)
{
    int64_t count = 0;

    for (size_t i = 0; i < supervisor->sandbox_count; i++)
        count += is_spare(supervisor->sandboxes[i], spec);
    return count;
}

struct sandbox *pool_take(struct supervisor *supervisor, struct template *template,
                          const struct sandbox_spec *spec)
{
    struct sandbox *best = NULL;

    for (size_t i = 0; i < supervisor->sandbox_count; i++) {
        struct sandbox *sandbox = supervisor->sandboxes[i];
        if (is_spare(sandbox, spec) && (!best || sandbox->record.phase > best->record.phase))
            best = sandbox;
    }
    if (!best) {
        loop_wake_by(supervisor,
                     spec->isolation == ISOLATION_MICROVM ? 0 : NO_DEADLINE); /* to bake */
        return NULL;
    }

    /* A pool that is running low is refilled at once. */
    bool low = count_spares(supervisor, spec) - 1 <= template->pool / 2;
    int64_t delay_ms = spec->isolation == ISOLATION_MICROVM ? VM_REFILL_DELAY_MS : REFILL_DELAY_MS;
    template->refill_at = low ? 0 : deadline_in(delay_ms);
    loop_wake_by(supervisor, template->refill_at);
    return best;
}

void pool_back_off(struct supervisor *supervisor, const struct sandbox *failed)
{
    struct template *template;
    struct error ignored;

    if (template_find(supervisor, failed->record.spec.template_name, &template, &ignored) == 0)
        template->refill_at = deadline_in(BACK_OFF_MS);
}

void pool_hurry(struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->template_count; i++) {
        struct template *template = supervisor->templates[i];
        if (template->refill_at > 0 && template->refill_at <= deadline_in(REFILL_DELAY_MS)) {
            template->refill_at = 0;
            loop_wake_by(supervisor, 0);
        }
    }
}

static struct sandbox_spec as_vm(struct sandbox_spec spec)
{
    spec.isolation = ISOLATION_MICROVM;
    return spec;
}

static void top_up(struct supervisor *supervisor, struct sandbox_spec spec, int64_t wanted)
{
    int64_t missing = wanted - count_spares(supervisor, &spec);
    struct error ignored;

    if (missing > 0 && capacity_check_reserves(supervisor, &ignored) == 0)
        while (missing-- > 0)
            roster_new(supervisor, &spec);
}

void pool_refill(struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->template_count; i++) {
        const struct template *template = supervisor->templates[i];

        if (clock_now_ms() < template->refill_at) {
            loop_wake_by(supervisor, template->refill_at);
            continue;
        }
        top_up(supervisor, template->pooled, template->pool);
        if (template->pools_vms_too)
            top_up(supervisor, as_vm(template->pooled), template->pool);
    }
}

void pool_grow(struct supervisor *supervisor, struct template *template)
{
    template->pool++;
    template->refill_at = MAX(template->refill_at, deadline_in(REFILL_DELAY_MS));
    loop_wake_by(supervisor, template->refill_at);
}

void pool_drain(struct supervisor *supervisor, const struct template *template)
{
    const struct sandbox_spec vm = as_vm(template->pooled);

    for (size_t i = supervisor->sandbox_count; i-- > 0;)
        if (is_spare(supervisor->sandboxes[i], &template->pooled) ||
            is_spare(supervisor->sandboxes[i], &vm))
            sandbox_end(supervisor, supervisor->sandboxes[i], END_KILLED);
}
