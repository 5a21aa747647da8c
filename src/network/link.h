/* The connection between the gateway and egress: a JSON object in each packet, with a "type".
 *
 *   from the gateway                   from egress
 *   set     {id, policy}               hello    {authority}   first; the certificate, as PEM
 *   remove  {id}                       refusal  {id, text}
 *   record  {id}                       ended    {id, record}  after a removal
 *   sweep                              reply    {serial, record?}
 *                                      failed   {id}          a set that is worth repeating
 *
 * A message with a "serial" gets a reply once it has taken effect. On each new connection the
 * gateway sets every running sandbox, and then sweeps, which removes all the others. */
#pragma once

#include "base/json.h"
#include "contract/instance.h"

/* Within the default buffer of a Unix socket. */
#define LINK_MESSAGE_MAX (192 * KIB)
#define LINK_TIMEOUT_MS 5000

char *link_path(const struct instance *instance, char path[static PATH_MAX]);

/* Fails with a negative errno. */
int link_send(int fd, const json_t *message, int64_t deadline);
/* Waits for as long as the peer lives. NULL once the connection is of no more use. */
json_t *link_receive(int fd);
bool link_message_is(const json_t *message, const char *type);

/* Where a sandbox reaches models: see sandbox/grant.h. The range is reserved for benchmarks. */
#define GRANT_ADDRESS 0xc612fffe
#define GRANT_PORT 80
#define GRANT_URL "http://198.18.255.254/v1"
/* Where egress takes those connections. To be freed. */
char *grant_socket_path(const struct instance *instance);
