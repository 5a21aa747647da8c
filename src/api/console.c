/* The files of the web console, which scripts/lib/pack-web puts into the binary. */
#include <errno.h>

#include "api/origin.h"
#include "api/route.h"

#define CONSOLE_PATH "/console"

/* With Trusted Types and no policy, no string can become markup or script. */
#define PAGE_POLICY                                                                   \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; " \
    "connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; "     \
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
/* xterm.js parses what a sandbox prints and writes its own styles, so it runs with no origin. */
#define TERMINAL_POLICY                                                               \
    "sandbox allow-scripts; default-src 'none'; script-src 'self'; base-uri 'none'; " \
    "style-src 'self' 'unsafe-inline'; form-action 'none'; frame-ancestors 'self'"

struct web_file {
    const char *name, *etag;
    struct slice bytes;
};

extern const struct web_file areia_web_files[];

static const char *type_of(struct slice name)
{
    static const struct {
        const char *suffix, *type;
    } types[] = {
        {".html", "text/html; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (slice_ends_with(name, types[i].suffix))
            return types[i].type;
    return "text/plain; charset=utf-8";
}

static void send_file(struct http_exchange *exchange, const struct web_file *file)
{
    struct slice name = slice_of(file->name);

    if (slice_starts_with(name, "terminal/")) {
        http_add_header(exchange, "Content-Security-Policy", TERMINAL_POLICY);
        http_add_header(exchange, "Access-Control-Allow-Origin", "*"); /* for its own modules */
    } else {
        http_add_header(exchange, "Content-Security-Policy", PAGE_POLICY);
        http_add_header(exchange, "Cross-Origin-Opener-Policy", "same-origin");
    }
    http_add_header(exchange, "X-Content-Type-Options", "nosniff");
    http_add_header(exchange, "Referrer-Policy", "same-origin");
    http_add_header(exchange, "Cache-Control", "no-cache");
    http_add_header(exchange, "ETag", "%s", file->etag);
    if (slice_is(http_header(exchange, "If-None-Match"), file->etag))
        http_respond(exchange, 304, NULL, SLICE(""));
    else
        http_respond(exchange, 200, type_of(name), file->bytes);
}

static int serve_file(struct api_call *call, struct error *err)
{
    const struct http_head *head = &call->exchange->request.head;
    struct slice name = head->path;

    if (origin_check_host(head, call->domain, err) < 0)
        return err->code;
    if (!slice_take_prefix(&name, CONSOLE_PATH "/")) {
        http_add_header(call->exchange, "Location", CONSOLE_PATH "/");
        http_respond(call->exchange, 302, NULL, SLICE(""));
        return 0;
    }
    for (const struct web_file *file = areia_web_files; file->name; file++) {
        if (slice_is(name.len ? name : SLICE("index.html"), file->name)) {
            send_file(call->exchange, file);
            return 0;
        }
    }
    return fail(err, -ENOENT, "the console has no such file");
}

const struct api_route console_routes[] = {
    {"GET", "/", .serve = serve_file, .checks_caller = true},
    {"GET", CONSOLE_PATH, .serve = serve_file, .checks_caller = true},
    {"GET", CONSOLE_PATH "/{}", .serve = serve_file, .checks_caller = true},
    {"GET", CONSOLE_PATH "/{}/{}", .serve = serve_file, .checks_caller = true},
    {0},
};
