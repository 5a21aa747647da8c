#include "sandbox/ingress.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

/* It becomes a Host header. */
static int check_host_mask(const char *mask, struct error *err)
{
    struct slice rest = slice_of(mask), character;

    if (rest.len >= SANDBOX_HOST_MASK_SIZE)
        return fail(err, -EINVAL, "'maskRequestHost' is longer than %d bytes",
                    SANDBOX_HOST_MASK_SIZE - 1);
    while (rest.len)
        if (!slice_take_prefix(&rest, "${PORT}") && slice_take(&rest, 1, &character) &&
            !isalnum((unsigned char)*character.ptr) && !strchr("-._:[]", *character.ptr))
            return fail(err, -EINVAL,
                        "'maskRequestHost' must be a host, such as localhost:${PORT}");
    return 0;
}

static int check_https_ports(const json_t *ports, struct error *err)
{
    if (json_array_size(ports) > SANDBOX_HTTPS_PORTS_MAX)
        return fail(err, -EINVAL, "'httpsPorts' has more than %d ports", SANDBOX_HTTPS_PORTS_MAX);

    for (size_t i = 0; i < json_array_size(ports); i++) {
        json_int_t port = json_integer_value(json_array_get(ports, i));

        if (port < 1 || port > UINT16_MAX)
            return fail(err, -EINVAL, "'httpsPorts[%zu]' must be a port from 1 to 65535", i);
        if (port == SANDBOX_PORT_ENVD || port == SANDBOX_PORT_INTERPRETER)
            return fail(err, -EINVAL, "'httpsPorts' cannot hold the reserved port %d", (int)port);
    }
    return 0;
}

int ingress_parse(const json_t *network, json_t **ret_ingress, struct error *err)
{
    bool is_public = true, exposes_localhost = true;
    const char *mask = NULL;
    json_t *ports = NULL;

    if (json_read_bool(network, "allowPublicTraffic", &is_public, err) < 0 ||
        json_read_bool(network, "exposeLocalhostPorts", &exposes_localhost, err) < 0 ||
        json_read_text(network, "maskRequestHost", &mask, err) < 0 ||
        json_read_array(network, "httpsPorts", &ports, err) < 0 || check_host_mask(mask, err) < 0 ||
        check_https_ports(ports, err) < 0)
        return err->code;

    *ret_ingress =
        json_pack("{s:b, s:b, s:s*, s:O*}", "allowPublicTraffic", is_public, "exposeLocalhostPorts",
                  exposes_localhost, "maskRequestHost", mask, "httpsPorts", ports);
    return 0;
}

void ingress_apply(const json_t *ingress, struct sandbox *sandbox)
{
    const json_t *ports = json_field(ingress, "httpsPorts");

    sandbox->ports_are_private = !json_is_true(json_field(ingress, "allowPublicTraffic"));
    sandbox->hides_localhost_ports = json_is_false(json_field(ingress, "exposeLocalhostPorts"));
    slice_copy(json_slice(json_field(ingress, "maskRequestHost")), sandbox->mask_request_host,
               sizeof sandbox->mask_request_host);
    for (size_t i = 0; i < json_array_size(ports) && i < SANDBOX_HTTPS_PORTS_MAX; i++)
        sandbox->https_ports[sandbox->https_port_count++] =
            (uint16_t)json_integer_value(json_array_get(ports, i));
}
