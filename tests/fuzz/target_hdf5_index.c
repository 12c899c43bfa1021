/* An HDF5 object header, its messages, and its B-tree of chunks or of members. The input is
 * the file's variant, the header's address, and the file. */
#include "fuzz/hdf5_input.h"

enum {
    CHUNKS = 12,
    CHUNK_ROWS = 2,
};

static bool find_chunks(const af_hdf5_file *file, const af_hdf5_message *layout)
{
    af_cache_owner nodes = {0};
    int ndim = 1 + (layout->bytes[2] + ANNFEED_MAX_DIMS - 2) % ANNFEED_MAX_DIMS;
    af_hdf5_btree btree = {file, af_hdf5_position(file, layout->bytes + 3), ndim, &nodes};
    int found = 0;
    for (uint64_t chunk = 0; chunk <= CHUNKS; chunk++) {
        uint64_t corner[ANNFEED_MAX_DIMS] = {chunk * CHUNK_ROWS};
        af_chunk_place place;
        if (af_hdf5_btree_find(&btree, corner, NULL, &place, NULL) == ANNFEED_OK &&
            place.kind == AF_CHUNK_STORED) {
            fuzz_require(place.offset < file->object.size);
            found++;
        }
    }
    af_cache_forget(&nodes);
    return found == CHUNKS;
}

static bool run(af_bytes input)
{
    size_t variant = fuzz_take(&input, 1);
    size_t address = fuzz_take(&input, 2);
    af_hdf5_file file = fuzz_hdf5_file(variant, input);
    af_names names = {0};
    bool taken = af_hdf5_check_header(&file, file.base + address, &names, NULL) == ANNFEED_OK;
    af_names_free(&names);
    af_hdf5_message layout;
    bool has_layout = af_hdf5_find_layout(&file, file.base + address, &layout, NULL) == ANNFEED_OK;
    fuzz_require(!has_layout || af_object_holds(&file.object, layout.position, layout.size));
    if (has_layout) {
        bool has_chunks = find_chunks(&file, &layout);
        taken &= has_chunks || layout.bytes[1] != H5D_CHUNKED;
    }
    af_store_release(file.object.store);
    return taken;
}

static void add_attributes(hid_t dataset)
{
    hid_t text = h5_string_type(H5T_VARIABLE);
    hid_t flag = H5Tenum_create(H5T_NATIVE_INT8);
    H5Tenum_insert(flag, "FALSE", &(int8_t){0});
    hid_t pair = H5Tarray_create2(H5T_NATIVE_FLOAT, 1, &(hsize_t){2});
    hid_t record = H5Tcreate(H5T_COMPOUND, 9);
    H5Tinsert(record, "pair", 0, pair);
    H5Tinsert(record, "flag", 8, flag);
    hid_t space = H5Screate_simple(1, &(hsize_t){2}, NULL);
    const hid_t types[] = {text, flag, pair, record};
    for (size_t i = 0; i < AF_COUNT(types); i++) {
        fuzz_require(H5Acreate2(dataset, &"name"[i], types[i], space, H5P_DEFAULT, H5P_DEFAULT) >=
                     0);
        H5Tclose(types[i]);
    }
    H5Sclose(space);
}

/* With enough members for a B-tree of two levels. */
static void add_group(fuzz_seeds *seeds)
{
    hid_t creation = H5Pcreate(H5P_FILE_CREATE);
    H5Pset_sym_k(creation, 1, 1);
    hid_t file = H5Fcreate(H5_PATH, H5F_ACC_TRUNC, creation, H5P_DEFAULT);
    for (const char *name = "members"; *name; name++)
        fuzz_require(H5Lcreate_soft("/", file, name, H5P_DEFAULT, H5P_DEFAULT) >= 0);
    hobj_ref_t address;
    fuzz_require(H5Rcreate(&address, file, "/", H5R_OBJECT, H5I_INVALID_HID) >= 0);
    fuzz_require(H5Fclose(file) >= 0 && H5Pclose(creation) >= 0);
    fuzz_add_file(&seeds->sound, FUZZ_BYTES(0, FUZZ_TWO(address)), H5_PATH);
}

/* Its header points at a heap: of mappings, or of the names of files. */
static void add_dataset_elsewhere(fuzz_seeds *seeds, bool is_virtual)
{
    hid_t file = H5Fcreate(H5_PATH, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    hid_t space = H5Screate_simple(1, &(hsize_t){4}, NULL);
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    fuzz_require((is_virtual ? H5Pset_virtual(creation, space, "source.h5", "x", space)
                             : H5Pset_external(creation, "values", 0, 4)) >= 0);
    hid_t dataset =
        H5Dcreate2(file, "x", H5T_NATIVE_UINT8, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    hobj_ref_t address;
    fuzz_require(H5Rcreate(&address, file, "x", H5R_OBJECT, H5I_INVALID_HID) >= 0);
    fuzz_require(H5Dclose(dataset) >= 0 && H5Pclose(creation) >= 0 && H5Sclose(space) >= 0 &&
                 H5Fclose(file) >= 0);
    fuzz_add_file(&seeds->sound, FUZZ_BYTES(0, FUZZ_TWO(address)), H5_PATH);
}

static void seed(fuzz_seeds *seeds)
{
    static const unsigned variants[] = {H5_SMALL_NODES, H5_SMALL_NODES | H5_VERSION_18,
                                        H5_SMALL_NODES | H5_USER_BLOCK | H5_SHORT_ADDRESSES};
    static const uint8_t items[CHUNKS * CHUNK_ROWS] = {1};
    for (size_t i = 0; i < AF_COUNT(variants); i++) {
        hid_t file = h5_create(variants[i]);
        hid_t creation = h5_chunked(CHUNK_ROWS);
        H5Pset_shuffle(creation);
        H5Pset_fill_value(creation, H5T_NATIVE_UINT8, items);
        add_attributes(h5_write_vector(file, "x", H5T_NATIVE_UINT8, sizeof items, creation, items));
        hobj_ref_t address;
        fuzz_require(H5Rcreate(&address, file, "x", H5R_OBJECT, H5I_INVALID_HID) >= 0);
        fuzz_require(H5Fclose(file) >= 0);
        fuzz_add_file(&seeds->sound, FUZZ_BYTES((uint8_t)variants[i], FUZZ_TWO(address)), H5_PATH);
    }
    add_group(seeds);
    add_dataset_elsewhere(seeds, true);
    add_dataset_elsewhere(seeds, false);
    /* A header whose two messages both say that it goes on at its own start. */
    const uint64_t endless[] = {1, 48, 0x100010, 16, 48, 0x100010, 16, 48};
    fuzz_add(&seeds->faulty, FUZZ_BYTES(0, 0, 0),
             (af_bytes){(const uint8_t *)endless, sizeof endless});
}

const fuzz_target FUZZ_HDF5_INDEX = {"hdf5_index", run, seed};
