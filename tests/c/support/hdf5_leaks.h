/* libhdf5 loses some of its own memory when it gives up on a header, be that damaged or unreadable.
 * A test program that provokes this includes this file. */
#ifndef TEST_SUPPORT_HDF5_LEAKS_H
#define TEST_SUPPORT_HDF5_LEAKS_H

__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libhdf5";
}

#endif
