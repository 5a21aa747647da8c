#include "egress/egress.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/unix.h"
#include "egress/control.h"
#include "lockdown/lockdown.h"
#include "network/link.h"

/* Each task is a thread, with two sockets and at times two pipes. */
#define TASKS_MAX 8192
#define DESCRIPTORS_PER_TASK 6

#define FIELD(name) offsetof(struct egress_settings, name)

const struct option_spec egress_options[] = {
    {OPTION_LIST, FIELD(allowed_ranges), "allow-private", .placeholder = "CIDR",
     .help = "Let sandboxes reach this private range as if it were public"},
    {OPTION_TEXT, FIELD(upstream_proxy), "upstream-proxy", .placeholder = "URL",
     .help = "Send sandboxes' traffic through this HTTP proxy, in place of $HTTPS_PROXY"},
    {OPTION_TEXT, FIELD(no_proxy), "no-proxy", .placeholder = "LIST",
     .help = "Domains and ranges to reach without the proxy, in place of $NO_PROXY"},
    {OPTION_NUMBER, FIELD(max_connections), "max-outbound", .placeholder = "N", .fallback = "512",
     .help = "Outbound connections that a sandbox may have open", .min = 1, .max = TASKS_MAX},
    {OPTION_NUMBER, FIELD(max_connection_rate), "max-outbound-rate", .placeholder = "N",
     .fallback = "2000", .help = "Connections and lookups that a sandbox may start in a second",
     .min = 1, .max = 1000000},
    {0},
};

static int read_settings(const struct egress_settings *settings, struct service *service,
                         struct error *err)
{
    for (size_t i = 0; i < settings->allowed_ranges.count; i++) {
        const char *text = settings->allowed_ranges.items[i];
        struct range range;
        if (!range_parse(slice_of(text), &range))
            return fail(err, -EINVAL, "--allow-private: '%s' is not an address or a CIDR range",
                        text);
        ranges_add(&service->allowed_ranges, range);
    }
    service->max_per_sandbox = (size_t)settings->max_connections;
    service->max_per_second = (size_t)settings->max_connection_rate;

    const char *url = settings->upstream_proxy ?: getenv("HTTPS_PROXY") ?: getenv("https_proxy");
    const char *bypassed = settings->no_proxy ?: getenv("NO_PROXY") ?: getenv("no_proxy");
    return upstream_parse(url, bypassed, &service->upstream, err);
}

int egress_check_settings(const struct egress_settings *settings, struct error *err)
{
    struct service service = {0};

    int r = read_settings(settings, &service, err);
    free(service.allowed_ranges.items);
    upstream_free(&service.upstream);
    return r;
}

static size_t affordable_tasks(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    return MIN(limit.rlim_cur / DESCRIPTORS_PER_TASK, TASKS_MAX);
}

static int open_folder(struct service *service, struct error *err)
{
    _auto_free_ char *authority = xasprintf("%s/egress/authority.pem", service->instance->run);
    _auto_free_ char *records = xasprintf("%s/egress/records", service->instance->run);

    if (directory_make(records, 0700, err) < 0)
        return err->code;
    service->records_fd = open(records, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (service->records_fd < 0)
        return fail_errno(err, "open %s", records);
    return authority_load(&service->authority, authority, err);
}

int egress_run(const struct instance *instance, const struct egress_settings *settings,
               struct error *err)
{
    static struct service service = {.link_lock = PTHREAD_MUTEX_INITIALIZER, .link_fd = -1};
    _auto_free_ char *home = xasprintf("%s/egress", instance->run);
    char path[PATH_MAX];

    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGHUP, SIG_IGN);
    service.instance = instance;
    service.max_in_all = affordable_tasks();

    _auto_close_ int listener = unix_listen(link_path(instance, path), SOCK_SEQPACKET, UID_GATEWAY);
    if (listener < 0)
        return fail_code(err, listener, "listen on %s", path);
    if (read_settings(settings, &service, err) < 0 || authority_init(&service.authority, err) < 0 ||
        instance_become_egress(instance, err) < 0 ||
        lockdown_enter(&(struct lockdown){.home = home}, err) < 0 || open_folder(&service, err) < 0)
        return err->code;
    return control_serve(&service, listener, err);
}
