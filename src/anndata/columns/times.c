#include "anndata/columns/times.h"

#include <stdio.h>
#include <time.h>

enum {
    DAY = 86400,
    DAY_NUMBER_OF_1970 = 865566, /* of its first of January, as count_days numbers them */
    NANOSECONDS = 1000000000
};

static int64_t per_second(annfeed_dtype dtype)
{
    static const int64_t counts[] = {1, 1000, 1000000, NANOSECONDS};
    return counts[(dtype - ANNFEED_DATETIME_S) % AF_COUNT(counts)];
}

static annfeed_status scale(af_values *values, int64_t factor, annfeed_error *error)
{
    int64_t *times = (int64_t *)values->data.data;
    for (int64_t i = 0; i < values->length; i++) {
        if (times[i] != AF_NAT && __builtin_mul_overflow(times[i], factor, &times[i]))
            return af_fail(error, ANNFEED_ERROR_MISMATCH,
                           "a value lies beyond the range of %s; store the column in one unit "
                           "in all inputs, or leave it out",
                           annfeed_dtype_name(values->dtype));
    }
    return ANNFEED_OK;
}

annfeed_status af_refine_times(af_values *times, annfeed_dtype dtype, annfeed_error *error)
{
    int64_t factor = per_second(dtype) / per_second(times->dtype);
    times->dtype = dtype;
    return scale(times, factor, error);
}

annfeed_status af_times_to_seconds(const af_array *array, af_values *values, annfeed_error *error)
{
    return array->unit_seconds
               ? af_in_context(scale(values, array->unit_seconds, error), error, "%s", array->label)
               : ANNFEED_OK;
}

void annfeed_format_time(int64_t time, annfeed_dtype dtype, char text[64])
{
    const size_t size = 64;
    int64_t unit = per_second(dtype);
    int64_t nanoseconds = (time % unit + unit) % unit * (NANOSECONDS / unit);
    time_t seconds = time / unit - (time % unit < 0);
    int64_t clock = (seconds % DAY + DAY) % DAY;
    int64_t days = seconds / DAY - (seconds % DAY < 0);
    struct tm date;
    int length = af_dtype_kind(dtype) == 'M' && gmtime_r(&seconds, &date)
                     ? snprintf(text, size, "%04ld-%02d-%02d ", date.tm_year + 1900L,
                                date.tm_mon + 1, date.tm_mday)
                     : snprintf(text, size, "%" PRId64 " days %s", days, days < 0 ? "+" : "");
    length +=
        snprintf(text + length, size - (size_t)length, "%02d:%02d:%02d.%09d", (int)(clock / 3600),
                 (int)(clock / 60 % 60), (int)(clock % 60), (int)nanoseconds);
    text[length - (nanoseconds == 0 ? 10 : nanoseconds % 1000 == 0 ? 3 : 0)] = '\0';
}

/* Since 1970. macOS's timegm refuses years before 1900. */
static int64_t count_days(const struct tm *date)
{
    /* A year that starts in March ends with its leap day, and 400 more keep it positive. */
    int64_t year = date->tm_year + 1900 + 400 - (date->tm_mon < 2);
    int month = (date->tm_mon + 10) % 12;
    int64_t days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5;
    return days + date->tm_mday - DAY_NUMBER_OF_1970;
}

/* These two return what follows, or NULL. */
static const char *parse_date(const char *text, int64_t *seconds)
{
    struct tm date = {0}, real;
    text = strptime(text, "%Y-%m-%d", &date);
    time_t midnight = count_days(&date) * DAY;
    *seconds = midnight;
    return gmtime_r(&midnight, &real) && real.tm_mday == date.tm_mday ? text : NULL;
}

static const char *parse_days(const char *text, int64_t *seconds)
{
    char *end;
    bool fits = af_multiply_fits(strtoll(text, &end, 10), DAY, seconds);
    if (!fits || end == text || strncmp(end, " day", strlen(" day")) != 0)
        return NULL;
    end += strlen(" day");
    return end + (*end == 's');
}

bool af_parse_time(const char *text, annfeed_dtype dtype, af_wide_integer *time, double *fraction)
{
    int64_t seconds;
    text = af_dtype_kind(dtype) == 'M' ? parse_date(text, &seconds) : parse_days(text, &seconds);
    struct tm clock = {0};
    if (text && *text)
        text = strptime(text + strspn(text, " T+"), "%H:%M", &clock);
    if (text && *text == ':')
        text = strptime(text, ":%S", &clock);
    if (!text)
        return false;
    int64_t nanoseconds = 0;
    if (*text == '.') {
        for (int64_t worth = NANOSECONDS / 10; *++text >= '0' && *text <= '9'; worth /= 10)
            nanoseconds += (*text - '0') * worth;
    }
    int64_t unit = per_second(dtype);
    int of_day = clock.tm_hour * 3600 + clock.tm_min * 60 + clock.tm_sec;
    *time = ((af_wide_integer)seconds + of_day) * unit + nanoseconds * unit / NANOSECONDS;
    *fraction = (double)(nanoseconds * unit % NANOSECONDS) / NANOSECONDS;
    return !*text;
}
