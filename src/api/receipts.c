/* A sandbox's receipt: its details, and what it did. */
#include "api/render.h"
#include "api/route.h"
#include "sandbox/receipt.h"

static int get_receipt(struct api_call *call, struct error *err)
{
    _auto_record_ struct record record = {0};

    if (api_check_sandbox(call, err) < 0)
        return err->code;
    /* Asking stores an end that the supervisor has yet to report. */
    sandbox_end_cause(call->sandboxes, slice_of(call->arguments[0]));
    if (api_load_record(call, &record, err) < 0)
        return err->code;

    _auto_json_ json_t *receipt = render_record(&record);
    if (receipt_describe(call->sandboxes, &record, receipt, err) < 0)
        return err->code;
    call->reply = take_ptr(&receipt);
    return 0;
}

const struct api_route receipt_routes[] = {
    {"GET", "/areia/v1/sandboxes/{}/receipt", 200, get_receipt},
    {0},
};
