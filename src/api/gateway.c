#include "api/gateway.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "api/forwarding.h"
#include "api/job.h"
#include "api/proxy.h"
#include "api/router.h"
#include "api/tls_identity.h"
#include "api/trace.h"
#include "api/volume_content.h"
#include "base/log.h"
#include "base/random.h"
#include "base/thread.h"
#include "http/server.h"
#include "http/url.h"

#define STOP_GRACE_MS 1000
#define UNSENT_MAX (256 * KIB)

const struct option_spec gateway_options[] = {
    {OPTION_TEXT, offsetof(struct gateway_settings, domain), "domain", .placeholder = "NAME[:PORT]",
     .help = "Clients reach a sandbox at PORT-ID.NAME (default: localhost, with our port)"},
    {OPTION_NUMBER, offsetof(struct gateway_settings, max_connections), "max-connections",
     .placeholder = "N", .fallback = "4096", .help = "Most clients connected at one time", .min = 8,
     .max = 100000},
    {OPTION_FLAG, offsetof(struct gateway_settings, log_requests), "log-requests",
     .help = "Log a line for each request"},
    {OPTION_GROUP, offsetof(struct gateway_settings, api), .group = api_options},
    {0},
};

struct gateway {
    char domain[HOST_NAME_SIZE + sizeof ":65535"];
    char domain_name[HOST_NAME_SIZE]; /* without the port */
    struct api *api;
    struct proxy proxy;
    struct commons seats; /* the connections, of which a team holds one for each open request */
    bool has_tls, logs_requests;
    struct tls_identity identity;
    sigset_t signals;
    int stop_fd;
};

static void serve_control_plane(struct gateway *gateway, struct http_exchange *exchange,
                                struct trace *trace, struct portion *seat)
{
    _auto_call_ struct api_call call = *api_services(gateway->api);

    call.seat = seat;
    if (slice_starts_with(exchange->request.head.path, VOLUME_CONTENT_PREFIX)) {
        trace->route = VOLUME_CONTENT_PREFIX;
        volume_content_serve(&call, exchange);
    } else if (slice_is(exchange->request.head.path, JOB_PATH)) {
        trace->route = JOB_PATH;
        job_route_serve(&call, exchange);
    } else {
        call.exchange = exchange;
        call.trace = trace;
        router_serve(&call);
    }
}

static void dispatch(struct http_exchange *exchange, void *context)
{
    struct gateway *gateway = context;
    _auto_portion_ struct portion seat = {&gateway->seats};
    struct proxy_route route;
    struct trace trace;
    struct error err;

    int r = proxy_route_find(&exchange->request.head, gateway->domain_name, &route, &err);
    bool for_sandbox = r >= 0 && route.kind != ROUTE_CONTROL_PLANE;

    trace_begin(&trace, exchange, !for_sandbox);
    if (r < 0) {
        http_respond_error(exchange, 400, "%s", err.message);
    } else if (proxy_answer_preflight(exchange, &route)) {
        trace.route = "preflight";
    } else if (forward_if_remote(api_services(gateway->api), exchange, &route, &seat)) {
        trace.route = "forwarded";
    } else if (for_sandbox) {
        trace.route = "sandbox";
        proxy_serve(&gateway->proxy, exchange, &route, &seat);
    } else {
        serve_control_plane(gateway, exchange, &trace, &seat);
    }
    trace_end(&trace, exchange, gateway->logs_requests);
}

static int accept_tls(struct stream *stream, int64_t deadline, void *context)
{
    struct gateway *gateway = context;
    struct error unreported; /* anyone can cause one, so it does not reach the log */

    return tls_identity_accept(&gateway->identity, stream, deadline, &unreported);
}

static void reload_certificate(struct gateway *gateway)
{
    struct error err;

    if (tls_identity_load(&gateway->identity, gateway->proxy.instance, &err) < 0)
        log_error("kept the old certificate: %s", err.message);
    else
        log_info("reloaded the certificate");
}

static void *keep_house(void *argument)
{
    struct gateway *gateway = argument;

    for (;;) {
        int signal_number = sigtimedwait(&gateway->signals, NULL, &(struct timespec){.tv_sec = 1});
        if (signal_number == SIGTERM || signal_number == SIGINT)
            break;
        if (signal_number == SIGHUP && gateway->has_tls)
            reload_certificate(gateway);
        proxy_pool_sweep(gateway->proxy.pool);
    }
    eventfd_write(gateway->stop_fd, 1);
    return NULL;
}

