#include "support/scratch_dir.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/outcome.h"

static char original[PATH_MAX];
static char scratch[PATH_MAX];

int scratch_enter(void **state)
{
    (void)state;
    const char *parent = getenv("TMPDIR");
    (void)snprintf(scratch, sizeof scratch, "%s/annfeed-XXXXXX", parent ? parent : "/tmp");
    return getcwd(original, sizeof original) && mkdtemp(scratch) ? chdir(scratch) : -1;
}

int scratch_leave(void **state)
{
    (void)state;
    assert_int_equal(chdir(original), 0);
    scratch_remove(scratch);
    return 0;
}

void scratch_write(const char *path, const void *bytes, size_t size)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        char folder[PATH_MAX];
        (void)snprintf(folder, sizeof folder, "%.*s", (int)(slash + 1 - path), path);
        assert_true(mkdir(folder, 0700) == 0 || errno == EEXIST);
    }
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

size_t scratch_read(const char *path, void *bytes)
{
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    size_t size = fread(bytes, 1, SMALL_FILE_BYTES, file);
    assert_true(feof(file));
    assert_int_equal(fclose(file), 0);
    return size;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *position)
{
    (void)facts, (void)kind, (void)position;
    return remove(path);
}

void scratch_remove(const char *path)
{
    assert_int_equal(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}
