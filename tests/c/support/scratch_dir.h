/* Runs a test inside an empty temporary folder, which is removed afterwards. */
#ifndef TEST_SUPPORT_SCRATCH_DIR_H
#define TEST_SUPPORT_SCRATCH_DIR_H

#include <stddef.h>

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

int scratch_enter(void **state);
int scratch_leave(void **state);

/* Creates the folders on the way. An existing file is rewritten in place. */
void scratch_write(const char *path, const void *bytes, size_t size);

#define SMALL_FILE_BYTES 16384

/* Returns the size of the file, which must be below SMALL_FILE_BYTES. */
size_t scratch_read(const char *path, void *bytes);

/* A file, or a folder with all it holds. */
void scratch_remove(const char *path);

#endif
