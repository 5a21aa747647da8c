/* The OpenAPI document, which scripts/lib/pack-file puts into the binary. */
#include "api/route.h"

extern const struct slice areia_openapi;

static int serve_document(struct api_call *call, struct error *err)
{
    (void)err;
    http_respond(call->exchange, 200, "application/yaml", areia_openapi);
    return 0;
}

const struct api_route document_routes[] = {
    {"GET", "/areia/v1/openapi.yaml", .serve = serve_document, .checks_caller = true},
    {0},
};
