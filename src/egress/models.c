#include "egress/models.h"

#include "base/clock.h"
#include "egress/dial.h"
#include "http/client.h"
#include "http/relay.h"
#include "network/link.h"

bool destination_is_models(const struct destination *destination)
{
    return destination->port == GRANT_PORT &&
           address_equal(destination->address, address_of_v4(GRANT_ADDRESS));
}

int flow_to_models(struct flow *flow, struct error *err)
{
    _auto_free_ char *path = grant_socket_path(flow->gate->service->instance);
    _auto_stream_ struct stream gateway = STREAM_CLOSED;
    const struct slice id = {flow->gate->id, sizeof flow->gate->id};
    int64_t deadline = deadline_in(DIAL_TIMEOUT_MS);

    int r = stream_connect_unix(path, deadline, &gateway);
    if (r >= 0)
        r = stream_write_by(&gateway, &id, 1, deadline);
    if (r < 0)
        return fail_code(err, r, "reach the gateway's models");

    if (stream_tunnel(&flow->client, &gateway, FLOW_IDLE_MS, err) < 0)
        stream_reset_on_close(&flow->client);
    return 0;
}
