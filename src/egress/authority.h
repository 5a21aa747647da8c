/* Both ends of an intercepted connection. The authority that sandboxes trust belongs to one
 * server and lives in its run folder, so it outlasts egress and not a boot. */
#pragma once

#include "http/tls.h"

struct authority {
    EVP_PKEY *key;
    X509 *certificate;
    char *pem; /* the certificate */

    EVP_PKEY *leaf_key;
    SSL_CTX *toward_sandbox, *toward_server;
};

/* Reads the host's trusted certificates, so call it while still root. */
int authority_init(struct authority *authority, struct error *err);
/* Reads the key and the certificate at `path`, or makes them. */
int authority_load(struct authority *authority, const char *path, struct error *err);

/* Answers a sandbox's handshake as `name`. */
int authority_accept(const struct authority *authority, struct stream *stream, const char *name,
                     int64_t deadline, struct error *err);

/* Starts TLS with a server, which must prove to be `host`, a name or an address. `ca_pem`, unless
 * it is NULL, stands in for the host's trusted certificates. */
int authority_connect(const struct authority *authority, struct stream *stream, const char *host,
                      const char *ca_pem, int64_t deadline, struct error *err);
