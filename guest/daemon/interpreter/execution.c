#include "daemon/interpreter/execution.h"

#include <errno.h>
#include <poll.h>

#include "base/clock.h"
#include "daemon/journal.h"

#define START_TIMEOUT_MS 60000
#define START_STEP_MS 20
#define INTERRUPT_EVERY_MS 2000
#define INTERRUPT_GRACE_MS 10000
/* Empties the largest pipe that a process may ask for, yet an endless writer cannot keep us. */
#define DRAIN_READS_MAX (MIB / KERNEL_READ_SIZE)

struct execution {
    struct turn *turn;
    struct kernel *kernel;
    struct reply *reply;
    bool started, done;
    int64_t interrupt_at; /* once the client is gone */
    int64_t give_up_at;
};

static int check_cancelled(const struct turn *turn, struct error *err)
{
    const char *reason = turn->cancelled;

    return reason ? fail(err, -ECANCELED, "%s", reason) : 0;
}

static int await_greeting(struct turn *turn, struct kernel *kernel, struct reply *reply,
                          struct error *err)
{
    int64_t deadline = deadline_in(START_TIMEOUT_MS);

    while (check_cancelled(turn, err) == 0) {
        int r = kernel_await_greeting(kernel, deadline_in(START_STEP_MS), err);
        if (r != -ETIMEDOUT || clock_now_ms() >= deadline)
            return r;
        if (reply)
            reply_tick(reply);
    }
    return err->code;
}

int ensure_kernel(struct turn *turn, struct reply *reply, struct error *err)
{
    struct context *context = turn->context;

    while (!context->kernel) {
        _auto_kernel_ struct kernel *kernel = NULL;

        int r = kernel_start(context->language, context->cwd, &kernel, err);
        if (r < 0)
            return r;
        r = await_greeting(turn, kernel, reply, err);
        if (r == 0)
            context->kernel = take_ptr(&kernel);
        else if (!kernel->warm || r == -ECANCELED)
            return r;
    }
    return 0;
}

static struct pollfd watch_client(const struct turn *turn, const struct reply *reply)
{
    return (struct pollfd){reply->lost ? -1 : turn->client_fd, POLLRDHUP};
}

static int await_turn(struct turn *turn, struct reply *reply, struct error *err)
{
    while (!turn_has_come(turn) && !turn->cancelled && !reply->lost) {
        struct pollfd fds[] = {watch_client(turn, reply), {turn->wake_fd, POLLIN}};

        poll(fds, ARRAY_SIZE(fds), deadline_poll_timeout(reply->due));
        reply->lost |= fds[0].revents != 0;
        reply_tick(reply);
    }
    if (reply->lost)
        return fail(err, -ECONNRESET, "The client left");
    return check_cancelled(turn, err);
}

static void forward_text(struct execution *execution, enum channel channel)
{
    char storage[KERNEL_READ_SIZE];

    for (size_t reads = 0; reads < DRAIN_READS_MAX; reads++) {
        struct slice bytes = kernel_read(execution->kernel, channel, storage);

        reply_text(execution->reply, channel, bytes);
        if (bytes.len < sizeof storage)
            break;
    }
}

static void forward_all_text(struct execution *execution)
{
    forward_text(execution, CHANNEL_STDOUT);
    forward_text(execution, CHANNEL_STDERR);
}

/* A cell can write to its kernel's socket, so lines that make no sense are passed over. */
static void handle_line(struct execution *execution, const struct line *line)
{
    if (!execution->started) {
        execution->started = slice_is(line->word, "started");
        return;
    }
    forward_all_text(execution);
    if (line->dropped)
        reply_error(execution->reply, "ResultTooLarge",
                    "A result was dropped: the results on their way at one time may take 64 MiB. "
                    "Write large data to a file");
    else if (slice_is(line->word, "event") && slice_starts_with(line->argument, "{"))
        reply_event(execution->reply, line->argument);
    else if (slice_is(line->word, "done"))
        execution->done = true;
}

static int handle_lines(struct execution *execution, struct error *err)
{
    struct line line;

    do {
        if (!kernel_next_line(execution->kernel, &line))
            break;
        if (!execution->started && slice_is(line.word, "stale"))
            return fail(err, -ESTALE, "The warm kernel is stale");
        handle_line(execution, &line);
    } while (!execution->done && execution->kernel->unread.len > 0);
    return 0;
}

/* A cell that ignores interruption keeps its state for as long as it is in nobody's way. */
static int interrupt_if_abandoned(struct execution *execution, struct error *err)
{
    int64_t now = clock_now_ms();

    if (!execution->reply->lost)
        return 0;
    if (execution->give_up_at == NO_DEADLINE) {
        execution->interrupt_at = now;
        execution->give_up_at = now + INTERRUPT_GRACE_MS;
    }
    if (now < execution->interrupt_at)
        return 0;
    if (now >= execution->give_up_at && turn_is_awaited(execution->turn))
        return fail(err, -ETIMEDOUT, "The %s kernel was killed because a cell ignored interruption",
                    execution->kernel->language->name);
    if (execution->started)
        kernel_interrupt(execution->kernel);
    execution->interrupt_at = now + (execution->started ? INTERRUPT_EVERY_MS : START_STEP_MS);
    return 0;
}

