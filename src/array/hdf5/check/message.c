/* The messages of an object header. libhdf5 1.10 follows every size in them without looking at the
 * end, so each kind that it decodes for us is first walked here. Only what makes it read out of
 * bounds or divide by zero is refused; it notices other nonsense by itself. */
#include "array/hdf5/check/check.h"

enum {
    SHARED_TYPE = 1, /* then the part only points at one */
    SHARED_SPACE = 2,
    ALIGNMENT = 8,
    MAX_TYPE_DEPTH = 32,
    OLD_MEMBER_SHAPE_SIZE = 28,
    NULL_SPACE = 2,
    FIRST_NAMED_FILTER = 256,
    HAS_FILL_VALUE = 0x20,
    ALL_LINK_FLAGS = 0x1f,
    HARD_LINK = 0,
    SOFT_LINK = 1,
    FIRST_CUSTOM_LINK = 64,
    FLAG_SHARED = 0x02, /* of a message, which then only points at its contents */
};

enum {
    COMPACT,
    CONTIGUOUS,
    CHUNKED,
};

typedef enum {
    INTEGER,
    FLOAT,
    TIME,
    STRING,
    BITFIELD,
    OPAQUE,
    COMPOUND,
    REFERENCE,
    ENUMERATION,
    VARIABLE,
    ARRAY,
    COMPLEX,
} type_class;

/* Once it has failed it stays so, and gives zeros. */
typedef struct {
    af_bytes rest;
    bool failed;
} cursor;

static cursor take(cursor *from, uint64_t size)
{
    from->failed |= size > from->rest.size;
    return (cursor){af_take(&from->rest, from->failed ? 0 : size), from->failed};
}

static uint64_t take_number(cursor *from, size_t size)
{
    af_bytes bytes = take(from, size).rest;
    return af_load_number(bytes.data, bytes.size);
}

static void take_name(cursor *from, size_t alignment)
{
    take(from, af_round_up(strnlen((const char *)from->rest.data, from->rest.size) + 1, alignment));
}

static size_t bytes_to_count_up_to(uint64_t number)
{
    return 1U + (number > 0xff) + (number > 0xffff) + (number > 0xffffff);
}

/* Returns the size of an item. */
static uint64_t take_type(const af_hdf5_file *file, cursor *from, int depth)
{
    uint64_t head = take_number(from, 4);
    uint64_t size = take_number(from, 4);
    uint64_t version = head >> 4 & 0xf;
    uint64_t members = head >> 8 & 0xffff;
    size_t alignment = version < 3 ? ALIGNMENT : 1;
    from->failed |= size == 0 || depth > MAX_TYPE_DEPTH;
    if (from->failed)
        return 0;
    switch ((type_class)(head & 0xf)) {
    case STRING:
    case REFERENCE:
        break;
    case INTEGER:
    case BITFIELD:
        take(from, 4);
        break;
    case FLOAT:
        take(from, 12);
        break;
    case TIME:
        take(from, 2);
        break;
    case OPAQUE:
        take(from, members & 0xff);
        break;
    case COMPOUND:
        for (uint64_t i = 0; i < members && !from->failed; i++) {
            take_name(from, alignment);
            uint64_t offset = take_number(from, version < 3 ? 4 : bytes_to_count_up_to(size));
            take(from, version == 1 ? OLD_MEMBER_SHAPE_SIZE : 0);
            uint64_t end = offset + take_type(file, from, depth + 1);
            from->failed |= end > size;
        }
        break;
    case ENUMERATION:
        if (take_type(file, from, depth + 1) != size)
            from->failed = true;
        for (uint64_t i = 0; i < members && !from->failed; i++)
            take_name(from, alignment);
        take(from, members * size);
        break;
    case ARRAY: {
        uint64_t rank = take_number(from, 1);
        take(from, version < 3 ? 3 + 8 * rank : 4 * rank);
        take_type(file, from, depth + 1);
        break;
    }
    case VARIABLE:
        from->failed |= size < 4 + file->address_size + 4;
        take_type(file, from, depth + 1);
        break;
    case COMPLEX:
        take_type(file, from, depth + 1);
        break;
    default:
        from->failed = true;
    }
    return size;
}

