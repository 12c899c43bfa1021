#include "base/dtype.h"

#include "base/arithmetic.h"
#include "base/error.h"

static const struct {
    const char *name;
    char kind;
    size_t size;
} TYPES[] = {
    [ANNFEED_BOOL] = {"bool", 'b', 1},
    [ANNFEED_INT8] = {"int8", 'i', 1},
    [ANNFEED_INT16] = {"int16", 'i', 2},
    [ANNFEED_INT32] = {"int32", 'i', 4},
    [ANNFEED_INT64] = {"int64", 'i', 8},
    [ANNFEED_UINT8] = {"uint8", 'u', 1},
    [ANNFEED_UINT16] = {"uint16", 'u', 2},
    [ANNFEED_UINT32] = {"uint32", 'u', 4},
    [ANNFEED_UINT64] = {"uint64", 'u', 8},
    [ANNFEED_FLOAT16] = {"float16", 'f', 2},
    [ANNFEED_FLOAT32] = {"float32", 'f', 4},
    [ANNFEED_FLOAT64] = {"float64", 'f', 8},
    [ANNFEED_COMPLEX64] = {"complex64", 'c', 8},
    [ANNFEED_COMPLEX128] = {"complex128", 'c', 16},
    [ANNFEED_STRING] = {"string", 'S', 0},
    [ANNFEED_BFLOAT16] = {"bfloat16", 'f', 2},
    [ANNFEED_DATETIME_S] = {"datetime64[s]", 'M', 8},
    [ANNFEED_DATETIME_MS] = {"datetime64[ms]", 'M', 8},
    [ANNFEED_DATETIME_US] = {"datetime64[us]", 'M', 8},
    [ANNFEED_DATETIME_NS] = {"datetime64[ns]", 'M', 8},
    [ANNFEED_TIMEDELTA_S] = {"timedelta64[s]", 'm', 8},
    [ANNFEED_TIMEDELTA_MS] = {"timedelta64[ms]", 'm', 8},
    [ANNFEED_TIMEDELTA_US] = {"timedelta64[us]", 'm', 8},
    [ANNFEED_TIMEDELTA_NS] = {"timedelta64[ns]", 'm', 8},
};

const char *annfeed_dtype_name(annfeed_dtype dtype)
{
    return (size_t)dtype < AF_COUNT(TYPES) ? TYPES[dtype].name : "unknown";
}

size_t annfeed_dtype_size(annfeed_dtype dtype)
{
    return (size_t)dtype < AF_COUNT(TYPES) ? TYPES[dtype].size : 0;
}

char af_dtype_kind(annfeed_dtype dtype)
{
    if ((size_t)dtype >= AF_COUNT(TYPES))
        return '?';
    return TYPES[dtype].kind;
}

bool af_dtype_find(char kind, size_t size, annfeed_dtype *dtype)
{
    for (size_t i = 0; i < ANNFEED_STRING; i++) {
        if (TYPES[i].kind == kind && TYPES[i].size == size) {
            *dtype = (annfeed_dtype)i;
            return true;
        }
    }
    return false;
}

bool af_dtype_parse(const char *name, annfeed_dtype *dtype)
{
    for (size_t i = 0; i <= ANNFEED_STRING; i++) {
        if (strcmp(TYPES[i].name, name) == 0) {
            *dtype = (annfeed_dtype)i;
            return true;
        }
    }
    return false;
}

bool af_dtype_is_integer(annfeed_dtype dtype)
{
    return af_dtype_kind(dtype) == 'i' || af_dtype_kind(dtype) == 'u';
}

bool af_dtype_has_nan(annfeed_dtype dtype)
{
    return af_dtype_kind(dtype) == 'f' || af_dtype_kind(dtype) == 'c' || af_dtype_is_time(dtype);
}

/* Bytes of the smallest float that NumPy considers able to hold the type, or one part of it. */
static size_t float_size(annfeed_dtype dtype)
{
    size_t size = TYPES[dtype].size;
    if (af_dtype_is_integer(dtype))
        return af_min_size(2 * size, 8);
    return TYPES[dtype].kind == 'c' ? size / 2 : size;
}

static size_t signed_size(annfeed_dtype dtype)
{
    return TYPES[dtype].size * (TYPES[dtype].kind == 'u' ? 2 : 1);
}

annfeed_dtype af_dtype_promote(annfeed_dtype a, annfeed_dtype b)
{
    if (a == ANNFEED_STRING || b == ANNFEED_STRING)
        return ANNFEED_STRING;
    if (af_dtype_is_time(a) || af_dtype_is_time(b))
        return TYPES[a].kind != TYPES[b].kind ? ANNFEED_STRING : a > b ? a : b;
    if (a == ANNFEED_BOOL || b == ANNFEED_BOOL)
        return a == ANNFEED_BOOL ? b : a;
    if (TYPES[a].kind == TYPES[b].kind)
        return TYPES[a].size >= TYPES[b].size ? a : b;
    annfeed_dtype result = ANNFEED_FLOAT64; /* stays for uint64 with a signed integer */
    size_t part = af_max_size(float_size(a), float_size(b));
    if (TYPES[a].kind == 'c' || TYPES[b].kind == 'c')
        af_dtype_find('c', 2 * part, &result);
    else if (TYPES[a].kind == 'f' || TYPES[b].kind == 'f')
        af_dtype_find('f', part, &result);
    else
        af_dtype_find('i', af_max_size(signed_size(a), signed_size(b)), &result);
    return result;
}
