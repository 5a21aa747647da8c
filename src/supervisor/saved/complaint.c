#include "supervisor/saved/complaint.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/buffer.h"

#define LOG_READ_MAX (64 * KIB)
#define REASONS_MAX 2 /* later lines only say how the failure spread */

static struct slice read_log(int fd, char storage[static LOG_READ_MAX])
{
    ssize_t size = pread(fd, storage, LOG_READ_MAX, 0);
    return (struct slice){storage, size > 0 ? (size_t)size : 0};
}

int complaint_of_cp(int fd, struct error *err)
{
    char storage[LOG_READ_MAX], text[320];
    struct slice log = read_log(fd, storage), line = SLICE("cp was cut off"), start;

    /* The cause comes last, after a path that may be very long. */
    slice_take_field(&log, '\n', &line);
    slice_take(&line, line.len - MIN(line.len, sizeof text - 1), &start);
    slice_copy_printable(line, text, sizeof text);
    return fail(err, strstr(text, "No space") ? -ENOSPC : -EIO, "copy the files: %s", text);
}

static bool skip_past(struct slice *text, const char *marker)
{
    const char *found = text->len ? memmem(text->ptr, text->len, marker, strlen(marker)) : NULL;
    struct slice skipped;

    return found && slice_take(text, (size_t)(found - text->ptr) + strlen(marker), &skipped);
}

static int find_pid(struct slice line)
{
    static const char *const markers[] = {"(pid: ", "task: ", "Task ", "task ", "rocess "};

    for (size_t i = 0; i < ARRAY_SIZE(markers); i++) {
        struct slice rest = line;
        size_t digits = 0;
        int64_t pid;

        if (!skip_past(&rest, markers[i]))
            continue;
        while (digits < rest.len && rest.ptr[digits] >= '0' && rest.ptr[digits] <= '9')
            digits++;
        if (slice_to_int((struct slice){rest.ptr, digits}, 1, INT32_MAX, &pid))
            return (int)pid;
    }
    return 0;
}

/* CRIU calls these errors, and carries on. */
static bool is_harmless(struct slice text)
{
    return slice_starts_with(text, "tun: Unable to create tun") ||
           slice_starts_with(text, "rlimit: Can't setup RLIMIT_NOFILE for self");
}

/* An error's line is "... Error (FILE:LINE): TEXT". */
void complaint_parse_criu(struct slice log, struct complaint *ret_complaint)
{
    _auto_buffer_ struct buffer reasons = BUFFER(LOG_READ_MAX);
    size_t count = 0;

    ret_complaint->pid = 0;
    for (struct slice line; slice_take_field(&log, '\n', &line);) {
        if (!skip_past(&line, "Error (") || !skip_past(&line, "): ") || is_harmless(line))
            continue;
        int pid = find_pid(line);
        ret_complaint->pid = ret_complaint->pid ?: pid;
        count++;
        if (count == 1 || (count <= REASONS_MAX && !pid))
            buffer_printf(&reasons, "%s%.*s", reasons.len ? "; " : "", SLICE_ARG(slice_trim(line)));
    }
    slice_copy_printable(reasons.len ? buffer_slice(&reasons) : SLICE("CRIU was cut off"),
                         ret_complaint->reason, sizeof ret_complaint->reason);
}

void complaint_of_criu(int fd, struct complaint *ret_complaint)
{
    char storage[LOG_READ_MAX];
    complaint_parse_criu(read_log(fd, storage), ret_complaint);
}
