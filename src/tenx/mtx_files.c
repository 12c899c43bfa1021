#include "tenx/mtx_files.h"

#include <sys/stat.h>

#include "array/tree.h"
#include "store/disk.h"

#define MATRIX "matrix"

/* Where the ending of a matrix file's name starts, or NULL. macOS leaves hidden twins of files. */
static const char *find_ending(const char *name)
{
    const char *ending = strstr(name, ".mtx");
    return ending && *name != '.' && (!ending[4] || strcmp(ending + 4, ".gz") == 0) ? ending : NULL;
}

static annfeed_status list_folder(const char *folder, af_names *matrices, annfeed_error *error)
{
    af_names names = {0};
    annfeed_status status = ANNFEED_OK;
    bool is_zarr = false;
    (void)!af_disk_list(folder, &names, NULL); /* whoever opens it next reports that */
    for (size_t i = 0; i < names.count; i++)
        is_zarr |= af_is_zarr_marker(af_text_bytes(names.items[i]));
    for (size_t i = 0; i < names.count && !is_zarr; i++) {
        const char *name = names.items[i];
        /* An unpacked copy is followed by its original. */
        bool is_copy = i + 1 < names.count && af_starts_with(names.items[i + 1], name) &&
                       find_ending(names.items[i + 1]);
        if (find_ending(name) && !is_copy)
            AF_CHECK(af_names_add(matrices, name, error));
    }
done:
    af_names_free(&names);
    return status;
}

annfeed_status af_mtx_list(const char *path, af_names *matrices, bool *is_folder,
                           annfeed_error *error)
{
    struct stat facts;
    bool exists = stat(path, &facts) == 0;
    *is_folder = exists && S_ISDIR(facts.st_mode);
    if (*is_folder)
        return list_folder(path, matrices, error);
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    return exists && find_ending(name) ? af_names_add(matrices, name, error) : ANNFEED_OK;
}

/* The table's name is the matrix's, with one of these words in the place of "matrix". */
static annfeed_status find_table(const char *folder, const char *matrix, const char *const *words,
                                 af_names *files, annfeed_error *error)
{
    static const char *const endings[] = {".tsv.gz", ".tsv", ".txt.gz", ".txt", ".csv.gz", ".csv"};
    const char *ending = find_ending(matrix), *place = NULL;
    for (const char *at = matrix; (at = strstr(at, MATRIX)) != NULL; at++)
        place = at;
    const char *rest = place ? place + strlen(MATRIX) : ending;
    af_names tried = {0};
    af_disk_usage usage = {0};
    annfeed_status status = ANNFEED_OK;
    for (const char *const *word = words; *word; word++) {
        for (size_t i = 0; i < AF_COUNT(endings) && !usage.exists; i++) {
            AF_CHECK(af_names_print(
                &tried, error, "%.*s%s%s%.*s%s", (int)((place ? place : ending) - matrix), matrix,
                place ? "" : "_", *word, (int)(ending - rest), rest, endings[i]));
            AF_CHECK(af_disk_measure(folder, tried.items[tried.count - 1], &usage, error));
        }
    }
    if (usage.exists)
        status = af_names_add(files, tried.items[tried.count - 1], error);
    else
        status = af_fail(error, ANNFEED_ERROR_NOT_FOUND,
                         "%s: %s has no table of %s beside it; put it there as %s or %s", folder,
                         matrix, words[0], tried.items[0], tried.items[1]);
done:
    af_names_free(&tried);
    return status;
}

annfeed_status af_mtx_find_files(const char *folder, const char *matrix, af_names *files,
                                 annfeed_error *error)
{
    AF_TRY(af_names_add(files, matrix, error));
    AF_TRY(find_table(folder, matrix, (const char *[]){"features", "genes", NULL}, files, error));
    return find_table(folder, matrix, (const char *[]){"barcodes", NULL}, files, error);
}

annfeed_status af_mtx_explain(const char *path, annfeed_status status, annfeed_error *error)
{
    af_names matrices = {0};
    bool is_folder;
    if (af_mtx_list(path, &matrices, &is_folder, NULL) == ANNFEED_OK && matrices.count > 0)
        af_error_set(error, status,
                     "%s: a 10x mtx matrix is text, which can only be read from start to end; "
                     "preshuffle it into a collection first, with DatasetCollection.add_adatas or "
                     "`annfeed shuffle`",
                     path);
    af_names_free(&matrices);
    return status;
}
