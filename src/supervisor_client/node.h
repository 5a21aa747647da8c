/* What the gateway of a cluster's node asks of its supervisor. */
#pragma once

#include "contract/instance.h"
#include "contract/protocol.h"

int supervisor_room(const struct instance *instance, struct host_room *ret_room, struct error *err);
/* At `deadline`, unless it is moved, the supervisor ends every sandbox and kills the gateway. */
int supervisor_set_fence(const struct instance *instance, int64_t deadline, struct error *err);