/* Returns the number of items. */
static uint64_t take_space(const af_hdf5_file *file, cursor *from, uint64_t *axes)
{
    uint64_t version = take_number(from, 1);
    uint64_t rank = take_number(from, 1);
    bool has_largest_shape = take_number(from, 1) & 1;
    uint64_t kind = take_number(from, version < 2 ? 5 : 1);
    uint64_t count = version < 2 || kind != NULL_SPACE;
    for (uint64_t axis = 0; axis < rank; axis++) {
        uint64_t length = take_number(from, file->length_size);
        from->failed |= !af_multiply_fits(count, length, &count);
    }
    take(from, has_largest_shape ? rank * file->length_size : 0);
    *axes = rank;
    return count;
}

/* A version, flags, the sizes of a name, a type and a dataspace, those three, and the values. */
static const char *take_attribute(const af_hdf5_file *file, cursor *from)
{
    uint64_t version = take_number(from, 1);
    uint64_t flags = take_number(from, 1) * (version > 1);
    size_t sizes[3];
    for (size_t i = 0; i < AF_COUNT(sizes); i++)
        sizes[i] = take_number(from, 2);
    take(from, version > 2); /* the name's character set */
    size_t alignment = version > 1 ? 1 : ALIGNMENT;
    af_bytes name = take(from, af_round_up(sizes[0], alignment)).rest;
    cursor type = take(from, af_round_up(sizes[1], alignment));
    cursor space = take(from, af_round_up(sizes[2], alignment));
    uint64_t axes;
    uint64_t size = flags & SHARED_TYPE ? 0 : take_type(file, &type, 0);
    uint64_t count = flags & SHARED_SPACE ? 0 : take_space(file, &space, &axes);
    from->failed |= type.failed || space.failed || !af_multiply_fits(size, count, &size) ||
                    strnlen((const char *)name.data, sizes[0]) >= sizes[0];
    take(from, size);
    return (const char *)name.data;
}

/* Returns the value's size. */
static uint64_t take_fill(cursor *from, bool is_old)
{
    bool has_value = true;
    if (!is_old && take_number(from, 1) < 3)
        has_value = take_number(from, 3) >> 16;
    else if (!is_old)
        has_value = take_number(from, 1) & HAS_FILL_VALUE;
    uint64_t size = has_value ? take_number(from, 4) : 0;
    return take(from, size == UINT32_MAX ? 0 : size).rest.size;
}

static void take_chunk_sizes(cursor *from, uint64_t count, size_t width)
{
    from->failed |= count == 0 || width > sizeof(uint64_t);
    for (uint64_t i = 0; i < count && !from->failed; i++) {
        if (take_number(from, width) == 0)
            from->failed = true;
    }
}

/* These return the number of a chunk's sizes: its axes, and one for the item. */
static uint64_t take_old_layout(const af_hdf5_file *file, cursor *from)
{
    uint64_t sizes = take_number(from, 1);
    uint64_t kind = take_number(from, 1);
    take(from, 5 + (kind == COMPACT ? 0 : file->address_size));
    if (kind == CHUNKED) {
        take_chunk_sizes(from, sizes, 4);
        return sizes;
    }
    take(from, 4 * sizes);
    take(from, kind == COMPACT ? take_number(from, 4) : 0);
    return 0;
}

static uint64_t take_indexed_layout(const af_hdf5_file *file, cursor *from)
{
    bool is_one_filtered_chunk = take_number(from, 1) & 2;
    uint64_t sizes = take_number(from, 1);
    take_chunk_sizes(from, sizes, take_number(from, 1));
    const size_t index_settings[] = {0, is_one_filtered_chunk ? file->length_size + 4 : 0, 0, 1, 5,
                                     6};
    uint64_t index = take_number(from, 1);
    take(from, index < AF_COUNT(index_settings) ? index_settings[index] : 0);
    take(from, file->address_size);
    return sizes;
}

static uint64_t take_layout(const af_hdf5_file *file, cursor *from)
{
    uint64_t version = take_number(from, 1);
    if (version < 3)
        return take_old_layout(file, from);
    uint64_t kind = take_number(from, 1);
    if (kind == CHUNKED && version > 3)
        return take_indexed_layout(file, from);
    uint64_t sizes = take_number(from, kind == CHUNKED);
    take(from, kind == COMPACT ? take_number(from, 2) : file->address_size);
    if (kind == CHUNKED)
        take_chunk_sizes(from, sizes, 4);
    else if (kind != COMPACT)
        take(from, kind == CONTIGUOUS ? file->length_size : 4);
    return sizes;
}

