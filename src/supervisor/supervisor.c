/* Start-up, the periodic work, and the two ways to finish. */
#include "supervisor/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "supervisor/layers/store.h"
#include "supervisor/microvm/vms.h"
#include "supervisor/payload.h"

#define TICK_MS 1000
#define REPORTING_GRACE_MS 2000 /* for the gateway to store the ends, when stopping */

#define SETTING(field) offsetof(struct supervisor_settings, field)

const struct option_spec supervisor_options[] = {
    {OPTION_PATH, SETTING(cache), "cache", .placeholder = "DIR", .fallback = DEFAULT_CACHE,
     .help = "Where templates are kept; servers may share it"},
    {OPTION_PATH, SETTING(tls_cert), "tls-cert", .placeholder = "FILE",
     .help = "Serve HTTPS with this PEM certificate chain; SIGHUP reloads it"},
    {OPTION_PATH, SETTING(tls_key), "tls-key", .placeholder = "FILE",
     .help = "The certificate's private key"},
    {OPTION_NUMBER, SETTING(pool), "pool", .placeholder = "N", .fallback = "4", .max = 1024,
     .help = "Unused sandboxes to keep ready for each template"},
    {OPTION_NUMBER, SETTING(max_sandboxes), "max-sandboxes", .placeholder = "N", .fallback = "2000",
     .min = 1, .max = UID_BLOCKS - 1, .help = "The most that may run at once"},
    {OPTION_NUMBER, SETTING(cpu_overcommit), "cpu-overcommit", .placeholder = "N", .fallback = "0",
     .max = 100000, .help = "Promise each CPU at most N times; 0 for no limit"},
    {OPTION_NUMBER, SETTING(memory_overcommit), "memory-overcommit", .placeholder = "N",
     .fallback = "0", .max = 100000,
     .help = "Promise the memory at most N times; 0 admits while some is free"},
    {OPTION_NUMBER, SETTING(disk_reserve_mb), "disk-reserve-mb", .placeholder = "MB",
     .fallback = "1024", .max = INT32_MAX, .help = "Space on the data folder's disk to keep free"},
    {OPTION_NUMBER, SETTING(max_layer_mb), "max-layer-mb", .placeholder = "MB", .fallback = "32768",
     .min = 1, .max = INT32_MAX, .help = "The most that one layer of a template may unpack to"},
    {0},
};

int supervisor_lock(const struct instance *instance, int *ret_fd, struct error *err)
{
    _auto_close_ int fd = open(instance->run, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? fail(err, -EBUSY, "a server is already running on %s", instance->data)
                   : fail_errno(err, "lock %s", instance->run);
    *ret_fd = take_fd(&fd);
    return 0;
}

static void on_signal(struct supervisor *supervisor, struct watch *watch)
{
    struct signalfd_siginfo received;
    int status;

    if (read(watch->fd, &received, sizeof received) != sizeof received)
        return;
    if (received.ssi_signo == SIGCHLD) {
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;)
            services_note_exit(supervisor, pid, status);
    } else if (received.ssi_signo == SIGHUP) {
        services_reload(supervisor);
    } else if (supervisor->mode == MODE_SERVING) {
        supervisor->mode = MODE_LEAVING;
    }
}

static int open_loop(struct supervisor *supervisor, struct error *err)
{
    static const int handled[] = {SIGCHLD, SIGHUP, SIGINT, SIGTERM};
    sigset_t signals;

    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(handled); i++)
        sigaddset(&signals, handled[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    (void)signal(SIGPIPE, SIG_IGN);

    int fd = -1;
    if ((supervisor->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC)) < 0)
        return fail_errno(err, "start the event loop");
    watch_start(supervisor, &supervisor->signals, fd, on_signal, NULL);
    return 0;
}

static int make_folders(const struct instance *instance, struct error *err)
{
    const struct {
        const char *parent, *name;
        mode_t mode;
    } folders[] = {
        {instance->data, "disks", 0700},  {instance->data, "workspaces", 0700},
        {instance->run, "records", 0700}, {instance->run, "guests", 0711},
        {instance->run, "logs", 0711},    {instance->data, "saved", 0700},
        {instance->run, "saving", 0700},
    };

    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        _auto_free_ char *path = xasprintf("%s/%s", folders[i].parent, folders[i].name);
        if (directory_make(path, folders[i].mode, err) < 0)
            return err->code;
    }
    return 0;
}

