/* In a cluster: the time by which this node must have stopped, unless its gateway has renewed its
 * lease. It is kept in a file, so that it binds the next supervisor too. */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "supervisor/state.h"

#define FORMAT "areia-fence-1 "

static char *path_of(const struct supervisor *supervisor)
{
    return xasprintf("%s/fence", supervisor->site.instance->run);
}

int fence_set(struct supervisor *supervisor, int64_t deadline, struct error *err)
{
    _auto_free_ char *path = path_of(supervisor);
    _auto_free_ char *text = xasprintf(FORMAT "%" PRId64, deadline);

    if (file_replace(path, slice_of(text), 0600, false, err) < 0)
        return err->code;
    supervisor->fence = deadline;
    loop_wake_by(supervisor, deadline);
    return 0;
}

void fence_adopt(struct supervisor *supervisor)
{
    _auto_free_ char *path = path_of(supervisor);
    char text[64] = "";
    struct error absent;

    file_read_text(AT_FDCWD, path, text, sizeof text, &absent);
    struct slice rest = slice_of(text);
    if (supervisor->in_phase[PHASE_RUNNING] > 0 && slice_take_prefix(&rest, FORMAT) &&
        slice_to_int(rest, 0, INT64_MAX, &supervisor->fence))
        fence_enforce(supervisor);
}

void fence_enforce(struct supervisor *supervisor)
{
    if (supervisor->fence == 0)
        return;
    if (clock_now_ms() < supervisor->fence) {
        loop_wake_by(supervisor, supervisor->fence);
        return;
    }

    /* The gateway too, since it may only be stuck, and would wake up still an owner. */
    log_error("this node's lease was not renewed in time; ending its sandboxes");
    if (supervisor->gateway.pid > 0)
        kill(supervisor->gateway.pid, SIGKILL);
    for (size_t i = supervisor->sandbox_count; i-- > 0;)
        if (supervisor->sandboxes[i]->record.handed_out || supervisor->sandboxes[i]->creator >= 0)
            sandbox_end(supervisor, supervisor->sandboxes[i], END_NODE_CUT_OFF);
    supervisor->fence = 0;
}
