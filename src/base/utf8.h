/* Telling UTF-8 from other bytes. */
#ifndef AF_BASE_UTF8_H
#define AF_BASE_UTF8_H

#include "base/memory.h"

/* The number of bytes before the first that is not part of a well-formed character. */
size_t af_utf8_valid_size(af_bytes text);

#endif
