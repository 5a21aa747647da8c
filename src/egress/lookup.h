/* Answers a sandbox's DNS queries, whichever resolver they were sent to. */
#pragma once

#include "egress/dns.h"
#include "egress/gate.h"

/* Writes the reply into an empty buffer. It may wait for the host's resolver. */
void lookup_answer(struct gate *gate, const struct dns_query *query, struct buffer *reply);

/* DNS over TCP, until the client has no more to ask. */
void lookup_serve_stream(struct gate *gate, struct stream *client);
