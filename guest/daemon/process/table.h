/* The processes that run, and those that ended lately. */
#pragma once

#include "daemon/process/process.h"

#define TABLE_ENDED_MAX 1000

/* By tag if there is one. Of several that match, the newest is meant. */
struct selector {
    pid_t pid;
    const char *tag;
};

void table_add(struct process *process, const char *tag);
/* From now on the table holds only its output. */
void table_retire(struct process *process);

/* Both give a new reference, or -ENOENT. The first finds only a process that runs. */
int table_find_process(struct selector selector, struct process **ret_process, struct error *err);
int table_find_output(struct selector selector, pid_t *ret_pid, struct output **ret_output,
                      struct error *err);

/* A new array of {pid, tag, config} for those that run, oldest first. */
json_t *table_list(void);
