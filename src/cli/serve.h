#pragma once

#include "contract/instance.h"

/* What `areia stop --force` does. */
int serve_stop(const struct instance *instance, struct error *err);
