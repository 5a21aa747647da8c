/* What a sandbox has done on the network. It is kept in a mapped file under the run folder, so it
 * survives the death of egress. The caller serialises access. */
#pragma once

#include "network/policy.h"

#define RECORD_HOSTS_MAX 256

struct tally {
    uint64_t connections, refusals, bytes_sent, bytes_received;
};

struct record;

/* The sandbox's record, which is made if there is none. */
int record_open(int folder_fd, const char *id, struct record **ret_record, struct error *err);
void record_close(struct record **record);

/* Hosts beyond RECORD_HOSTS_MAX count only in the totals. */
void record_add(struct record *record, const struct destination *destination, struct tally tally);
/* NULL is an empty record. */
json_t *record_to_json(const struct record *record);
