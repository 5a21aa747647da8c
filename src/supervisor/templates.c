/* The templates in use, each with its zygote if it has one. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/slice.h"
#include "supervisor/namespace/zygote.h"
#include "supervisor/state.h"

#define ZYGOTE_RESTART_MS 5000

/* A zygote never writes to its socket, so this is its end. */
static void on_zygote_exit(struct supervisor *supervisor, struct watch *watch)
{
    const struct template *template = watch->owner;

    log_warning("the zygote of %s has exited; kernels start cold until it is back", template->name);
    watch_close(supervisor, watch);
    loop_wake_by(supervisor, template->zygote_not_before);
}

void templates_tend_zygotes(struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->template_count; i++) {
        struct template *template = &supervisor->templates[i];
        struct error err;
        int fd;

        if (!template->warm || template->zygote.fd >= 0 ||
            clock_now_ms() < template->zygote_not_before)
            continue;
        template->zygote_not_before = deadline_in(ZYGOTE_RESTART_MS);
        if (zygote_start(supervisor->site.stage, template->root, &supervisor->site.filter, &fd,
                         &err) < 0)
            log_error("%s", err.message);
        else
            watch_start(supervisor, &template->zygote, fd, on_zygote_exit, template);
    }
}

static bool is_valid_name(const char *name)
{
    return name[0] != '\0' && name[strspn(name, RANDOM_ALPHANUMERIC "-_")] == '\0';
}

int template_find(struct supervisor *supervisor, const char *name, struct template **ret_template,
                  struct error *err)
{
    for (size_t i = 0; i < supervisor->template_count; i++)
        if (strcmp(supervisor->templates[i].name, name) == 0) {
            *ret_template = &supervisor->templates[i];
            return 0;
        }

    _auto_free_ char *link = xasprintf("%s/templates/%s", supervisor->site.instance->run, name);
    _auto_free_ char *folder = is_valid_name(name) ? realpath(link, NULL) : NULL;
    if (!folder)
        return fail(err, -ENOENT, "template '%s' not found", name);
    if (supervisor->template_count == TEMPLATES_MAX)
        return fail(err, -EBUSY, "a server can use at most %d templates", TEMPLATES_MAX);

    _auto_free_ char *warm_mark = xasprintf("%s/warm", folder);
    struct template *template = &supervisor->templates[supervisor->template_count++];
    *template = (struct template){
        .root = xasprintf("%s/rootfs", folder),
        .warm = access(warm_mark, F_OK) == 0,
        .zygote.fd = -1,
    };
    slice_copy(slice_of(name), template->name, sizeof template->name);
    templates_tend_zygotes(supervisor);

    *ret_template = template;
    return 0;
}
