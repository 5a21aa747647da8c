/* A team reads its own credits. Only the operator adds to them, with `areia credits add`. */
#include "api/route.h"
#include "ledger/report.h"

static int respond(struct api_call *call)
{
    _auto_free_ char *text = report_to_text(call->reply);

    http_respond(call->exchange, 200, "application/json", slice_of(text));
    return 0;
}

static int show(struct api_call *call, struct error *err)
{
    return report_balance(call->store, &call->team, &call->reply, err) ?: respond(call);
}

static int usage(struct api_call *call, struct error *err)
{
    return report_usage(call->store, &call->team, call->query, &call->reply, err) ?: respond(call);
}

static int send_page(void *context, struct slice csv, struct error *err)
{
    struct http_exchange *exchange = context;

    if (exchange->progress == RESPONSE_NONE) {
        http_add_header(exchange, "Content-Disposition", "attachment; filename=\"credits.csv\"");
        http_start(exchange, 200, "text/csv; charset=utf-8", HTTP_CHUNKED);
    }
    return http_write(exchange, csv) < 0 ? fail(err, -ECONNRESET, "the client has left") : 0;
}

static int export(struct api_call *call, struct error *err)
{
    return report_export(call->store, &call->team, send_page, call->exchange, err);
}

const struct api_route credit_routes[] = {
    {"GET", "/areia/v1/credits", .serve = show},
    {"GET", "/areia/v1/credits/usage", .serve = usage},
    {"GET", "/areia/v1/credits/export", .serve = export},
    {0},
};
