#pragma once

#include "supervisor/instance.h"

/* What `areia stop` does. */
int serve_stop(const struct instance *instance, struct error *err);
