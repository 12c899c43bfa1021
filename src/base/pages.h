/* Large blocks of memory, straight from the system. */
#ifndef AF_BASE_PAGES_H
#define AF_BASE_PAGES_H

#include "base/arithmetic.h"

#define AF_HUGE_PAGE (2 * AF_MIB)

/* Rounds `size` up to whole pages, which cost nothing until they are touched. NULL on failure. */
uint8_t *af_map_pages(size_t *size);

/* A forked child gets none of these pages, so a device may write to them during the fork. */
void af_withhold_pages(uint8_t *pages, size_t size);
void af_unmap_pages(uint8_t *pages, size_t size);

/* Hands memory that free() is keeping back to the system. */
void af_return_free_memory(void);

#endif
