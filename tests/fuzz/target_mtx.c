/* The files of a 10x mtx sample, gzipped or not. The input is one file, which is read both as a
 * matrix and as a table. Values are compared with strtod's. */
#include <math.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "shuffle/mtx/cell_rows.h"
#include "shuffle/mtx/numbers.h"
#include "shuffle/mtx/table.h"

enum {
    MOST_LINES = 1 << 16 /* a sample's tables bound these */
};

static void compare_numbers(af_bytes input)
{
    char *text = af_format("%.*s\n", (int)af_min_size(input.size, 1024), (const char *)input.data);
    for (const char *at = text; *at; at++) {
        double number;
        const char *end = af_parse_real(at, &number);
        char *word = end ? strndup(at, (size_t)(end - at)) : NULL;
        fuzz_require(!word || isnan(number) || number == strtod(word, NULL));
        free(word);
    }
    free(text);
}

static void read_table(const char *path)
{
    af_mtx_table table;
    int64_t rows;
    if (af_mtx_table_open(path, "table", 2, &table, &rows, NULL) == ANNFEED_OK) {
        for (int64_t row = 0; row <= rows; row++) {
            fuzz_succeeds(af_mtx_table_next(&table, NULL));
            fuzz_require((table.line == 0) == (row == rows));
        }
    }
    af_mtx_table_close(&table);
}

static annfeed_status read_rows(af_mtx_entries *entries, annfeed_error *error)
{
    af_cell_rows rows = {.width = entries->features};
    fuzz_succeeds(AF_NEW(rows.places, rows.width, NULL));
    for (int32_t i = 0; i < rows.width; i++)
        rows.places[i] = i;
    fuzz_succeeds(af_by_cell_open(entries, NULL, &rows.source, NULL));
    annfeed_status status = ANNFEED_OK;
    int64_t count = 0;
    while (rows.cell < entries->cells && !rows.is_out_of_order) {
        annfeed_matrix block;
        AF_CHECK(af_cell_rows_next(&rows, &block, error));
        for (int64_t i = 0; i < block.nnz; i++)
            fuzz_require(((const uint32_t *)block.indices)[i] < rows.width);
        count += block.nnz;
    }
    fuzz_require(rows.is_out_of_order || count == entries->count);
done:
    af_cell_rows_free(&rows);
    return status;
}

static bool run(af_bytes input)
{
    char path[FUZZ_PATH_SIZE];
    int descriptor = fuzz_open_as_file(input, path);
    compare_numbers(input);
    read_table(path);
    af_mtx_entries entries;
    annfeed_error error;
    annfeed_status status = af_mtx_entries_open(path, "matrix", &entries, &error);
    if (status == ANNFEED_OK && af_max(entries.features, entries.cells) <= MOST_LINES)
        status = read_rows(&entries, &error);
    fuzz_require(status == ANNFEED_OK || af_starts_with(error.message, "matrix: "));
    af_mtx_entries_close(&entries);
    close(descriptor);
    return status == ANNFEED_OK;
}

#define BANNER(field) "%%MatrixMarket matrix coordinate " field " general\n"

static void seed(fuzz_seeds *seeds)
{
    const af_bytes sound[] = {
        FUZZ_TEXT(BANNER("integer") "%a comment\n3 2 3\n3 1 7\n1 1 1\n2 2 40\n"),
        FUZZ_TEXT(BANNER(
            "real") "2 2 3\r\n1 2 1.500e+01\r\n\r\n 2\t1 -.25 \r\n1 1 0.1234567890123456789"),
        FUZZ_TEXT(BANNER("pattern") "1 5 1\n1 4\n"),
    };
    const af_bytes faulty[] = {
        FUZZ_TEXT(BANNER("integer") "3 2 3\n3 1 7\n"),
        FUZZ_TEXT(BANNER("integer") "3 2 1\n4 1 7\n"),
        FUZZ_TEXT(BANNER("integer") "3 0 1\n1 1 7\n"),
        FUZZ_TEXT(BANNER("real") "3 2 1\n1 1\n7\n"),
        FUZZ_TEXT("\"id\",\"name\"\n1,\"ENSG1\",A\n2,ENSG2,B\n"),
    };
    for (size_t i = 0; i < AF_COUNT(sound); i++)
        fuzz_add(&seeds->sound, FUZZ_NO_SETTINGS, sound[i]);
    for (size_t i = 0; i < AF_COUNT(faulty); i++)
        fuzz_add(&seeds->faulty, FUZZ_NO_SETTINGS, faulty[i]);
    gzFile packed = gzopen("matrix.mtx.gz", "wb");
    fuzz_require(gzwrite(packed, sound[0].data, (unsigned)sound[0].size) > 0 && !gzclose(packed));
    fuzz_add_file(&seeds->sound, FUZZ_NO_SETTINGS, "matrix.mtx.gz");
}

const fuzz_target FUZZ_MTX = {"mtx", run, seed};
