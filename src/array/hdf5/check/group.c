/* A group without checksums is a B-tree of its members and a heap of their names. libhdf5 follows
 * the links in both, and never returns from a loop. The names of external files lie in such a heap
 * too. */
#include <limits.h>

#include "array/hdf5/check/check.h"

enum {
    PREFIX_SIZE = 8, /* of a heap, and of a node */
    LEVEL_AT = 5,
    COUNT_AT = 6,
    END_OF_LIST = 1,
    MAX_FREE_BLOCKS = 1 << 20,
};

typedef struct {
    uint64_t start;
    uint64_t size;
} extent;

static annfeed_status fail_group(const char *part, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "the %s of its members or files is damaged", part);
}

/* After its prefix, a heap has its size, the offset of its first free block, and its address. A
 * free block starts with the offset of the next. */
static annfeed_status check_heap(const af_hdf5_file *file, uint64_t heap, extent *names,
                                 annfeed_error *error)
{
    const af_object *object = &file->object;
    size_t width = file->length_size;
    uint8_t bytes[PREFIX_SIZE + 3 * sizeof(uint64_t)];
    size_t head_size = PREFIX_SIZE + 2 * width + file->address_size;
    AF_TRY(af_object_read(object, heap, head_size, bytes, NULL, error));
    uint64_t size = af_load_number(bytes + PREFIX_SIZE, width);
    uint64_t block = af_load_number(bytes + PREFIX_SIZE + width, width);
    uint64_t start = af_hdf5_position(file, bytes + PREFIX_SIZE + 2 * width);
    if (!af_object_holds(object, start, size))
        return fail_group("heap", error);
    *names = (extent){start, size};
    for (uint64_t left = af_min_size(size / width, MAX_FREE_BLOCKS); block != END_OF_LIST; left--) {
        if (left == 0 || block >= size)
            return fail_group("heap", error);
        AF_TRY(af_object_read(object, start + block, width, bytes, NULL, error));
        block = af_load_number(bytes, width);
    }
    return ANNFEED_OK;
}

/* After its prefix, a node has two siblings, and then keys and children in turns. `level` is -1 for
 * the root. Nodes do not overlap, so together they have only `bytes_left`. */
static annfeed_status check_node(const af_hdf5_file *file, uint64_t node, int level,
                                 uint64_t *bytes_left, annfeed_error *error)
{
    uint8_t prefix[PREFIX_SIZE];
    AF_TRY(af_object_read(&file->object, node, sizeof prefix, prefix, NULL, error));
    size_t count = af_load16(prefix + COUNT_AT);
    size_t first_child = PREFIX_SIZE + 2 * file->address_size + file->length_size;
    size_t entry_size = file->address_size + file->length_size;
    size_t size = first_child + count * entry_size;
    if (memcmp(prefix, "TREE", LEVEL_AT) != 0 || (level >= 0 && prefix[LEVEL_AT] != level) ||
        size > *bytes_left)
        return fail_group("index", error);
    *bytes_left -= size;
    for (size_t i = 0; i < count && prefix[LEVEL_AT] > 0; i++) {
        uint8_t child[sizeof(uint64_t)];
        AF_TRY(af_object_read(&file->object, node + first_child + i * entry_size,
                              file->address_size, child, NULL, error));
        AF_TRY(check_node(file, af_hdf5_position(file, child), prefix[LEVEL_AT] - 1, bytes_left,
                          error));
    }
    return ANNFEED_OK;
}

annfeed_status af_hdf5_check_group(const af_hdf5_file *file, const uint8_t *symbol_table,
                                   annfeed_error *error)
{
    uint64_t bytes_left = file->object.size;
    AF_TRY(check_node(file, af_hdf5_position(file, symbol_table), -1, &bytes_left, error));
    extent names;
    return check_heap(file, af_hdf5_position(file, symbol_table + file->address_size), &names,
                      error);
}

/* After its prefix, which ends in a count, the message has the heap's address. Then each file has
 * the offset of its name, and two more numbers. */
annfeed_status af_hdf5_check_file_names(const af_hdf5_file *file, af_bytes message,
                                        annfeed_error *error)
{
    size_t first = PREFIX_SIZE + file->address_size;
    size_t entry_size = 3 * file->length_size;
    if (message.size < first ||
        af_load16(message.data + COUNT_AT) > (message.size - first) / entry_size)
        return fail_group("list", error);
    extent names;
    AF_TRY(check_heap(file, af_hdf5_position(file, message.data + PREFIX_SIZE), &names, error));
    for (size_t i = 0; i < af_load16(message.data + COUNT_AT); i++) {
        uint64_t at = af_load_number(message.data + first + i * entry_size, file->length_size);
        char name[PATH_MAX];
        size_t size = at < names.size ? af_min_size(names.size - at, sizeof name) : 0;
        if (size > 0)
            AF_TRY(af_object_read(&file->object, names.start + at, size, name, NULL, error));
        if (size == 0 || !memchr(name, 0, size))
            return af_fail(error, ANNFEED_ERROR_CORRUPT, "the name of an external file is damaged");
    }
    return ANNFEED_OK;
}
