/* Errors, element types and views shared by the whole API. */
#ifndef ANNFEED_COMMON_H
#define ANNFEED_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ANNFEED_VERSION "0.3.0"
#define ANNFEED_MAX_DIMS 8

#ifdef __cplusplus
#define ANNFEED_API extern "C" __attribute__((visibility("default")))
#else
#define ANNFEED_API __attribute__((visibility("default")))
#endif

typedef enum {
    ANNFEED_OK = 0,
    ANNFEED_ERROR_ARGUMENT,  /* the caller passed a bad value */
    ANNFEED_ERROR_NOT_FOUND, /* no such path */
    ANNFEED_ERROR_IO,        /* the system refused a call */
    ANNFEED_ERROR_FORMAT,    /* not AnnData, no such element, or an unsupported feature */
    ANNFEED_ERROR_CORRUPT,   /* damaged or cut data */
    ANNFEED_ERROR_CHANGED,   /* a file was replaced, changed or deleted while open */
    ANNFEED_ERROR_MISMATCH,  /* inputs that cannot be joined */
    ANNFEED_ERROR_MEMORY,
    ANNFEED_ERROR_REFUSED,   /* the output exists, is being written, or has these rows already */
    ANNFEED_ERROR_CANCELLED, /* by the caller */
} annfeed_status;

/* From now on, messages advise the program's flags, such as --x, in place of Python's arguments. */
ANNFEED_API void annfeed_name_options_as_flags(void);

/* The message names the file, the element, the cause and what to do. */
typedef struct {
    annfeed_status status;
    char message[2048];
} annfeed_error;

typedef enum {
    ANNFEED_BOOL,
    ANNFEED_INT8,
    ANNFEED_INT16,
    ANNFEED_INT32,
    ANNFEED_INT64,
    ANNFEED_UINT8,
    ANNFEED_UINT16,
    ANNFEED_UINT32,
    ANNFEED_UINT64,
    ANNFEED_FLOAT16,
    ANNFEED_FLOAT32,
    ANNFEED_FLOAT64,
    ANNFEED_COMPLEX64,
    ANNFEED_COMPLEX128,
    ANNFEED_STRING,
    ANNFEED_BFLOAT16, /* only as the type that a loader converts X to */
    /* Only in columns: an int64 as in NumPy, of which INT64_MIN is missing. */
    ANNFEED_DATETIME_S,
    ANNFEED_DATETIME_MS,
    ANNFEED_DATETIME_US,
    ANNFEED_DATETIME_NS,
    ANNFEED_TIMEDELTA_S,
    ANNFEED_TIMEDELTA_MS,
    ANNFEED_TIMEDELTA_US,
    ANNFEED_TIMEDELTA_NS,
} annfeed_dtype;

/* A borrowed vector. String i is UTF-8, unterminated, at data[offsets[i] .. offsets[i + 1]). */
typedef struct {
    annfeed_dtype dtype;
    int64_t length;
    const void *data;
    const int64_t *offsets; /* strings only: length + 1 entries */
    const uint8_t *missing; /* NULL, or 1 for each value that is missing */
} annfeed_values;

typedef enum {
    ANNFEED_DENSE,
    ANNFEED_CSR,
    ANNFEED_CSC,
} annfeed_layout;

/* A matrix or N-d array whose first axis is the rows. Where it only describes one, the pointers
 * are NULL. */
typedef struct {
    annfeed_layout layout;
    annfeed_dtype dtype;
    int ndim;
    int64_t shape[ANNFEED_MAX_DIMS];
    void *values; /* dense: in C order */
    /* Sparse only. */
    int64_t nnz;
    annfeed_dtype indices_dtype;
    annfeed_dtype indptr_dtype;
    void *indices;
    void *indptr;
    bool canonical; /* known to have ascending indices without repeats in every row */
} annfeed_matrix;

ANNFEED_API const char *annfeed_version(void);

/* NumPy's name for the type, or "string". */
ANNFEED_API const char *annfeed_dtype_name(annfeed_dtype dtype);

/* Bytes per item; 0 for strings. */
ANNFEED_API size_t annfeed_dtype_size(annfeed_dtype dtype);

/* "avx512", "avx2", "neon" or "portable". ANNFEED_KERNELS in the environment may name a slower one
 * than the processor can run. */
ANNFEED_API const char *annfeed_kernels(void);

/* The cores this process may use, divided by the training processes on this machine. */
ANNFEED_API int annfeed_default_threads(void);

/* How many threads gain from opening inputs like this one. A local file is read under libhdf5's one
 * lock, so further threads would only wait for each other. The path may be NULL. */
ANNFEED_API int annfeed_useful_openers(const char *path, bool is_remote);

/* Lets the calling thread run on the cores that the library's own threads get. For a thread that
 * serves the library, and has inherited the one core to which OpenMP binds the main thread. */
ANNFEED_API void annfeed_unbind_thread(void);

/* The bytes of memory this process may use, and the most of them that the library's cache takes. */
ANNFEED_API uint64_t annfeed_memory_limit(void);
ANNFEED_API uint64_t annfeed_cache_limit(void);

/* The bytes in a size such as "512", "1.5G", "4 GiB" or "2 megabytes", whose units are powers of
 * 1,024: rounded down, and at most 2^62. 0 for text that is no size. */
ANNFEED_API uint64_t annfeed_parse_size(const char *text);

#endif
