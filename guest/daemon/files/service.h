/* The calls of filesystem.Filesystem. They run as root: the user decides only home and ownership.
 */
#pragma once

#include "daemon/rpc.h"

extern const struct rpc filesystem_rpcs[];
