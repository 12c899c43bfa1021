#include "fuzz/fuzz.h"

#include <stdio.h>
#include <unistd.h>

#include "codec/step/step.h"
#include "support/scratch_dir.h"

const fuzz_target *const FUZZ_TARGETS[] = {
    &FUZZ_ZARR_METADATA,
    &FUZZ_SHARD_INDEX,
    &FUZZ_HDF5_INDEX,
    &FUZZ_BLOSC,
    &FUZZ_BLOSC2,
    &FUZZ_BLOSCLZ,
    &FUZZ_BITSHUFFLE,
    &FUZZ_LZ4,
    &FUZZ_LZF,
    &FUZZ_STRINGS,
    &FUZZ_PACKED,
    &FUZZ_SCALEOFFSET,
    &FUZZ_JOURNAL,
    &FUZZ_GENE_LIST,
    &FUZZ_ZIP,
    &FUZZ_MTX,
    NULL,
};

fuzz_seeds fuzz_make_seeds(const fuzz_target *target)
{
    fuzz_seeds seeds = {AF_STRINGS, AF_STRINGS};
    fuzz_require(scratch_enter(NULL) == 0);
    target->seed(&seeds);
    scratch_leave(NULL);
    return seeds;
}

void fuzz_free_seeds(fuzz_seeds *seeds)
{
    af_values_free(&seeds->sound);
    af_values_free(&seeds->faulty);
}

void fuzz_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

size_t fuzz_take(af_bytes *input, size_t size)
{
    size_t number = 0;
    af_bytes taken = af_take(input, af_min_size(size, input->size));
    memcpy(&number, taken.data, taken.size);
    return number;
}

void fuzz_append(af_buffer *buffer, af_bytes bytes)
{
    fuzz_succeeds(af_buffer_append(buffer, bytes.data, bytes.size, NULL));
}

void fuzz_add(af_values *seeds, af_bytes settings, af_bytes body)
{
    af_buffer input = {0};
    fuzz_append(&input, settings);
    fuzz_append(&input, body);
    fuzz_succeeds(af_values_append(seeds, af_buffer_bytes(&input), NULL));
    af_buffer_free(&input);
}

int fuzz_open_as_file(af_bytes bytes, char path[FUZZ_PATH_SIZE])
{
    FILE *file = tmpfile();
    fuzz_require(file != NULL);
    int descriptor = dup(fileno(file));
    (void)fclose(file);
    fuzz_require(pwrite(descriptor, bytes.data, bytes.size, 0) == (ssize_t)bytes.size);
    (void)snprintf(path, FUZZ_PATH_SIZE, "/dev/fd/%d", descriptor);
    return descriptor;
}

af_buffer fuzz_read_file(const char *path)
{
    af_store *store;
    af_object file;
    af_buffer bytes = {0};
    fuzz_succeeds(af_store_open_local(path, &store, NULL));
    fuzz_succeeds(af_store_find(store, "", &file, NULL));
    fuzz_succeeds(af_object_read_into(&file, 0, file.size, &bytes, NULL, NULL));
    af_store_release(store);
    return bytes;
}

void fuzz_add_file(af_values *seeds, af_bytes settings, const char *path)
{
    af_buffer bytes = fuzz_read_file(path);
    fuzz_add(seeds, settings, af_buffer_bytes(&bytes));
    af_buffer_free(&bytes);
}
