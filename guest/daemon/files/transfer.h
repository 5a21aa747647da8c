/* GET and POST /files. Both stream, so that a file of any size takes the same memory. */
#pragma once

#include "daemon/account.h"
#include "http/exchange.h"

void download_serve(struct http_exchange *exchange);
void upload_serve(struct http_exchange *exchange);

/* What the query names. */
struct transfer_target {
    struct account account;
    bool has_path;
    char path[PATH_MAX];
};

int transfer_read_query(const struct http_exchange *exchange, struct transfer_target *target,
                        struct error *err);
/* The HTTP status for a negative errno. */
int transfer_status(int code);
