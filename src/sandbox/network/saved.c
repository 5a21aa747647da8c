#include "sandbox/network/saved.h"

#include <errno.h>
#include <stdio.h>

#include "sandbox/network/request.h"

#define PURPOSE_SIZE (sizeof "network/" + SANDBOX_ID_SIZE)

static char *purpose_of(const char *id, char purpose[static PURPOSE_SIZE])
{
    (void)snprintf(purpose, PURPOSE_SIZE, "network/%s", id);
    return purpose;
}

int saved_seal(struct network *network, const char *team_id, const json_t *request, const char *id,
               struct buffer *sealed, struct error *err)
{
    _auto_wipe_buffer_ struct buffer text = BUFFER(LINK_MESSAGE_MAX);
    char purpose[PURPOSE_SIZE];

    json_append(&text, request);
    return vault_seal(network->vault, team_id, purpose_of(id, purpose), buffer_slice(&text), sealed,
                      err);
}

int saved_load(struct network *network, const char *id, json_t **ret_request, struct error *err)
{
    _auto_wipe_buffer_ struct buffer text = BUFFER(LINK_MESSAGE_MAX);
    _auto_rows_ struct store_rows rows = {0};
    _auto_json_ json_t *request = NULL;
    char purpose[PURPOSE_SIZE];

    int r = store_query(network->store,
                        "SELECT team_id, request FROM sandbox_networks"
                        " WHERE sandbox_id = $1 AND request IS NOT NULL",
                        STORE_ARGS(STORE_TEXT(id)), &rows, err);
    if (r <= 0)
        return r < 0 ? r : fail(err, -ESRCH, "sandbox %s is not running", id);

    const struct store_value *row = store_row(&rows, 0);
    if (vault_unseal(network->vault, row[0].bytes.ptr, purpose_of(id, purpose), row[1].bytes, &text,
                     err) < 0 ||
        json_parse_object(buffer_slice(&text), &request, err) < 0)
        return err->code;
    if (json_integer_value(json_field(request, "version")) != REQUEST_VERSION)
        return fail(err, -EPROTO, "the network policy of %s is from a newer version", id);
    *ret_request = take_ptr(&request);
    return 0;
}
