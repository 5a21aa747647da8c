#include "image/job.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"

void image_free(struct image *image)
{
    free(image->layers);
    json_decref(image->env);
    free(image->user);
    free(image->workdir);
    *image = (struct image){0};
}

static char *make_plain(char *text)
{
    slice_copy_printable(slice_of(text), text, strlen(text) + 1);
    return text;
}

void image_job_log(const struct image_job *job, const char *format, ...)
{
    char line[1024];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (job->log)
        job->log(job->context, make_plain(line));
}

int image_fail_plainly(struct error *err)
{
    make_plain(err->message);
    return err->code;
}

int image_job_check(const struct image_job *job, struct error *err)
{
    return job->cancelled && job->cancelled(job->context) ? fail(err, -ECANCELED, "cancelled") : 0;
}

bool image_job_has_layer(const struct image_job *job, struct layer *layer)
{
    struct error ignored;
    return supervisor_layer_find(job->instance, layer->id, job->claim.holder, layer, &ignored) == 0;
}

/* Closing its end stops a writer that the supervisor has stopped reading from. */
static void *await_verdict(void *argument)
{
    struct feed *feed = argument;
    struct layer stored;

    feed->verdict.code =
        supervisor_layer_unpack(feed->job->instance, feed->pipe[0], &feed->job->claim,
                                feed->layer->id, &stored, &feed->verdict);
    if (feed->verdict.code == 0)
        feed->layer->bytes = stored.bytes;
    close_fd(&feed->pipe[0]);
    return NULL;
}

int feed_open(const struct image_job *job, struct layer *layer, struct feed *feed,
              struct error *err)
{
    *feed = (struct feed){job, layer};
    if (pipe2(feed->pipe, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");
    (void)fcntl(feed->pipe[0], F_SETPIPE_SZ, (int)MIB);

    int r = thread_start(await_verdict, feed, &feed->waiter);
    if (r < 0) {
        close_fd(&feed->pipe[0]);
        close_fd(&feed->pipe[1]);
        return fail_code(err, r, "start a thread");
    }
    return 0;
}

int feed_write(struct feed *feed, struct slice bytes, struct error *err)
{
    int r = fd_write_all(feed->pipe[1], bytes, NO_DEADLINE);
    return r < 0 ? fail_code(err, r, "pass it to the unpacker") : 0;
}

int feed_close(struct feed *feed, int result, struct error *err)
{
    close_fd(&feed->pipe[1]);
    pthread_join(feed->waiter, NULL);
    if (feed->verdict.code < 0 && (result == 0 || result == -EPIPE)) {
        *err = feed->verdict;
        return err->code;
    }
    return result;
}
