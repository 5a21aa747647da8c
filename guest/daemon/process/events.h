/* The stream of events that a client gets from a process. */
#pragma once

#include "daemon/process/output.h"
#include "daemon/rpc.h"

/* Sends "start", the output as it comes, and "end". */
int events_send(struct call *call, pid_t pid, struct reader *reader, struct error *err);
