#include "daemon/process/table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/thread.h"

struct row {
    TAILQ_ENTRY(row) link;
    pid_t pid;
    char *tag;
    struct output *output;
    struct process *process; /* NULL once it has ended */
};

TAILQ_HEAD(rows, row);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct rows running = TAILQ_HEAD_INITIALIZER(running);
static struct rows ended = TAILQ_HEAD_INITIALIZER(ended);
static size_t ended_count;

void table_add(struct process *process, const char *tag)
{
    struct row *row = xcalloc(1, sizeof *row);

    row->pid = process->pid;
    row->tag = tag ? xstrdup(tag) : NULL;
    row->output = output_retain(process->output);
    row->process = process;

    WITH_LOCK(&lock);
    TAILQ_INSERT_TAIL(&running, row, link);
}

static void forget_oldest(void)
{
    struct row *row = TAILQ_FIRST(&ended);

    TAILQ_REMOVE(&ended, row, link);
    ended_count--;
    output_release(&row->output);
    free(row->tag);
    free(row);
}

void table_retire(struct process *process)
{
    WITH_LOCK(&lock);
    struct row *row = TAILQ_FIRST(&running);
    while (row && row->process != process)
        row = TAILQ_NEXT(row, link);
    if (!row)
        return; /* a kill and the process's own thread both come here */

    row->process = NULL;
    TAILQ_REMOVE(&running, row, link);
    TAILQ_INSERT_TAIL(&ended, row, link);
    if (++ended_count > TABLE_ENDED_MAX)
        forget_oldest();
}

static struct row *find(struct rows *rows, struct selector selector)
{
    struct row *row;

    TAILQ_FOREACH_REVERSE(row, rows, rows, link)
    if (selector.tag ? row->tag && strcmp(row->tag, selector.tag) == 0 : row->pid == selector.pid)
        break;
    return row;
}

static int not_found(struct selector selector, struct error *err)
{
    if (selector.tag)
        return fail(err, -ENOENT, "process with tag %s not found", selector.tag);
    return fail(err, -ENOENT, "process with pid %d not found", selector.pid);
}

int table_find_process(struct selector selector, struct process **ret_process, struct error *err)
{
    WITH_LOCK(&lock);
    const struct row *row = find(&running, selector);
    if (!row)
        return not_found(selector, err);

    *ret_process = process_retain(row->process);
    return 0;
}

int table_find_output(struct selector selector, pid_t *ret_pid, struct output **ret_output,
                      struct error *err)
{
    WITH_LOCK(&lock);
    const struct row *row = find(&running, selector);
    if (!row && !(row = find(&ended, selector)))
        return not_found(selector, err);

    *ret_pid = row->pid;
    *ret_output = output_retain(row->output);
    return 0;
}

json_t *table_list(void)
{
    json_t *list = json_array();
    const struct row *row;

    WITH_LOCK(&lock);
    TAILQ_FOREACH (row, &running, link)
        json_array_append_new(list, json_pack("{si ss* sO}", "pid", row->pid, "tag", row->tag,
                                              "config", row->process->config));
    return list;
}
