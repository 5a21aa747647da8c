/* The calls of process.Process. */
#pragma once

#include "daemon/rpc.h"

extern const struct rpc process_rpcs[];
