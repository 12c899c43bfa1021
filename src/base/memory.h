/* Allocation, and growable byte buffers. All heap memory comes from here and goes to free(). */
#ifndef AF_BASE_MEMORY_H
#define AF_BASE_MEMORY_H

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* These return NULL only on failure, also for a count of 0. */
void *af_allocate(size_t count, size_t size); /* zeroed */
void *af_reallocate(void *memory, size_t count, size_t size);
char *af_copy_string(const char *text);
char *af_format(const char *format, ...) AF_PRINTF(1, 2);

/* Sets `pointer` to `count` zeroed items and yields a status. */
#define AF_NEW(pointer, count, error)                                                              \
    (((pointer) = af_allocate((size_t)(count), sizeof(__typeof__(*(pointer)))))                    \
         ? ANNFEED_OK                                                                              \
         : af_fail_memory(error))

/* Sets `pointer` to `allocation`, which is NULL on failure, and yields a status. */
#define AF_KEEP(pointer, allocation, error)                                                        \
    (((pointer) = (allocation)) ? ANNFEED_OK : af_fail_memory(error))

/* Borrowed bytes. */
typedef struct {
    const uint8_t *data;
    size_t size;
} af_bytes;

#define AF_BYTES_OF(variable) ((af_bytes){(const uint8_t *)&(variable), sizeof(variable)})

static inline af_bytes af_text_bytes(const char *text)
{
    return (af_bytes){(const uint8_t *)text, strlen(text)};
}

/* Drops `count` bytes, which must be there, from the front and returns them. */
static inline af_bytes af_take(af_bytes *bytes, size_t count)
{
    af_bytes taken = {bytes->data, count};
    bytes->data += count;
    bytes->size -= count;
    return taken;
}

/* Orders as memcmp does, a prefix first. For UTF-8 that is the order of code points. */
int af_compare_bytes(af_bytes a, af_bytes b);

/* The zero value is an empty buffer. */
typedef struct {
    uint8_t *data;
    size_t size;
    size_t capacity;
} af_buffer;

/* Keeps the contents and leaves new bytes unset. After success `data` is never NULL. */
AF_MUST_USE annfeed_status af_buffer_resize(af_buffer *buffer, size_t size, annfeed_error *error);
AF_MUST_USE annfeed_status af_buffer_resize_items(af_buffer *buffer, int64_t count, size_t size,
                                                  annfeed_error *error);
AF_MUST_USE annfeed_status af_buffer_append(af_buffer *buffer, const void *bytes, size_t size,
                                            annfeed_error *error);
void af_buffer_free(af_buffer *buffer);

static inline af_bytes af_buffer_bytes(const af_buffer *buffer)
{
    return (af_bytes){buffer->data, buffer->size};
}

/* Counts the holders of a shared object beyond the first, so a zeroed object has one. */
typedef struct {
    atomic_size_t others;
} af_references;

static inline void af_retain(af_references *references)
{
    atomic_fetch_add_explicit(&references->others, 1, memory_order_relaxed);
}

/* True for the last holder, who must then destroy the object. */
static inline bool af_release(af_references *references)
{
    return atomic_fetch_sub_explicit(&references->others, 1, memory_order_acq_rel) == 0;
}

#endif