/* Waits for one round of events and acts on them. */
static int advance(struct execution *execution, struct error *err)
{
    enum {
        CLIENT = CHANNEL_COUNT,
        WAKE,
        EXIT,
        COUNT
    };
    struct kernel *kernel = execution->kernel;
    struct reply *reply = execution->reply;
    struct pollfd fds[COUNT] = {
        [CLIENT] = watch_client(execution->turn, reply),
        [WAKE] = {execution->turn->wake_fd, POLLIN},
        [EXIT] = {job_exit_fd(kernel->job), POLLIN},
    };

    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
        fds[channel] = (struct pollfd){kernel->ended[channel] ? -1 : kernel->fds[channel], POLLIN};
    poll(fds, COUNT, deadline_poll_timeout(reply->lost ? execution->interrupt_at : reply->due));

    if (fds[CHANNEL_LINES].revents && handle_lines(execution, err) < 0)
        return err->code;
    if (execution->done)
        return 0;
    for (enum channel channel = CHANNEL_STDOUT; channel <= CHANNEL_STDERR; channel++)
        if (fds[channel].revents)
            forward_text(execution, channel);

    /* A forked child may hold the socket open after the kernel's death. */
    if (kernel->ended[CHANNEL_LINES] || (fds[EXIT].revents && !fds[CHANNEL_LINES].revents)) {
        kernel_explain_death(kernel, err);
        forward_all_text(execution);
        return err->code;
    }
    if (fds[WAKE].revents && turn_has_come(execution->turn) &&
        check_cancelled(execution->turn, err) < 0)
        return err->code;

    reply->lost |= fds[CLIENT].revents != 0;
    reply_tick(reply);
    return interrupt_if_abandoned(execution, err);
}

/* After a failure the kernel is of no more use. -ESTALE: a cold one should get the cell. */
static int run_in_kernel(struct turn *turn, const struct cell *cell, struct reply *reply,
                         struct error *err)
{
    struct kernel *kernel = turn->context->kernel;
    struct execution execution = {turn, kernel, reply, .give_up_at = NO_DEADLINE};

    kernel_discard(kernel);
    int r = kernel_send_cell(kernel, cell) < 0 ? kernel_explain_death(kernel, err) : 0;
    while (r == 0 && !execution.done)
        r = advance(&execution, err);

    bool untouched = kernel->warm && kernel->executions == 1 && !execution.started;
    if (r == -ESTALE || r == -EPIPE)
        return untouched ? -ESTALE : -EPIPE;
    return r;
}

static void bury_kernel(struct context *context, const struct error *cause)
{
    journal_warning("%s", cause->message);
    kernel_free(&context->kernel);
}

static void report_restart(struct reply *reply, const struct error *cause)
{
    _auto_free_ char *value =
        xasprintf("%s. The context starts afresh, without its variables.", cause->message);

    reply_error(reply, "ContextRestarting", value);
}

/* This cell is not at fault, so it runs, after a warning. */
static void report_earlier_end(struct context *context, struct reply *reply)
{
    if (context->unreported.code == 0)
        return;
    _auto_free_ char *text =
        xasprintf("%s. The context has started afresh, without its variables.\n",
                  context->unreported.message);
    reply_text(reply, CHANNEL_STDERR, slice_of(text));
    context->unreported.code = 0;
}

static void run_cell(struct turn *turn, const struct cell *cell, struct reply *reply)
{
    struct context *context = turn->context;
    struct error err;
    int r;

    do {
        r = ensure_kernel(turn, reply, &err);
        if (r < 0) {
            reply_error(reply, r == -ECANCELED ? "ContextRestarting" : "KernelStartError",
                        err.message);
            return;
        }
        reply->lost |= http_client_gone(reply->exchange);
        r = reply->lost ? 0 : run_in_kernel(turn, cell, reply, &err);
        if (r == -ESTALE) {
            journal_info("The warm kernel is stale or gone, so a cold one starts");
            kernel_free(&context->kernel);
        }
    } while (r == -ESTALE);

    if (r == -ECANCELED) {
        kernel_free(&context->kernel);
        reply_error(reply, "ContextRestarting", err.message);
    } else if (r < 0) {
        bury_kernel(context, &err);
        report_restart(reply, &err);
        if (reply->lost)
            context->unreported = err;
    }
}

void execute_cell(struct turn *turn, const struct cell *cell, struct reply *reply)
{
    struct context *context = turn->context;
    struct error err;

    if (await_turn(turn, reply, &err) < 0) {
        reply_error(reply, "ContextRestarting", err.message);
        return;
    }
    if (context->kernel && kernel_has_exited(context->kernel)) {
        kernel_explain_death(context->kernel, &context->unreported);
        bury_kernel(context, &context->unreported);
    }
    reply_count(reply, context->kernel ? context->kernel->executions + 1 : 1);
    report_earlier_end(context, reply);
    run_cell(turn, cell, reply);
}
