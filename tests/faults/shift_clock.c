/* Preloaded into the server. Its wall clock is off by the seconds in the file $SHIFT_CLOCK. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static atomic_long *shift;
static __typeof__(clock_gettime) *real_gettime;

__attribute__((constructor)) static void open_shift(void)
{
    const char *path = getenv("SHIFT_CLOCK");
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        return;
    shift = mmap(NULL, sizeof *shift, PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
}

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    real_gettime = real_gettime ?: (__typeof__(real_gettime))dlsym(RTLD_NEXT, "clock_gettime");
    int r = real_gettime(clock_id, tp);

    if (r == 0 && shift && clock_id == CLOCK_REALTIME)
        tp->tv_sec += *shift;
    return r;
}

time_t time(time_t *timer)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return timer ? (*timer = now.tv_sec) : now.tv_sec;
}
