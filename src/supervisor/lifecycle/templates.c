/* The templates in use, each with its zygote if it has one. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/slice.h"
#include "supervisor/layers/stack.h"
#include "supervisor/microvm/vms.h"
#include "supervisor/namespace/zygote.h"

#define ZYGOTE_RESTART_MS 5000
#define IDLE_MS (15 * 60000) /* then a built template loses its pool and its zygote */

const char *const default_templates[] = {"base", "code-interpreter-v1"};

/* A zygote never writes to its socket, so this is its end. */
static void on_zygote_exit(struct supervisor *supervisor, struct watch *watch)
{
    const struct template *template = watch->owner;

    log_warning("the zygote of %s has exited; kernels start cold until it is back", template->name);
    watch_close(supervisor, watch);
    loop_wake_by(supervisor, template->zygote_not_before);
}

static void tend_zygote(struct supervisor *supervisor, struct template *template)
{
    struct error err;
    int fd;

    if (supervisor->site.instance->least_isolation != ISOLATION_NAMESPACE)
        return;
    if (!template->warm_modules || template->zygote.fd >= 0 ||
        clock_now_ms() < template->zygote_not_before)
        return;
    template->zygote_not_before = deadline_in(ZYGOTE_RESTART_MS);
    if (zygote_start(supervisor->site.stage, template->root, template->warm_modules,
                     &supervisor->site.filter, &fd, &err) < 0)
        log_error("%s", err.message);
    else
        watch_start(supervisor, &template->zygote, fd, on_zygote_exit, template);
}

/* Its place in the list, or else the length of the list. */
static size_t index_of(const struct supervisor *supervisor, const char *name)
{
    size_t i = 0;

    while (i < supervisor->template_count && strcmp(supervisor->templates[i]->name, name) != 0)
        i++;
    return i;
}

static struct template *add(struct supervisor *supervisor, const char *name, char *root)
{
    struct template *template = xcalloc(1, sizeof *template);

    *template = (struct template){
        .root = root,
        .warm_modules = stack_warm_modules(root),
        .lasting = !stack_is_layered(root),
        .used_at = clock_now_ms(),
        .pooled.size = {SANDBOX_DEFAULT_CPU, SANDBOX_DEFAULT_MEMORY_MB, SANDBOX_DEFAULT_DISK_MB},
        .pooled.isolation = supervisor->site.instance->least_isolation,
        .zygote.fd = -1,
    };
    template->pool = template->lasting ? supervisor->settings->pool : 0;
    slice_copy(slice_of(name), template->name, sizeof template->name);
    memcpy(template->pooled.template_name, template->name, sizeof template->name);

    supervisor->templates = xreallocarray(supervisor->templates, supervisor->template_count + 1,
                                          sizeof(struct template *));
    supervisor->templates[supervisor->template_count++] = template;
    tend_zygote(supervisor, template);
    return template;
}

int template_find(struct supervisor *supervisor, const char *name, struct template **ret_template,
                  struct error *err)
{
    size_t i = index_of(supervisor, name);
    if (i < supervisor->template_count) {
        *ret_template = supervisor->templates[i];
        return 0;
    }

    _auto_free_ char *root = stack_locate(supervisor->site.instance, name);
    if (!root || stack_is_removed(supervisor->site.instance, name))
        return fail(err, -ENOENT, "template '%s' not found", name);
    *ret_template = add(supervisor, name, take_ptr(&root));
    return 0;
}

/* There may be thousands of built templates, so the pool of one grows by a sandbox with each use.
 * It is of the kind that the first use asked for. */
int template_use(struct supervisor *supervisor, const struct sandbox_spec *spec,
                 struct template **ret_template, struct error *err)
{
    struct template *template;

    if (template_find(supervisor, spec->template_name, &template, err) < 0 ||
        vm_check_spec(spec, err) < 0 || capacity_admit(supervisor, &spec->size, err) < 0)
        return err->code;
    template->used_at = clock_now_ms();
    if (template->pool < supervisor->settings->pool && !stack_is_transient(template->root)) {
        if (template->pool == 0)
            template->pooled = *spec;
        pool_grow(supervisor, template);
    }
    *ret_template = template;
    return 0;
}

static void forget(struct supervisor *supervisor, size_t index)
{
    struct template *template = supervisor->templates[index];

    supervisor->templates[index] = supervisor->templates[--supervisor->template_count];
    pool_drain(supervisor, template);
    watch_close(supervisor, &template->zygote);
    free(template->root);
    free(template->warm_modules);
    free(template);
}

void template_forget(struct supervisor *supervisor, const char *name)
{
    size_t i = index_of(supervisor, name);

    if (i < supervisor->template_count && !supervisor->templates[i]->lasting)
        forget(supervisor, i);
}

void templates_tend(struct supervisor *supervisor)
{
    for (size_t i = supervisor->template_count; i-- > 0;) {
        struct template *template = supervisor->templates[i];

        if (!template->lasting && clock_now_ms() - template->used_at > IDLE_MS)
            forget(supervisor, i);
        else
            tend_zygote(supervisor, template);
    }
}

static bool has_sandbox(const char *name, void *context)
{
    const struct supervisor *supervisor = context;

    for (size_t i = 0; i < supervisor->sandbox_count; i++) {
        const struct record *record = &supervisor->sandboxes[i]->record;
        if (record->phase != PHASE_ERASED && strcmp(record->spec.template_name, name) == 0)
            return true;
    }
    return false;
}

void templates_discard_removed(struct supervisor *supervisor)
{
    stacks_discard_removed(supervisor->site.instance, has_sandbox, supervisor);
}
