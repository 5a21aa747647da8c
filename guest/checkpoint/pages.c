/* Preloaded into CRIU, which restores a process's memory with preadv(). Left alone, that takes a
 * fault for every 4 kB, and the faults cost several times as much as the copying.
 * See src/supervisor/saved/pages.h for how CRIU comes to make the call through the C library. */
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif
#define HUGE_PAGE ((size_t)2 << 20)
#define COLLAPSE_MIN (3 * HUGE_PAGE) /* each call waits for every CPU */

static bool reads_directly;

__attribute__((constructor)) static void prepare(void)
{
    reads_directly = getenv("AREIA_READ_DIRECTLY");
}

/* Only where all of a huge page is about to be filled, so the process gets no larger. Unlike
 * MADV_HUGEPAGE, this leaves no mark on the mapping; but it needs a page to start from. */
static void make_huge(char *start, size_t size)
{
    size_t head = -(uintptr_t)start % HUGE_PAGE, page = (size_t)getpagesize();
    size_t whole = size < head ? 0 : (size - head) / HUGE_PAGE * HUGE_PAGE;

    if (whole < COLLAPSE_MIN)
        return;
    for (size_t at = 0; at < whole; at += HUGE_PAGE)
        madvise(start + head + at, page, MADV_POPULATE_WRITE);
    madvise(start + head, whole, MADV_COLLAPSE);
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
