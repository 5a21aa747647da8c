#include "daemon/interpreter/context.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/json.h"
#include "base/thread.h"
#include "daemon/interpreter/idle.h"
#include "daemon/path.h"
#include "daemon/sandbox.h"

/* How long a cancelled cell may take to tell its client. */
#define CANCEL_GRACE_MS 2000

/* Guards the list and every queue. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, context) contexts = TAILQ_HEAD_INITIALIZER(contexts);
static size_t created_count; /* default contexts are not counted */

static char *resolve_cwd(const char *cwd)
{
    const struct sandbox *sandbox = sandbox_get();
    const char *base = sandbox->workdir;
    struct account user;
    struct error err;

    if (cwd && cwd[0] == '/')
        return xstrdup(cwd);
    if (!base)
        base = account_find(sandbox->user, &user, &err) == 0 ? user.home : "/";
    return cwd && cwd[0] ? xasprintf("%s/%s", base, cwd) : xstrdup(base);
}

/* Takes over `cwd`. */
static struct context *add_context(const struct language *language, char *cwd, bool is_default)
{
    struct context *context = xcalloc(1, sizeof *context);

    random_uuid(context->id);
    context->language = language;
    context->cwd = cwd;
    context->is_default = is_default;
    TAILQ_INIT(&context->turns);
    TAILQ_INSERT_TAIL(&contexts, context, link);
    created_count += !is_default;
    return context;
}

static struct context *default_context(const struct language *language)
{
    struct context *context;

    TAILQ_FOREACH (context, &contexts, link)
        if (context->is_default && context->language == language)
            return context;
    return add_context(language, resolve_cwd(NULL), true);
}

static int open_turn(struct turn *turn, struct error *err)
{
    turn->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return turn->wake_fd < 0 ? fail_errno(err, "make an eventfd") : 0;
}

static void enqueue(struct context *context, struct turn *turn)
{
    turn->context = context;
    TAILQ_INSERT_TAIL(&context->turns, turn, link);
}

int context_join(struct slice id, struct turn *turn, struct error *err)
{
    struct context *context;

    if (open_turn(turn, err) < 0)
        return err->code;
    WITH_LOCK(&lock);
    TAILQ_FOREACH (context, &contexts, link) {
        if (slice_is(id, context->id)) {
            enqueue(context, turn);
            return 0;
        }
    }
    return fail(err, -ENOENT, "Context %.*s not found", SLICE_ARG(id));
}

int context_join_default(const struct language *language, struct turn *turn, struct error *err)
{
    if (open_turn(turn, err) < 0)
        return err->code;
    WITH_LOCK(&lock);
    enqueue(default_context(language), turn);
    return 0;
}

int context_join_new(const struct language *language, const char *cwd, struct turn *turn,
                     struct error *err)
{
    _auto_free_ char *asked = resolve_cwd(cwd);
    _auto_free_ char *path = path_follow(asked);
    struct stat st;

    if (stat(path, &st) < 0 || !S_ISDIR(st.st_mode))
        return fail(err, -EINVAL, "cwd '%s' is not a directory", path);
    if (open_turn(turn, err) < 0)
        return err->code;
    WITH_LOCK(&lock);
    if (created_count == CONTEXTS_MAX)
        return fail(err, -EMFILE, "a sandbox can have %d contexts besides the default ones",
                    CONTEXTS_MAX);
    enqueue(add_context(language, take_ptr(&path), false), turn);
    return 0;
}

static bool is_first(const struct turn *turn)
{
    WITH_LOCK(&lock);
    return TAILQ_FIRST(&turn->context->turns) == turn;
}

bool turn_has_come(struct turn *turn)
{
    eventfd_t wakes;

    eventfd_read(turn->wake_fd, &wakes);
    if (!turn->granted && is_first(turn)) {
        turn->granted = true;
        idle_unwatch(turn->context->kernel);
    }
    return turn->granted;
}

bool turn_is_awaited(const struct turn *turn)
{
    WITH_LOCK(&lock);
    return TAILQ_NEXT(turn, link) != NULL;
}

static void cancel(struct turn *turn, const char *reason)
{
    turn->cancelled = reason;
    eventfd_write(turn->wake_fd, 1);
}

static void cancel_ahead(const struct turn *turn, const char *reason)
{
    WITH_LOCK(&lock);
    for (struct turn *ahead = TAILQ_FIRST(&turn->context->turns); ahead != turn;
         ahead = TAILQ_NEXT(ahead, link))
        cancel(ahead, reason);
}

/* Frees a cell that is stuck writing to a client which does not read. */
static void cut_off_first(const struct turn *turn)
{
    WITH_LOCK(&lock);
    const struct turn *first = TAILQ_FIRST(&turn->context->turns);
    if (first != turn)
        shutdown(first->client_fd, SHUT_RDWR);
}

void turn_seize(struct turn *turn, const char *reason)
{
    cancel_ahead(turn, reason);
    while (!turn_has_come(turn))
        if (fd_wait(turn->wake_fd, POLLIN, deadline_in(CANCEL_GRACE_MS)) < 0)
            cut_off_first(turn);
}

static void dequeue(struct turn *turn)
{
    struct context *context = take_ptr(&turn->context);

    WITH_LOCK(&lock);
    bool was_first = TAILQ_FIRST(&context->turns) == turn;
    TAILQ_REMOVE(&context->turns, turn, link);

    const struct turn *next = TAILQ_FIRST(&context->turns);
    if (next && was_first)
        eventfd_write(next->wake_fd, 1);
    if (!next && context->removed) {
        free(context->cwd);
        free(context);
    }
}

void turn_leave(struct turn *turn)
{
    if (turn->context) {
        if (turn->granted)
            idle_watch(turn->context->kernel);
        dequeue(turn);
    }
    close_fd(&turn->wake_fd);
}

void context_remove(struct turn *turn)
{
    struct context *context = turn->context;

    kernel_free(&context->kernel);
    WITH_LOCK(&lock);
    if (context->removed)
        return;
    context->removed = true;
    TAILQ_REMOVE(&contexts, context, link);
    created_count -= !context->is_default;
    for (struct turn *behind = TAILQ_NEXT(turn, link); behind; behind = TAILQ_NEXT(behind, link))
        cancel(behind, "The context was removed");
}

json_t *context_to_json(const struct context *context)
{
    return json_pack("{ss ss so}", "id", context->id, "language", context->language->name, "cwd",
                     json_from_bytes(slice_of(context->cwd)));
}

json_t *context_list(void)
{
    json_t *list = json_array();
    struct context *context;

    WITH_LOCK(&lock);
    for (const struct language *language = languages; language->name; language++)
        if (language->listed_from_start)
            default_context(language);
    TAILQ_FOREACH (context, &contexts, link)
        json_array_append_new(list, context_to_json(context));
    return list;
}
