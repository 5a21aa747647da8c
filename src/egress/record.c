#include "egress/record.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"

#define RECORD_VERSION 1

struct record {
    uint32_t version;
    uint32_t host_count;
    bool is_partial;
    struct tally total;
    struct host {
        char name[HOSTNAME_SIZE];
        uint16_t port;
        struct tally tally;
    } hosts[RECORD_HOSTS_MAX];
};

int record_open(int folder_fd, const char *id, struct record **ret_record, struct error *err)
{
    /* Allocated now, because a full file system would otherwise be a SIGBUS later. */
    _auto_close_ int fd = openat(folder_fd, id, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || fallocate(fd, 0, 0, sizeof(struct record)) < 0)
        return fail_errno(err, "open the network record of %s", id);

    struct record *record = mmap(NULL, sizeof *record, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (record == MAP_FAILED)
        return fail_errno(err, "map the network record of %s", id);
    if (record->version != RECORD_VERSION) {
        memset(record, 0, offsetof(struct record, hosts));
        record->version = RECORD_VERSION;
    }
    *ret_record = record;
    return 0;
}

void record_close(struct record **record)
{
    if (*record)
        munmap(take_ptr(record), sizeof(struct record));
}

static struct host *find_host(struct record *record, const struct destination *destination)
{
    struct host wanted = {.port = destination->port};

    destination_host(destination, wanted.name);
    for (uint32_t i = 0; i < record->host_count; i++)
        if (record->hosts[i].port == wanted.port && strcmp(record->hosts[i].name, wanted.name) == 0)
            return &record->hosts[i];
    if (record->host_count == RECORD_HOSTS_MAX)
        return NULL;
    record->hosts[record->host_count] = wanted;
    return &record->hosts[record->host_count++];
}

static void add(struct tally *sum, struct tally tally)
{
    sum->connections += tally.connections;
    sum->refusals += tally.refusals;
    sum->bytes_sent += tally.bytes_sent;
    sum->bytes_received += tally.bytes_received;
}

void record_add(struct record *record, const struct destination *destination, struct tally tally)
{
    struct host *host = find_host(record, destination);

    add(&record->total, tally);
    if (host)
        add(&host->tally, tally);
    else
        record->is_partial = true;
}

static json_t *tally_to_json(struct tally tally)
{
    return json_pack("{sI sI sI sI}", "connections", (json_int_t)tally.connections, "refusals",
                     (json_int_t)tally.refusals, "bytesSent", (json_int_t)tally.bytes_sent,
                     "bytesReceived", (json_int_t)tally.bytes_received);
}

json_t *record_to_json(const struct record *record)
{
    json_t *result = tally_to_json(record ? record->total : (struct tally){0});
    json_t *hosts = json_array();

    for (uint32_t i = 0; record && i < record->host_count; i++) {
        const struct host *host = &record->hosts[i];
        json_t *entry = json_pack("{ss so}", "host", host->name, "port",
                                  host->port ? json_integer(host->port) : json_null());
        json_object_update_new(entry, tally_to_json(host->tally));
        json_array_append_new(hosts, entry);
    }
    json_object_set_new(result, "hosts", hosts);
    json_object_set_new(result, "hostsTruncated", json_boolean(record && record->is_partial));
    return result;
}
