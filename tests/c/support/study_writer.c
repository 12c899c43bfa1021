#include <stdio.h>

#include "base/random.h"
#include "support/hdf5_files.h"
#include "support/studies.h"

enum {
    CELLS = STUDY_ROWS * STUDY_GENES,
    NAME_SIZE = 16
};

float study_value(int64_t row, int64_t gene)
{
    int64_t own = gene - row / STUDY_ROWS * STUDY_SHIFT;
    uint64_t bits = af_random((uint64_t)row, (uint64_t)gene);
    return own < 0 || own >= STUDY_GENES || row == 5 || bits % 3 == 0 ? 0 : (float)(1 + bits % 50);
}

float study_place(int64_t row, int64_t axis)
{
    return (float)row - 0.25F * (float)axis;
}

/* A count of 0 makes a scalar. */
static void set_attribute(hid_t object, const char *name, hid_t type, hsize_t count,
                          const void *items)
{
    hid_t space = H5Screate_simple(count > 0, &count, NULL);
    hid_t attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    assert_true(H5Awrite(attribute, type, items) >= 0);
    H5Aclose(attribute);
    H5Sclose(space);
}

static hid_t add_group(hid_t parent, const char *name, const char *encoding)
{
    hid_t group = H5Gcreate2(parent, name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    set_attribute(group, "encoding-type", h5_string_type(H5T_VARIABLE), 0, &encoding);
    return group;
}

static void add_sparse(hid_t parent, const char *name, int number, float scale)
{
    float values[CELLS];
    int32_t indices[CELLS];
    int32_t indptr[STUDY_ROWS + 1] = {0};
    int32_t count = 0;
    for (int row = 0; row < STUDY_ROWS; row++) {
        for (int gene = 0; gene < STUDY_GENES; gene++) {
            values[count] =
                scale * study_value(number * STUDY_ROWS + row, number * STUDY_SHIFT + gene);
            indices[count] = gene;
            count += values[count] != 0;
        }
        indptr[row + 1] = count;
    }
    hid_t group = add_group(parent, name, "csr_matrix");
    set_attribute(group, "shape", H5T_NATIVE_INT64, 2, (int64_t[]){STUDY_ROWS, STUDY_GENES});
    hid_t compressed = h5_chunked(CELLS / 3);
    H5Pset_shuffle(compressed);
    H5Pset_deflate(compressed, 1);
    h5_write_vector(group, "data", H5T_NATIVE_FLOAT, (hsize_t)count, compressed, values);
    h5_write_vector(group, "indices", H5T_NATIVE_INT32, (hsize_t)count, compressed, indices);
    h5_write_vector(group, "indptr", H5T_NATIVE_INT32, STUDY_ROWS + 1, H5P_DEFAULT, indptr);
}

static void add_names(hid_t parent, const char *name, const char *prefix, int first, int count)
{
    char texts[STUDY_ROWS][NAME_SIZE];
    const char *names[STUDY_ROWS];
    for (int i = 0; i < count; i++) {
        (void)snprintf(texts[i], NAME_SIZE, "%s%d", prefix, first + i);
        names[i] = texts[i];
    }
    h5_write_vector(parent, name, h5_string_type(H5T_VARIABLE), (hsize_t)count, H5P_DEFAULT, names);
}

static hid_t add_frame(hid_t file, const char *name, const char *const *columns, hsize_t count)
{
    hid_t frame = add_group(file, name, "dataframe");
    set_attribute(frame, "_index", h5_string_type(H5T_VARIABLE), 0, (const char *[]){"_index"});
    set_attribute(frame, "column-order", h5_string_type(H5T_VARIABLE), count, columns);
    return frame;
}

static void add_obs(hid_t file, int first_row)
{
    int8_t codes[STUDY_ROWS];
    int64_t counts[STUDY_ROWS];
    uint8_t mask[STUDY_ROWS];
    for (int i = 0; i < STUDY_ROWS; i++) {
        codes[i] = (int8_t)((first_row + i) % 3);
        counts[i] = first_row + i;
        mask[i] = counts[i] % 5 == 0;
    }
    hid_t obs = add_frame(file, "obs", (const char *[]){"label", "count"}, 2);
    add_names(obs, "_index", "cell", first_row, STUDY_ROWS);
    hid_t label = add_group(obs, "label", "categorical");
    add_names(label, "categories", "kind", 0, 3);
    h5_write_vector(label, "codes", H5T_NATIVE_INT8, STUDY_ROWS, H5P_DEFAULT, codes);
    hid_t count = add_group(obs, "count", "nullable-integer");
    h5_write_vector(count, "values", H5T_NATIVE_INT64, STUDY_ROWS, H5P_DEFAULT, counts);
    h5_write_vector(count, "mask", H5T_NATIVE_UINT8, STUDY_ROWS, H5P_DEFAULT, mask);
}

void study_write(int number, const char *path)
{
    float places[STUDY_ROWS * PLACE_WIDTH];
    for (int i = 0; i < STUDY_ROWS * PLACE_WIDTH; i++)
        places[i] = study_place(number * STUDY_ROWS + i / PLACE_WIDTH, i % PLACE_WIDTH);
    int64_t lengths[STUDY_GENES];
    for (int i = 0; i < STUDY_GENES; i++)
        lengths[i] = number * STUDY_SHIFT + i;
    hid_t file = h5_create(0);
    add_sparse(file, "X", number, 1);
    add_sparse(add_group(file, "layers", "dict"), "double", number, 2);
    h5_write(add_group(file, "obsm", "dict"), "place", H5T_NATIVE_FLOAT, 2,
             (hsize_t[]){STUDY_ROWS, PLACE_WIDTH}, H5P_DEFAULT, places);
    add_obs(file, number * STUDY_ROWS);
    hid_t var = add_frame(file, "var", (const char *[]){"length"}, 1);
    add_names(var, "_index", "gene", number * STUDY_SHIFT, STUDY_GENES);
    h5_write_vector(var, "length", H5T_NATIVE_INT64, STUDY_GENES, H5P_DEFAULT, lengths);
    assert_true(H5Fclose(file) >= 0);
    assert_int_equal(rename(H5_PATH, path), 0);
}

/* Unlinks a vector, and returns its length. */
static hsize_t take_vector(hid_t file, const char *name, hid_t type, void *items)
{
    hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    hid_t space = H5Dget_space(dataset);
    hsize_t length = (hsize_t)H5Sget_simple_extent_npoints(space);
    assert_true(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, items) >= 0);
    assert_true(H5Sclose(space) >= 0 && H5Dclose(dataset) >= 0);
    assert_true(H5Ldelete(file, name, H5P_DEFAULT) >= 0);
    return length;
}

