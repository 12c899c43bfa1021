#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/arithmetic.h"

static bool total_size(size_t count, size_t size, size_t *total)
{
    if (!af_multiply_fits(count, size, total) || *total > PTRDIFF_MAX)
        return false;
    *total = af_max_size(*total, 1);
    return true;
}

void *af_allocate(size_t count, size_t size)
{
    size_t total;
    return total_size(count, size, &total) ? calloc(1, total) : NULL;
}

void *af_reallocate(void *memory, size_t count, size_t size)
{
    size_t total;
    return total_size(count, size, &total) ? realloc(memory, total) : NULL;
}

char *af_copy_string(const char *text)
{
    return af_format("%s", text);
}

char *af_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : af_allocate((size_t)length + 1, 1);
    if (!text)
        return NULL;
    va_start(arguments, format);
    (void)vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

int af_compare_bytes(af_bytes a, af_bytes b)
{
    size_t shared = af_min_size(a.size, b.size);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

annfeed_status af_buffer_resize(af_buffer *buffer, size_t size, annfeed_error *error)
{
    if (size > buffer->capacity || !buffer->data) {
        size_t capacity = af_max_size(size, buffer->capacity + buffer->capacity / 2);
        uint8_t *data = af_reallocate(buffer->data, capacity, 1);
        if (!data)
            return af_fail(error, ANNFEED_ERROR_MEMORY, "out of memory for %zu bytes", capacity);
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->size = size;
    return ANNFEED_OK;
}

annfeed_status af_buffer_resize_items(af_buffer *buffer, int64_t count, size_t size,
                                      annfeed_error *error)
{
    size_t total;
    if (!af_multiply_fits(count, size, &total))
        return af_fail_memory(error);
    return af_buffer_resize(buffer, total, error);
}

annfeed_status af_buffer_append(af_buffer *buffer, const void *bytes, size_t size,
                                annfeed_error *error)
{
    size_t start = buffer->size;
    size_t total;
    if (!af_add_fits(start, size, &total))
        return af_fail_memory(error);
    AF_TRY(af_buffer_resize(buffer, total, error));
    if (size > 0)
        memcpy(buffer->data + start, bytes, size);
    return ANNFEED_OK;
}

void af_buffer_free(af_buffer *buffer)
{
    free(buffer->data);
    *buffer = (af_buffer){0};
}
