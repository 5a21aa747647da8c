#pragma once

#include "contract/instance.h"

/* Gives up root, and then all that the gateway does not need. `folder` is where its store shows. */
int gateway_lock_down(const struct instance *instance, const char *folder, struct error *err);
