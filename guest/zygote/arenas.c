/* An allocator for Python's arenas that lays them side by side. Scattered between the libraries,
 * few of them would fill a huge page, and each fork would copy their page tables entry by entry. */
#include <stdint.h>
#include <sys/mman.h>

#include "base/memory.h"

#define HUGE_PAGE (2 * MIB)
#define GAP (1024 * MIB)

__attribute__((visibility("default"))) void *areia_arena_allocate(void *context, size_t size);

/* Other mappings fill a gap from its top, so its bottom stays free. */
static char *find_gap(void)
{
    char *gap = mmap(NULL, GAP, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (gap == MAP_FAILED)
        return NULL;
    munmap(gap, GAP);
    return gap + -(uintptr_t)gap % HUGE_PAGE;
}

/* Called with the GIL held. The address is only a hint, and Python's own munmap() frees it. */
void *areia_arena_allocate(void *context, size_t size)
{
    static char *next;

    (void)context;
    char *arena =
        mmap(next ?: find_gap(), size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (arena == MAP_FAILED)
        return NULL;
    next = arena + size;
    return arena;
}