static int take_over(struct supervisor *supervisor, struct error *err)
{
    const struct instance *instance = supervisor->site.instance;
    struct cgroup_limits total;
    struct rlimit files;

    /* The services inherit this too. */
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);

    supervisor->end_waiter = supervisor->stop_waiter = supervisor->requests.fd = -1;
    capacity_measure_host(supervisor, &total);
    if (file_read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", supervisor->boot_id,
                       sizeof supervisor->boot_id, err) < 0 ||
        make_folders(instance, err) < 0 || open_loop(supervisor, err) < 0 ||
        cgroup_tree_open(instance->run, instance->name,
                         supervisor->mode == MODE_SERVING ? &total : NULL,
                         &supervisor->site.cgroups, err) < 0)
        return err->code;
    return sandboxes_adopt(supervisor, err);
}

static void serve(struct supervisor *supervisor)
{
    while (supervisor->mode == MODE_SERVING) {
        if (clock_now_ms() >= supervisor->wake_at) {
            supervisor->wake_at = deadline_in(TICK_MS);
            fence_enforce(supervisor);
            services_tend(supervisor);
            templates_tend(supervisor);
            sandboxes_expire(supervisor);
            memory_loans_tend(supervisor);
            capacity_guard_disk(supervisor);
            pool_refill(supervisor);
            vms_tend(supervisor);
            sandboxes_start_workers(supervisor);
        }
        loop_step(supervisor);
    }
}

static bool is_settled(const struct supervisor *supervisor)
{
    size_t at_rest = supervisor->in_phase[PHASE_ERASED];

    if (supervisor->mode == MODE_LEAVING)
        at_rest += supervisor->in_phase[PHASE_RUNNING];
    /* One that could not be erased waits for the next supervisor. */
    if (supervisor->failure.code < 0)
        at_rest += supervisor->in_phase[PHASE_DEAD];
    return at_rest == supervisor->sandbox_count && supervisor->saver_count == 0;
}

static int finish(struct supervisor *supervisor, struct error *err)
{
    for (size_t i = 0; i < supervisor->template_count; i++)
        watch_close(supervisor, &supervisor->templates[i]->zygote);
    vms_stop_baking(supervisor);

    for (;;) {
        for (size_t i = supervisor->sandbox_count; i-- > 0;)
            if (supervisor->mode == MODE_STOPPING || !supervisor->sandboxes[i]->record.handed_out)
                sandbox_end(supervisor, supervisor->sandboxes[i], END_SERVER_STOPPED);
        vms_tend(supervisor);
        sandboxes_start_workers(supervisor);
        if (!is_settled(supervisor)) {
            supervisor->wake_at = deadline_in(TICK_MS);
            loop_step(supervisor);
        } else if (!sandboxes_end_strays(supervisor)) {
            break;
        }
    }

    supervisor->wake_at = deadline_in(REPORTING_GRACE_MS);
    while (supervisor->gateway.pid > 0 && supervisor->in_phase[PHASE_ERASED] > 0 &&
           clock_now_ms() < supervisor->wake_at)
        loop_step(supervisor);

    _auto_free_ char *socket_path = instance_supervisor_socket(supervisor->site.instance);
    services_stop(supervisor);
    unlink(socket_path);
    cgroup_tree_remove(supervisor->site.instance->run, &supervisor->site.cgroups);

    *err = supervisor->failure;
    requests_reply(&supervisor->stop_waiter, NULL, err);
    return err->code;
}

int supervisor_run(const struct instance *instance, const struct supervisor_settings *settings,
                   int listener_fd, char *const *service_arguments, struct error *err)
{
    struct supervisor supervisor = {
        .settings = settings,
        .site.instance = instance,
        .gateway.name = "gateway",
        .egress.name = "egress",
        .listener = listener_fd,
        .service_arguments = service_arguments,
    };

    /* Workers hold disk keys for a moment. */
    prctl(PR_SET_DUMPABLE, 0);
    if (payload_unpack(instance, err) < 0 ||
        payload_build_templates(instance, settings->cache, NULL, err) < 0 ||
        site_prepare(&supervisor.site, err) < 0 || take_over(&supervisor, err) < 0 ||
        layer_store_open(instance, supervisor.boot_id, err) < 0 ||
        requests_listen(&supervisor, err) < 0)
        return err->code;

    for (size_t i = 0; settings->pool > 0 && i < ARRAY_SIZE(default_templates); i++) {
        struct template *template;
        if (template_find(&supervisor, default_templates[i], &template, err) < 0)
            return err->code;
    }
    fence_adopt(&supervisor);
    vms_prepare(&supervisor);
    serve(&supervisor);
    return finish(&supervisor, err);
}

int supervisor_clean_up(const struct instance *instance, bool force, struct error *err)
{
    struct supervisor supervisor = {.site.instance = instance, .mode = MODE_STOPPING};

    if (take_over(&supervisor, err) < 0 ||
        (!force && sandboxes_refuse_if_frozen(&supervisor, err) < 0))
        return err->code;
    return finish(&supervisor, err);
}
