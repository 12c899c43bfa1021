/* libhdf5 reads through the store, like the rest of annfeed. It thus holds no descriptor and no
 * file lock, is safe across fork(), sees one version of the file only, and shares no state with a
 * handle that the host program has on the same file. */
#include "array/hdf5/library.h"

typedef struct {
    H5FD_t base;
    af_object object;
    haddr_t end_of_addresses;
} driver_file;

/* Guarded by AF_LOCK_HDF5. */
static struct {
    hid_t id;
    const af_object *opening;
    annfeed_error *failure;
    af_chunk_place *noted;
    void (*on_shutdown)(void);
} driver;

static H5FD_t *open_file(const char *name, unsigned flags, hid_t access, haddr_t limit)
{
    (void)name, (void)flags, (void)access, (void)limit;
    driver_file *file;
    if (!driver.opening || AF_NEW(file, 1, driver.failure) != ANNFEED_OK)
        return NULL;
    file->object = *driver.opening;
    af_store_retain(file->object.store);
    return &file->base;
}

static herr_t close_file(H5FD_t *file)
{
    af_store_release(((driver_file *)file)->object.store);
    free(file);
    return 0;
}

static haddr_t get_end_of_addresses(const H5FD_t *file, H5FD_mem_t kind)
{
    (void)kind;
    return ((const driver_file *)file)->end_of_addresses;
}

static herr_t set_end_of_addresses(H5FD_t *file, H5FD_mem_t kind, haddr_t address)
{
    (void)kind;
    ((driver_file *)file)->end_of_addresses = address;
    return 0;
}

static haddr_t get_end_of_file(const H5FD_t *file, H5FD_mem_t kind)
{
    (void)kind;
    return ((const driver_file *)file)->object.size;
}

static herr_t read_range(H5FD_t *file, H5FD_mem_t kind, hid_t transfer, haddr_t position,
                         size_t size, void *target)
{
    (void)transfer;
    if (driver.noted && kind == H5FD_MEM_DRAW) {
        driver.noted->kind = AF_CHUNK_STORED;
        driver.noted->offset = position;
        driver.noted->size = size;
        return 0;
    }
    const af_object *object = &((driver_file *)file)->object;
    return af_object_read(object, position, size, target, NULL, driver.failure) == ANNFEED_OK ? 0
                                                                                              : -1;
}

static herr_t refuse_write(H5FD_t *file, H5FD_mem_t kind, hid_t transfer, haddr_t position,
                           size_t size, const void *bytes)
{
    (void)file, (void)kind, (void)transfer, (void)position, (void)size, (void)bytes;
    return -1;
}

static herr_t shut_down(void)
{
    driver.id = H5I_INVALID_HID;
    driver.on_shutdown();
    return 0;
}

/* Without a `cmp` function, no two open files count as the same. */
static const H5FD_class_t DRIVER_CLASS = {
#ifdef H5FD_CLASS_VERSION
    .version = H5FD_CLASS_VERSION,
    .value = 511, /* the last of the numbers that need no registration */
#endif
    .name = "annfeed",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_WEAK,
    .terminate = shut_down,
    .open = open_file,
    .close = close_file,
    .get_eoa = get_end_of_addresses,
    .set_eoa = set_end_of_addresses,
    .get_eof = get_end_of_file,
    .read = read_range,
    .write = refuse_write,
};

void af_hdf5_driver_report_to(annfeed_error *failure)
{
    driver.failure = failure;
}

void af_hdf5_driver_note_chunk(af_chunk_place *place)
{
    driver.noted = place;
}

/* The library counts metadata as stored, and holds over ten times that. The cache still grows for
 * a single large entry. */
static void limit_metadata(hid_t access)
{
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    H5Pget_mdc_config(access, &cache);
    cache.set_initial_size = true;
    cache.initial_size = cache.min_size = 256 * AF_KIB;
    cache.incr_mode = H5C_incr__off;
    H5Pset_mdc_config(access, &cache);
}

hid_t af_hdf5_driver_open(const af_object *object, void (*on_shutdown)(void))
{
    driver.on_shutdown = on_shutdown;
    if (driver.id <= 0)
        driver.id = H5FDregister(&DRIVER_CLASS);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_cache(access, 0, 0, 0, 0); /* it never decodes a chunk for us */
    limit_metadata(access);
    hid_t file = H5I_INVALID_HID;
    driver.opening = object;
    /* The name is never opened. A relative one would make the library ask for the current folder.
     */
    if (H5Pset_driver(access, driver.id, NULL) >= 0)
        file = H5Fopen("/annfeed", H5F_ACC_RDONLY, access);
    driver.opening = NULL;
    H5Pclose(access);
    return file;
}
