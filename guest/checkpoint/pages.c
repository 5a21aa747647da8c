/* Preloaded into CRIU, which restores a process's memory with preadv(). Left alone, that takes a
 * fault for every 4 kB, and the faults cost several times as much as the copying.
 * See src/supervisor/saved/pages.h for how CRIU comes to make the call through the C library. */
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif
#define HUGE_PAGE ((size_t)2 << 20)
#define STEP 3                   /* huge pages at a time, for each call waits for every CPU */
#define SMALL_PAGES_NS 1000000LL /* about what it takes to fill one with small pages */

static bool reads_directly;

__attribute__((constructor)) static void prepare(void)
{
    reads_directly = getenv("AREIA_READ_DIRECTLY");
}

static int64_t cpu_time_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Unlike MADV_HUGEPAGE, this leaves no mark on the mapping; but it needs a page to start from.
 * False if small pages would have been faster, as under a hypervisor that takes free huge ones
 * away from the host. */
static bool collapse(char *start)
{
    const int64_t began = cpu_time_ns();

    for (size_t i = 0; i < STEP; i++)
        madvise(start + i * HUGE_PAGE, (size_t)getpagesize(), MADV_POPULATE_WRITE);
    madvise(start, STEP * HUGE_PAGE, MADV_COLLAPSE);
    return cpu_time_ns() - began < STEP * SMALL_PAGES_NS;
}

/* Only where all of a huge page is about to be filled, so the process gets no larger. */
static void make_huge(char *start, size_t size)
{
    static bool pays = true;

    for (size_t at = -(uintptr_t)start % HUGE_PAGE; pays && at + STEP * HUGE_PAGE <= size;
         at += STEP * HUGE_PAGE)
        pays = collapse(start + at);
}

static ssize_t read_with_flags(int fd, int flags, const struct iovec *runs, int count, off_t at)
{
    return fcntl(fd, F_SETFL, flags) < 0 ? -1 : preadv2(fd, runs, count, at, 0);
}

// NOLINTNEXTLINE(*parameter-name): libc's names are reserved
__attribute__((visibility("default"))) ssize_t preadv(int fd, const struct iovec *runs, int count,
                                                      off_t at)
{
    const int flags = fcntl(fd, F_GETFL);

    for (int i = 0; i < count; i++) {
        make_huge(runs[i].iov_base, runs[i].iov_len);
        madvise(runs[i].iov_base, runs[i].iov_len, MADV_POPULATE_WRITE);
    }
    ssize_t size = reads_directly ? read_with_flags(fd, flags | O_DIRECT, runs, count, at) : -1;
    if (size < 0)
        return read_with_flags(fd, flags, runs, count, at);
    return fcntl(fd, F_SETFL, flags) < 0 ? -1 : size;
}
