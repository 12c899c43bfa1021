#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(annfeed_error *error, const char *separator, const char *text)
{
    const char *parts[] = {separator, text};
    size_t used = strlen(error->message);
    for (size_t i = 0; i < AF_COUNT(parts); i++) {
        size_t size = strnlen(parts[i], sizeof error->message - 1 - used);
        memcpy(error->message + used, parts[i], size);
        used += size;
    }
    error->message[used] = '\0';
}

void af_error_set(annfeed_error *error, annfeed_status status, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
    if (status == ANNFEED_ERROR_CORRUPT)
        append(error, "; ", "the data is damaged or incomplete, so copy or write it again");
}

annfeed_status af_status_of_errno(int number)
{
    if (number == ENOENT || number == ENOTDIR)
        return ANNFEED_ERROR_NOT_FOUND;
    return number == ENOMEM ? ANNFEED_ERROR_MEMORY : ANNFEED_ERROR_IO;
}

void af_error_set_system(annfeed_error *error, int number, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = af_status_of_errno(number);
    append(error, ": ", strerror(number));
}

void af_error_prepend(annfeed_error *error, const char *format, ...)
{
    if (!error)
        return;
    annfeed_error inner = *error;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    append(error, ": ", inner.message);
}
