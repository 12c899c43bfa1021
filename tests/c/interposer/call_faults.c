/* cmake/tests.cmake reads the functions' names from this file. */
#include "call_faults.h"

#include <dirent.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <json.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/random.h"

/* The sanitizer adds a frame of its own, and its builds inline less. */
#ifdef __SANITIZE_ADDRESS__
#define CHAIN_DEPTH 8
#else
#define CHAIN_DEPTH 6
#endif

call_fault_plan call_faults;
static atomic_long blocks;
static atomic_long mapped_bytes;
static atomic_long threads;

static bool fails(call_kind kind)
{
    if (kind != call_faults.kind)
        return false;
    long step = ++call_faults.steps_taken;
    if (step <= call_faults.chain_capacity) {
        void *callers[CHAIN_DEPTH];
        size_t depth = (size_t)backtrace(callers, CHAIN_DEPTH);
        call_faults.chains[step - 1] =
            af_hash(0, (af_bytes){(const uint8_t *)callers, depth * sizeof *callers});
    }
    if (step != call_faults.step && !(call_faults.lasts && step > call_faults.step))
        return false;
    errno = kind == READS ? EIO : ENOMEM;
    return true;
}

static void *count_block(void *block)
{
    blocks += block != NULL;
    return block;
}

holdings count_holdings(void)
{
    holdings held = {blocks, mapped_bytes, threads, 0};
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        abort();
    while (readdir(folder))
        held.descriptors++;
    (void)closedir(folder);
    return held;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WRAP(name, type, parameters)                                                               \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters

#define WRAP_CALL(name, type, parameters, arguments, kind, failure)                                \
    WRAP(name, type, parameters)                                                                   \
    {                                                                                              \
        return fails(kind) ? failure : __real_##name arguments;                                    \
    }                                                                                              \
    struct takes_a_semicolon

/* It returns a block for free(). */
#define WRAP_BLOCK(name, parameters, arguments)                                                    \
    WRAP(name, void *, parameters)                                                                 \
    {                                                                                              \
        return fails(ALLOCATIONS) ? NULL : count_block(__real_##name arguments);                   \
    }                                                                                              \
    struct takes_a_semicolon

/* It returns something that a library frees. */
#define WRAP_OBJECT(name, parameters, arguments)                                                   \
    WRAP_CALL(name, void *, parameters, arguments, ALLOCATIONS, NULL)
// NOLINTEND(bugprone-macro-parentheses)

WRAP_BLOCK(malloc, (size_t size), (size));
WRAP_BLOCK(calloc, (size_t count, size_t size), (count, size));
WRAP_BLOCK(strdup, (const char *text), (text));
WRAP_BLOCK(strndup, (const char *text, size_t size), (text, size));

WRAP(realpath, char *, (const char *path, char *target))
{
    if (fails(ALLOCATIONS))
        return NULL;
    return target ? __real_realpath(path, target) : count_block(__real_realpath(path, NULL));
}

WRAP(realloc, void *, (void *block, size_t size))
{
    if (fails(ALLOCATIONS))
        return NULL;
    return block ? __real_realloc(block, size) : count_block(__real_realloc(NULL, size));
}

WRAP(free, void, (void *block))
{
    blocks -= block != NULL;
    __real_free(block);
}

WRAP(mmap64, void *, (void *start, size_t size, int access, int flags, int file, off_t offset))
{
    void *pages =
        fails(ALLOCATIONS) ? MAP_FAILED : __real_mmap64(start, size, access, flags, file, offset);
    mapped_bytes += pages == MAP_FAILED ? 0 : (long)size;
    return pages;
}

WRAP(munmap, int, (void *start, size_t size))
{
    mapped_bytes -= (long)size;
    return __real_munmap(start, size);
}

WRAP(pthread_create, int, (void *thread, const void *settings, void *(*run)(void *), void *context))
{
    int failure =
        fails(ALLOCATIONS) ? EAGAIN : __real_pthread_create(thread, settings, run, context);
    threads += failure == 0;
    return failure;
}

WRAP(pthread_join, int, (pthread_t thread, void **result))
{
    threads--;
    return __real_pthread_join(thread, result);
}

WRAP_OBJECT(fdopendir, (int file), (file));
WRAP_OBJECT(ZSTD_createCCtx, (void), ());
WRAP_OBJECT(ZSTD_createDCtx, (void), ());
WRAP_OBJECT(libdeflate_alloc_compressor, (int level), (level));
WRAP_OBJECT(libdeflate_alloc_decompressor, (void), ());
WRAP_OBJECT(json_object_new_array, (void), ());
WRAP_OBJECT(json_object_new_boolean, (json_bool value), (value));
WRAP_OBJECT(json_object_new_double, (double value), (value));
WRAP_OBJECT(json_object_new_int, (int32_t value), (value));
WRAP_OBJECT(json_object_new_int64, (int64_t value), (value));
WRAP_OBJECT(json_object_new_object, (void), ());
WRAP_OBJECT(json_object_new_string, (const char *text), (text));
WRAP_OBJECT(json_object_new_string_len, (const char *text, int size), (text, size));
WRAP_OBJECT(json_object_new_uint64, (uint64_t value), (value));
WRAP_OBJECT(json_object_to_json_string, (void *value), (value));
WRAP_OBJECT(json_object_to_json_string_ext, (void *value, int flags), (value, flags));
WRAP_OBJECT(json_tokener_new, (void), ());
WRAP_OBJECT(json_tokener_new_ex, (int depth), (depth));
WRAP_OBJECT(json_tokener_parse, (const char *text), (text));
WRAP_CALL(json_object_array_add, int, (void *list, void *value), (list, value), ALLOCATIONS, -1);
WRAP_CALL(json_object_object_add, int, (void *object, const char *name, void *value),
          (object, name, value), ALLOCATIONS, -1);

WRAP_CALL(pread64, ssize_t, (int file, void *bytes, size_t size, off_t offset),
          (file, bytes, size, offset), READS, -1);
WRAP_CALL(stat64, int, (const char *path, void *facts), (path, facts), READS, -1);
WRAP_CALL(lstat64, int, (const char *path, void *facts), (path, facts), READS, -1);
WRAP_CALL(fstat64, int, (int file, void *facts), (file, facts), READS, -1);
WRAP_CALL(readdir64, void *, (void *folder), (folder), READS, NULL);

WRAP(open64, int, (const char *path, int flags, ...))
{
    if (!(flags & O_CREAT))
        return fails(READS) ? -1 : __real_open64(path, flags);
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = va_arg(arguments, mode_t);
    va_end(arguments);
    return __real_open64(path, flags, mode);
}

/* Finds nothing in the page cache, so that each read is a pread on any file system. */
WRAP(preadv64v2, ssize_t, (int file, const void *pieces, int count, off_t offset, int flags))
{
    (void)file, (void)pieces, (void)count, (void)offset, (void)flags;
    errno = EAGAIN;
    return -1;
}