/* Browsers and resolvers send every name under .localhost to loopback. */
static int use_default_domain(struct gateway *gateway, struct error *err)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char port[NI_MAXSERV];

    if (getsockname(GATEWAY_LISTENER_FD, (struct sockaddr *)&address, &size) < 0 ||
        getnameinfo((struct sockaddr *)&address, size, NULL, 0, port, sizeof port, NI_NUMERICSERV))
        return fail(err, -ENOTSOCK, "the gateway has no listener; start it with `areia serve`");

    (void)snprintf(gateway->domain, sizeof gateway->domain, "localhost:%s", port);
    (void)snprintf(gateway->domain_name, sizeof gateway->domain_name, "localhost");
    return 0;
}

static int use_domain(struct gateway *gateway, const char *domain, struct error *err)
{
    struct slice name;
    uint16_t port;

    if (!url_split_host(slice_of(domain), &name, &port) || name.ptr != domain ||
        strspn(domain, RANDOM_ALPHANUMERIC "-.") != name.len || slice_starts_with(name, ".") ||
        slice_ends_with(name, ".") ||
        !slice_copy(name, gateway->domain_name, sizeof gateway->domain_name) ||
        !slice_copy(slice_of(domain), gateway->domain, sizeof gateway->domain))
        return fail(err, -EINVAL,
                    "--domain must be a lower-case name with an optional port, such as "
                    "sandboxes.example.com:8443, not '%s'",
                    domain);
    return 0;
}

/* Accepted sockets inherit these. */
static void tune_listener(int fd)
{
    /* Spliced pages stay charged to their sandbox while they wait for a reader that has stopped. */
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){UNSENT_MAX}, sizeof(int));
    /* A client that vanishes is noticed within two minutes. */
    (void)setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){60}, sizeof(int));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){15}, sizeof(int));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){4}, sizeof(int));
}

static int prepare_process(struct gateway *gateway, struct error *err)
{
    struct rlimit files;

    sigemptyset(&gateway->signals);
    sigaddset(&gateway->signals, SIGTERM);
    sigaddset(&gateway->signals, SIGINT);
    sigaddset(&gateway->signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &gateway->signals, NULL);
    (void)signal(SIGPIPE, SIG_IGN);

    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    tune_listener(GATEWAY_LISTENER_FD);
    if (fcntl(GATEWAY_LISTENER_FD, F_SETFD, FD_CLOEXEC) < 0)
        return fail_errno(err, "use the listening socket");
    gateway->stop_fd = eventfd(0, EFD_CLOEXEC);
    return gateway->stop_fd < 0 ? fail_errno(err, "make an event descriptor") : 0;
}

static int start(struct gateway *gateway, const struct instance *instance,
                 const struct gateway_settings *settings, struct error *err)
{
    int r = settings->domain ? use_domain(gateway, settings->domain, err)
                             : use_default_domain(gateway, err);
    if (r >= 0)
        r = prepare_process(gateway, err);
    if (r >= 0)
        r = api_start(instance, &settings->api, gateway->domain, &gateway->api, err);
    if (r >= 0 && gateway->has_tls)
        r = tls_identity_load(&gateway->identity, instance, err);
    if (r < 0)
        return r;

    gateway->proxy = (struct proxy){
        .instance = instance,
        .sandboxes = api_services(gateway->api)->sandboxes,
        .pool = proxy_pool_new((size_t)settings->max_connections),
        .https_ports = SSL_CTX_new(TLS_client_method()),
    };
    r = thread_start(keep_house, gateway, NULL);
    return r < 0 ? fail_code(err, r, "start a thread") : 0;
}

int gateway_run(const struct instance *instance, const struct gateway_settings *settings,
                const struct tls_paths *tls, struct error *err)
{
    /* Static, because threads use it until the process ends. */
    static struct gateway gateway = {.identity = TLS_IDENTITY_NONE};
    struct http_service service = {
        .handle = dispatch,
        .prepare = tls->cert ? accept_tls : NULL,
        .context = &gateway,
        .max_connections = (size_t)settings->max_connections,
    };

    gateway.seats = (struct commons)COMMONS(service.max_connections);
    gateway.has_tls = tls->cert != NULL;
    gateway.logs_requests = settings->log_requests;
    int r = start(&gateway, instance, settings, err);
    if (r >= 0)
        r = cluster_serve(api_services(gateway.api)->cluster, &service, gateway.stop_fd, err);
    if (r < 0)
        return r;

    r = http_serve(GATEWAY_LISTENER_FD, gateway.stop_fd, STOP_GRACE_MS, &service, err);
    cluster_finish_serving(api_services(gateway.api)->cluster, gateway.stop_fd);
    return r == -EBUSY ? 0 : r; /* what is still running was never acknowledged */
}
