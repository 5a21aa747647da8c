#include "daemon/router.h"

#include <errno.h>

#include "contract/guest.h"
#include "daemon/files/service.h"
#include "daemon/files/transfer.h"
#include "daemon/interpreter/interpreter.h"
#include "daemon/process/service.h"
#include "daemon/sandbox.h"
#include "daemon/volume/service.h"

#define INTERPRETER_PORT "49999"
#define INIT_MAX (8 * MIB)

static bool is_route(const struct http_exchange *exchange, const char *method, const char *path)
{
    return http_method_is(exchange, method) && slice_is(exchange->request.head.path, path);
}

static void serve_init(struct http_exchange *exchange)
{
    _auto_wipe_buffer_ struct buffer body = BUFFER(INIT_MAX);
    _auto_json_ json_t *request = NULL;
    struct error err;

    int r = http_read_body(exchange, &body, &err);
    if (r < 0)
        http_respond_error(exchange, http_status_of_read_error(r), "%s", err.message);
    else if ((r = json_parse_object(buffer_slice(&body), &request, &err)) < 0 ||
             (r = sandbox_init(request, &err)) < 0)
        http_respond_error(exchange, r == -EEXIST ? 409 : transfer_status(r), "%s", err.message);
    else
        http_respond(exchange, 204, NULL, SLICE(""));
}

static void serve_variables(struct http_exchange *exchange)
{
    _auto_json_ json_t *variables = environment_to_json(&sandbox_get()->variables);
    _auto_free_ char *text = json_to_text(variables);

    http_respond(exchange, 200, "application/json", slice_of(text));
}

void router_handle(struct http_exchange *exchange, void *unused)
{
    const struct http_head *head = &exchange->request.head;
    struct slice port = http_header(exchange, "E2b-Sandbox-Port");
    bool for_interpreter = slice_is(port, INTERPRETER_PORT);

    (void)unused;
    if (slice_is(port, GUEST_VOLUME_PORT))
        volume_serve(exchange);
    else if (!for_interpreter && is_route(exchange, "POST", "/init"))
        serve_init(exchange);
    else if (!for_interpreter && is_route(exchange, "GET", "/health"))
        http_respond(exchange, 204, NULL, SLICE(""));
    else if (!sandbox_get())
        http_respond_error(exchange, 503, "the sandbox is not initialized yet");
    else if (for_interpreter)
        interpreter_serve(exchange);
    else if (is_route(exchange, "GET", "/envs"))
        serve_variables(exchange);
    else if (is_route(exchange, "GET", "/files"))
        download_serve(exchange);
    else if (is_route(exchange, "POST", "/files"))
        upload_serve(exchange);
    else if (!rpc_serve(process_rpcs, exchange) && !rpc_serve(filesystem_rpcs, exchange))
        http_respond_error(exchange, 404, "no route for %.*s %.*s", SLICE_ARG(head->method),
                           SLICE_ARG(head->path));
}