static void make_virtual(hid_t file, const char *name, hid_t type, hsize_t length, const char *twin)
{
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    hid_t space = H5Screate_simple(1, &length, NULL);
    for (hsize_t first = 0; first < 2; first++) {
        hsize_t count = (length - first + 1) / 2;
        H5Sselect_hyperslab(space, H5S_SELECT_SET, &first, &(hsize_t){2}, &count, NULL);
        assert_true(H5Pset_virtual(creation, space, twin, name, space) >= 0);
    }
    H5Sclose(space);
    H5Dclose(h5_write_vector(file, name, type, length, creation, NULL));
}

void study_write_elsewhere(const char *twin, const char *path)
{
    study_write(0, path);
    hid_t file = H5Fopen(path, H5F_ACC_RDWR, H5P_DEFAULT);
    int32_t items[CELLS];
    hsize_t length = take_vector(file, "X/data", H5T_NATIVE_INT32, items);
    make_virtual(file, "X/data", H5T_NATIVE_FLOAT, length, twin);
    assert_true(H5Ldelete(file, "obs/_index", H5P_DEFAULT) >= 0);
    make_virtual(file, "obs/_index", h5_string_type(H5T_VARIABLE), STUDY_ROWS, twin);

    hid_t external = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_external(external, "indices.bin", 0, 10);
    H5Pset_external(external, "indices.bin", 20, H5F_UNLIMITED);
    length = take_vector(file, "X/indices", H5T_NATIVE_INT32, items);
    H5Dclose(h5_write_vector(file, "X/indices", H5T_NATIVE_INT32, length, external, items));

    hid_t scaled = h5_chunked(STUDY_ROWS);
    H5Pset_scaleoffset(scaled, H5Z_SO_INT, H5Z_SO_INT_MINBITS_DEFAULT);
    length = take_vector(file, "X/indptr", H5T_NATIVE_INT32, items);
    H5Dclose(h5_write_vector(file, "X/indptr", H5T_NATIVE_INT32, length, scaled, items));

    assert_true(H5Ldelete(file, "var", H5P_DEFAULT) >= 0);
    assert_true(H5Lcreate_external(twin, "var", file, "var", H5P_DEFAULT, H5P_DEFAULT) >= 0);
    assert_true(H5Fclose(file) >= 0);
}

void study_collect(const char *input, const char *output, annfeed_encoding encoding,
                   int64_t dataset_rows)
{
    annfeed_error error;
    annfeed_shuffle_options options = {.keep_order = true,
                                       .has_seed = true,
                                       .chunk_rows = dataset_rows / 3,
                                       .shard_rows = 2 * (dataset_rows / 3),
                                       .dataset_rows = dataset_rows,
                                       .threads = 1,
                                       .encoding = encoding};
    assert_succeeds(annfeed_shuffle(&(annfeed_shuffle_input){.path = input}, 1, output, &options,
                                    NULL, &error));
}