static void take_filters(cursor *from)
{
    bool is_old = take_number(from, 1) < 2;
    uint64_t count = take_number(from, 1);
    take(from, is_old ? 6 : 0);
    for (uint64_t i = 0; i < count; i++) {
        bool is_named = take_number(from, 2) >= FIRST_NAMED_FILTER || is_old;
        uint64_t name_size = take_number(from, is_named ? 2 : 0);
        take(from, 2);
        uint64_t settings = take_number(from, 2);
        af_bytes name = take(from, name_size).rest;
        from->failed |= name.size > 0 && !memchr(name.data, 0, name.size);
        take(from, 4 * (is_old ? af_round_up(settings, 2) : settings));
    }
}

static void take_external_files(const af_hdf5_file *file, cursor *from)
{
    take(from, 4);
    uint64_t slots = take_number(from, 2);
    uint64_t used = take_number(from, 2);
    from->failed |= used > slots;
    take(from, file->address_size + used * 3 * file->length_size);
}

/* Each flag adds a field, but for the lowest two, which give the width of the name's length. */
static void take_link(const af_hdf5_file *file, cursor *from)
{
    uint64_t version = take_number(from, 1);
    uint64_t flags = take_number(from, 1);
    uint64_t kind = take_number(from, flags >> 3 & 1);
    take(from, (flags & 0x04 ? 8 : 0) + (flags >> 4 & 1));
    af_bytes name = take(from, take_number(from, (size_t)1 << (flags & 3))).rest;
    af_bytes target =
        take(from, kind == HARD_LINK ? file->address_size : take_number(from, 2)).rest;
    /* A link that it cannot decode makes it free what it never set. */
    from->failed |= version != 1 || flags > ALL_LINK_FLAGS ||
                    (kind > SOFT_LINK && kind < FIRST_CUSTOM_LINK) || name.size == 0 ||
                    target.size == 0;
}

/* Only a type can lie in another header, and anything else only in the file's table. */
static void take_pointer(const af_hdf5_file *file, cursor *from, uint64_t kind)
{
    uint64_t version = take_number(from, 1);
    bool in_table = take_number(from, 1) == 1 && version == 3;
    from->failed |= !in_table && kind != AF_HDF5_TYPE;
    take(from, version < 2 ? 6 + file->length_size : 0);
    take(from, in_table ? 8 : file->address_size);
}

bool af_hdf5_note_message(const af_hdf5_file *file, uint64_t kind, uint8_t flags, af_bytes body,
                          af_hdf5_notes *notes)
{
    cursor all = {body, false};
    notes->attribute = NULL;
    if (kind == AF_HDF5_SYMBOL_TABLE)
        take(&all, 2 * file->address_size);
    else if (flags & FLAG_SHARED)
        take_pointer(file, &all, kind);
    else if (kind == AF_HDF5_SPACE)
        take_space(file, &all, &notes->axes);
    else if (kind == AF_HDF5_TYPE)
        notes->item_size = take_type(file, &all, 0);
    else if (kind == AF_HDF5_OLD_FILL || kind == AF_HDF5_FILL)
        notes->fill_size = take_fill(&all, kind == AF_HDF5_OLD_FILL);
    else if (kind == AF_HDF5_LINK)
        take_link(file, &all);
    else if (kind == AF_HDF5_EXTERNAL_FILES)
        take_external_files(file, &all);
    else if (kind == AF_HDF5_LAYOUT)
        notes->chunk_sizes = take_layout(file, &all);
    else if (kind == AF_HDF5_FILTERS)
        take_filters(&all);
    else if (kind == AF_HDF5_ATTRIBUTE)
        notes->attribute = take_attribute(file, &all);
    bool chunks_fit = !notes->chunk_sizes || !notes->axes || notes->chunk_sizes == notes->axes + 1;
    bool fill_fits = !notes->fill_size || notes->fill_size >= notes->item_size;
    return !all.failed && chunks_fit && fill_fits;
}
