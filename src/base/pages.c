#include "base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/platform.h"

/* Huge pages spare scattered writes most of their TLB misses, but need an aligned start. */
uint8_t *af_map_pages(size_t *size)
{
    *size = af_round_up(af_max_size(*size, 1), (size_t)sysconf(_SC_PAGESIZE));
    size_t padding = *size >= AF_HUGE_PAGE ? AF_HUGE_PAGE : 0;
    uint8_t *start =
        mmap(NULL, *size + padding, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    if (padding == 0)
        return start;
    size_t before = af_round_up((uintptr_t)start, AF_HUGE_PAGE) - (uintptr_t)start;
    if (before > 0)
        munmap(start, before);
    munmap(start + before + *size, padding - before);
    af_prefer_huge_pages(start + before, *size);
    return start + before;
}

void af_unmap_pages(uint8_t *pages, size_t size)
{
    if (pages)
        munmap(pages, size);
}
