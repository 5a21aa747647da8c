/* Named texts about the server as a whole. */
#pragma once

#include "store/store.h"

/* How clients reach the server that last ran. */
#define SETTING_DOMAIN "domain"
#define SETTING_SCHEME "scheme"

int setting_write(struct store *store, const char *name, const char *value, struct error *err);
/* Returns 1, or 0 and leaves `value` alone if it was never written. */
int setting_read(struct store *store, const char *name, char *value, size_t size,
                 struct error *err);
