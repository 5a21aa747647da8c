/* `areia serve` and `areia stop`, and the two services that the supervisor starts. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/gateway.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/tcp.h"
#include "cli/command.h"
#include "cli/config.h"
#include "cli/serve.h"
#include "contract/isolation.h"
#include "egress/egress.h"
#include "sandbox/pause.h"
#include "sandbox/seed.h"
#include "supervisor/cgroup/cgroup.h"
#include "supervisor/supervisor.h"
#include "supervisor_client/client.h"
#include "unpacker/unpacker.h"

#define PREDECESSOR_PATIENCE_MS 10000
#define RETRY_MS 10

struct serve_settings {
    struct instance_settings instance;
    const char *seed_file, *listen, *isolation;
    bool log_json;
    struct supervisor_settings supervisor;
    struct gateway_settings gateway;
    struct egress_settings egress;
};

#define SETTING(field) offsetof(struct serve_settings, field)

static const struct option_spec serve_options[] = {
    {OPTION_GROUP, SETTING(instance), .group = instance_options},
    {OPTION_TEXT, SETTING(listen), "listen", .placeholder = "HOST:PORT",
     .fallback = "127.0.0.1:7480", .help = "The address to serve on; port 0 takes a free one"},
    {OPTION_PATH, SETTING(seed_file), "seed-file", .placeholder = "FILE",
     .help = "The seed that all nodes of a cluster share; see `areia node seed`"},
    {OPTION_FLAG, SETTING(log_json), "log-json", .help = "Write each line of the log as JSON"},
    {OPTION_TEXT, SETTING(isolation), "isolation", .placeholder = "LEVEL", .fallback = "namespace",
     .help = "The weakest level that a sandbox gets: namespace or microvm"},
    {OPTION_TEXT, SETTING(supervisor.vm_accel), "vm-accel", .placeholder = "NAME",
     .help = "What runs VMs: kvm (the default), or tcg to emulate them, which is much slower"},
    {OPTION_GROUP, SETTING(supervisor), .group = supervisor_options},
    {OPTION_GROUP, SETTING(gateway), .group = gateway_options},
    {OPTION_GROUP, SETTING(egress), .group = egress_options},
    {0},
};

/* The gateway of a supervisor that was killed holds the port for a moment longer than that held its
 * lock. Only a killed one leaves its socket behind. */
static int listen_after_predecessor(const struct instance *instance, const char *text, int *ret_fd,
                                    char ret_address[static TCP_ADDRESS_SIZE], struct error *err)
{
    _auto_free_ char *path = instance_supervisor_socket(instance);
    int64_t deadline = deadline_in(access(path, F_OK) == 0 ? PREDECESSOR_PATIENCE_MS : 0);
    int r;

    while ((r = tcp_listen(text, ret_fd, ret_address, err)) == -EADDRINUSE &&
           clock_now_ms() < deadline)
        clock_sleep_ms(RETRY_MS);
    return r == -EINVAL ? fail_context(err, "--listen") : r;
}

static int take_cgroup_scope(struct error *err)
{
    char *const *arguments = command_original_arguments();
    _auto_free_ char *program = realpath("/proc/self/exe", NULL);
    size_t count = 0;

    while (arguments[count])
        count++;
    _auto_free_ const char **argv = xcalloc(count + 3, sizeof *argv);
    argv[0] = program ?: program_invocation_name;
    argv[1] = "serve";
    memcpy(argv + 2, arguments, count * sizeof *argv);
    return cgroup_take_scope(argv, err);
}

static int open_instance(const struct serve_settings *settings, bool create,
                         struct instance *instance, struct error *err)
{
    uint32_t least;

    if (isolation_parse(settings->isolation, "--isolation", &least, err) < 0 ||
        vm_accel_parse(settings->supervisor.vm_accel, &(uint32_t){0}, err) < 0 ||
        instance_open(&settings->instance, create, instance, err) < 0)
        return err->code;
    instance->least_isolation = least;
    instance->has_object_store = settings->gateway.api.objects.bucket.url != NULL;
    return 0;
}

static int run_serve(const void *context, char **args, struct error *err)
{
    const struct serve_settings *settings = context;
    _auto_close_ int lock = -1, listener = -1;
    char address[TCP_ADDRESS_SIZE];
    struct instance instance;

    (void)args;
    log_set_name("supervisor");
    log_use_json(settings->log_json);
    if (!settings->supervisor.tls_cert != !settings->supervisor.tls_key)
        return fail(err, -EINVAL, "--tls-cert and --tls-key go together");
    if (egress_check_settings(&settings->egress, err) < 0 ||
        bucket_check_settings(&settings->gateway.api.objects.bucket, err) < 0 ||
        image_check_settings(&settings->gateway.api.builder.images, err) < 0 ||
        open_instance(settings, true, &instance, err) < 0 || take_cgroup_scope(err) < 0 ||
        supervisor_lock(&instance, &lock, err) < 0 ||
        (settings->seed_file && seed_install(settings->seed_file, instance.data, err) < 0) ||
        listen_after_predecessor(&instance, settings->listen, &listener, address, err) < 0 ||
        instance_write_address(&instance, address, err) < 0)
        return err->code;

    log_info("starting on %s, with its data in %s", address, instance.data);
    return supervisor_run(&instance, &settings->supervisor, listener, command_original_arguments(),
                          err);
}

