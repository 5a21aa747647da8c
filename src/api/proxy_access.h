/* Who may reach what in a sandbox. The guest checks nothing, so everything is checked here. */
#pragma once

#include "http/head.h"
#include "sandbox/sandbox.h"

#define ACCESS_TOKEN_HEADER "X-Access-Token"
#define TRAFFIC_TOKEN_HEADER "E2B-Traffic-Access-Token"

bool proxy_is_guest_port(uint16_t port);
bool proxy_is_signed_url(const struct http_head *head);
bool proxy_has_access_token(const struct http_head *head, const struct sandbox *sandbox);

/* -EACCES: the access token or the signature. -EPERM: the traffic token. -ENOENT: a route of the
 * guest that is not for clients. */
int proxy_check_access(const struct http_head *head, const struct sandbox *sandbox, uint16_t port,
                       struct error *err);

/* The running sandbox whose token signed the URL, or NULL. It may have expired. */
struct sandbox *proxy_find_signer(struct sandboxes *all, const struct http_head *head);
