/* Large blocks of memory, straight from the system. */
#ifndef AF_BASE_PAGES_H
#define AF_BASE_PAGES_H

#include "base/arithmetic.h"

#define AF_HUGE_PAGE (2 * AF_MIB)

/* Rounds `size` up to whole pages, which cost nothing until they are touched. NULL on failure. */
uint8_t *af_map_pages(size_t *size);
void af_unmap_pages(uint8_t *pages, size_t size);

#endif