static int run_gateway(const void *context, char **args, struct error *err)
{
    const struct serve_settings *settings = context;
    const struct tls_paths tls = {settings->supervisor.tls_cert, settings->supervisor.tls_key};
    struct gateway_settings gateway = settings->gateway;
    struct instance instance;

    (void)args;
    log_set_name("gateway");
    log_use_json(settings->log_json);
    if (open_instance(settings, false, &instance, err) < 0)
        return err->code;

    /* Images are pulled by the rules of egress. */
    gateway.api.builder.allow_private = &settings->egress.allowed_ranges;
    gateway.api.builder.upstream_proxy = settings->egress.upstream_proxy;
    gateway.api.builder.no_proxy = settings->egress.no_proxy;
    return gateway_run(&instance, &gateway, &tls, err);
}

static int run_egress(const void *context, char **args, struct error *err)
{
    const struct serve_settings *settings = context;
    struct instance instance;

    (void)args;
    log_set_name("egress");
    log_use_json(settings->log_json);
    if (instance_open(&settings->instance, false, &instance, err) < 0)
        return err->code;
    return egress_run(&instance, &settings->egress, err);
}

static int run_unpacker(const void *settings, char **args, struct error *err)
{
    (void)settings;
    (void)args;
    return unpacker_run(err);
}

struct stop_settings {
    struct instance_settings instance;
    bool pause, force;
    int64_t wait_s;
};

static const struct option_spec stop_options[] = {
    {OPTION_GROUP, offsetof(struct stop_settings, instance), .group = instance_options},
    {OPTION_FLAG, offsetof(struct stop_settings, pause), "pause",
     .help = "Write every sandbox to disk, and end none"},
    {OPTION_FLAG, offsetof(struct stop_settings, force), "force",
     .help = "Write none to disk, and end those that are paused in memory too"},
    STOP_WAIT_OPTION(offsetof(struct stop_settings, wait_s)),
    {0},
};

int serve_stop(const struct instance *instance, bool force, struct error *err)
{
    _auto_close_ int lock = -1;

    log_set_name("stop");
    /* A server that is starting or leaving holds the lock but does not answer. */
    for (int r; (r = supervisor_lock(instance, &lock, err)) < 0; clock_sleep_ms(RETRY_MS)) {
        if (r != -EBUSY)
            return r;
        r = supervisor_stop(instance, force, err);
        if (r < 0 && r != -ECONNREFUSED && r != -ECONNRESET && r != -EPIPE && r != -EALREADY)
            return r;
    }
    return supervisor_clean_up(instance, force, err);
}

static int run_stop(const void *context, char **args, struct error *err)
{
    const struct stop_settings *settings = context;
    struct instance instance;

    (void)args;
    if (settings->pause && settings->force)
        return fail(err, -EINVAL, "--pause and --force exclude each other");
    if (instance_open(&settings->instance, false, &instance, err) < 0)
        return err->code;

    _auto_close_ int gateway = -1;
    int r = settings->force ? 0
                            : sandboxes_prepare_stop(&instance, settings->pause,
                                                     1000 * settings->wait_s, &gateway, err);
    if (r == -ETIMEDOUT)
        return fail(err, r, "%s; try a longer --wait, or --force", err->message);
    if (r < 0 && (r != -ENOTCONN || settings->pause))
        return r;
    return serve_stop(&instance, settings->force, err);
}

const struct command serve_commands[] = {
    {
        .name = "serve",
        .summary = "Run the server",
        .details = "The first start builds the default templates, which takes a few minutes.\n"
                   "SIGTERM or Ctrl-C stops the server and leaves its sandboxes running for the\n"
                   "next one to adopt. `areia env` prints what clients need.\n"
                   "Each option can also be a variable, such as AREIA_LISTEN, or a line such as\n"
                   "`listen = 0.0.0.0:7480` in " CONFIG_DEFAULT_PATH ".",
        .options = serve_options,
        .settings_size = sizeof(struct serve_settings),
        .run = run_serve,
    },
    {
        .name = "stop",
        .summary = "End all sandboxes, and the server if it runs",
        .details =
            "Sandboxes that are paused, or that pause on timeout, are written to disk first,\n"
            "and the next server can resume them. If one cannot be, nothing is stopped.",
        .options = stop_options,
        .settings_size = sizeof(struct stop_settings),
        .run = run_stop,
    },
    {"gateway", .options = serve_options, .settings_size = sizeof(struct serve_settings),
     .run = run_gateway},
    {"egress", .options = serve_options, .settings_size = sizeof(struct serve_settings),
     .run = run_egress},
    {"unpacker", .run = run_unpacker},
    {0},
};
