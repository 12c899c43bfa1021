/* Members are read by range, from many threads at once. What a member's first read learns is kept
 * without a lock: two threads that come at once both do the work. */
#include "store/zip.h"

#include <libdeflate.h>

#include "base/values.h"
#include "store/inflation.h"
#include "store/zip_directory.h"

#define UNZIP_IT "unzip the archive and give the folder"
#define MIN_ENTRANCE_SPACING (256 * AF_KIB)

enum {
    MAX_DEFLATE_RATIO = 1032,
    MAX_ENTRANCES = 2048,    /* of an archive; each takes 32 KiB */
    USUAL_EXTRAS_BYTES = 64, /* of a local header */
};

typedef struct {
    _Atomic uint64_t data_offset;   /* 0 until the local header has been read */
    _Atomic(af_buffer *) entrances; /* NULL unless it is deflated and has been read in part */
} member_notes;

typedef struct {
    af_store base;
    af_object file; /* its store is retained */
    af_zip_extent extent;
    af_buffer directory_bytes;
    af_zip_directory directory;
    af_bytes root;       /* empty, or ending in a slash */
    member_notes *notes; /* of each member */
    uint64_t entrance_spacing;
} zip_store;

/* A member that is being read. */
typedef struct {
    zip_store *store;
    bool exists;
    const af_zip_member *member;
    member_notes *notes;
    af_read_tally tally;
} reading;

static bool begins_with(af_bytes name, af_bytes prefix)
{
    return name.size >= prefix.size &&
           af_compare_bytes((af_bytes){name.data, prefix.size}, prefix) == 0;
}

/* `name` has room for the root, the key and a slash. */
static af_bytes name_of(const zip_store *store, const char *key, uint8_t name[2 * AF_MAX_KEY])
{
    af_bytes rest = af_text_bytes(key);
    memcpy(name, store->root.data, store->root.size);
    memcpy(name + store->root.size, rest.data, rest.size);
    return (af_bytes){name, store->root.size + rest.size};
}

static reading look_up(const af_object *object)
{
    zip_store *store = (zip_store *)object->store;
    uint8_t room[2 * AF_MAX_KEY];
    af_bytes name = name_of(store, object->key, room);
    size_t number = af_zip_search(&store->directory, name);
    const af_zip_member *member = store->directory.members + number;
    bool found = *object->key && number < store->directory.count &&
                 af_compare_bytes(member->name, name) == 0;
    return (reading){store, found, member, store->notes + number, {0}};
}

static annfeed_status in_member(const af_object *object, annfeed_status status,
                                annfeed_error *error)
{
    return af_in_context(status, error, "the zip member %s", object->key);
}

static annfeed_status check_member(const af_zip_member *member, annfeed_error *error)
{
    bool is_stored = member->method == AF_ZIP_STORED;
    if (member->is_encrypted)
        return af_fail(error, ANNFEED_ERROR_FORMAT, "it is encrypted; " UNZIP_IT);
    if (!is_stored && member->method != AF_ZIP_DEFLATED)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "it is compressed with method %d, and only deflate is supported; " UNZIP_IT,
                       member->method);
    if (is_stored ? member->size != member->stored_size
                  : member->size / MAX_DEFLATE_RATIO > member->stored_size)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "its size cannot be right");
    return ANNFEED_OK;
}

static annfeed_status find(af_object *object, annfeed_error *error)
{
    reading found = look_up(object);
    AF_TRY(af_object_check(&found.store->file, error));
    if (!found.exists)
        return ANNFEED_OK;
    AF_TRY(in_member(object, check_member(found.member, error), error));
    object->exists = true;
    object->size = found.member->size;
    object->version = found.store->file.version;
    return ANNFEED_OK;
}

static annfeed_status find_data(const reading *self, uint64_t *offset, annfeed_error *error)
{
    *offset = self->notes->data_offset;
    if (*offset != 0)
        return ANNFEED_OK;
    uint8_t header[AF_ZIP_HEADER_BYTES];
    AF_TRY(af_object_read(&self->store->file, self->member->header_offset, sizeof header, header,
                          NULL, error));
    if (!af_zip_find_data(self->member, header, self->store->extent.offset, offset))
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "its header disagrees with the directory");
    self->notes->data_offset = *offset;
    return ANNFEED_OK;
}

static annfeed_status check_crc(const reading *self, uint32_t crc, annfeed_error *error)
{
    return crc == self->member->crc
               ? ANNFEED_OK
               : af_fail(error, ANNFEED_ERROR_CORRUPT, "it fails its checksum");
}

static void free_entrances(af_buffer *entrances)
{
    if (entrances)
        af_buffer_free(entrances);
    free(entrances);
}

static annfeed_status find_entrances(const reading *self, const af_deflated *stream,
                                     annfeed_error *error)
{
    if (self->notes->entrances)
        return ANNFEED_OK;
    annfeed_status status;
    af_buffer *found;
    uint32_t crc;
    AF_TRY(AF_NEW(found, 1, error));
    AF_CHECK(af_inflation_survey(stream, self->store->entrance_spacing, found, &crc, error));
    AF_CHECK(check_crc(self, crc, error));
    if (atomic_compare_exchange_strong(&self->notes->entrances, &(af_buffer *){NULL}, found))
        return ANNFEED_OK;
done:
    free_entrances(found);
    return status;
}

static annfeed_status read_member(reading *self, uint64_t offset, size_t size, void *target,
                                  annfeed_error *error)
{
    const af_zip_member *member = self->member;
    af_deflated data = {&self->store->file, 0, member->stored_size, member->size, &self->tally};
    AF_TRY(find_data(self, &data.offset, error));
    bool is_whole = size == member->size;
    if (member->method == AF_ZIP_STORED) {
        AF_TRY(af_object_read(data.file, data.offset + offset, size, target, data.tally, error));
    } else if (is_whole) {
        AF_TRY(af_inflation_read(&data, (af_bytes){0}, 0, size, target, error));
    } else {
        AF_TRY(find_entrances(self, &data, error));
        AF_TRY(af_inflation_read(&data, af_buffer_bytes(self->notes->entrances), offset, size,
                                 target, error));
    }
    return is_whole ? check_crc(self, libdeflate_crc32(0, target, size), error) : ANNFEED_OK;
}

static annfeed_status read_range(const af_object *object, uint64_t offset, size_t size,
                                 void *target, bool *was_slow, annfeed_error *error)
{
    reading self = look_up(object);
    annfeed_status status = read_member(&self, offset, size, target, error);
    *was_slow = self.tally.slow_reads > 0;
    return in_member(object, status, error);
}

/* Without waiting for the local header, which says where exactly the data begins. */
static bool start_readahead(const af_object *object, uint64_t offset, uint64_t size)
{
    reading self = look_up(object);
    const af_zip_member *member = self.member;
    if (member->method != AF_ZIP_STORED && size != member->size)
        return false;
    uint64_t start = member->header_offset + offset;
    size = AF_ZIP_HEADER_BYTES + member->name.size + USUAL_EXTRAS_BYTES +
           af_min_size(size, member->stored_size);
    af_object_readahead(&self.store->file, start, af_min_size(size, self.store->file.size - start),
                        &self.tally);
    return self.tally.slow_reads > 0;
}

static annfeed_status list(af_store *base, const char *key, af_names *children,
                           annfeed_error *error)
{
    const zip_store *store = (const zip_store *)base;
    uint8_t room[2 * AF_MAX_KEY];
    af_bytes prefix = name_of(store, key, room);
    if (*key)
        room[prefix.size++] = '/';
    af_bytes last = {0};
    for (size_t i = af_zip_search(&store->directory, prefix);
         i < store->directory.count && begins_with(store->directory.members[i].name, prefix); i++) {
        af_bytes name = store->directory.members[i].name;
        af_bytes child = {name.data + prefix.size, name.size - prefix.size};
        const uint8_t *slash = memchr(child.data, '/', child.size);
        child.size = slash ? (size_t)(slash - child.data) : child.size;
        if (child.size == 0 || af_compare_bytes(child, last) == 0)
            continue;
        AF_TRY(af_names_adopt(children, af_format("%.*s", (int)child.size, child.data), error));
        last = child;
    }
    return af_object_check(&store->file, error);
}

static void destroy(af_store *base)
{
    zip_store *store = (zip_store *)base;
    for (size_t i = 0; store->notes && i < store->directory.count; i++)
        free_entrances(store->notes[i].entrances);
    free(store->notes);
    free(store->directory.members);
    af_buffer_free(&store->directory_bytes);
    af_store_release(store->file.store);
    free(store);
}

/* The folder of a member that is a marker; else no data. */
static af_bytes marked_folder(af_bytes name, af_zip_marker *is_marker)
{
    size_t size = name.size;
    while (size > 0 && name.data[size - 1] != '/')
        size--;
    bool is_marked = size < AF_MAX_KEY && is_marker((af_bytes){name.data + size, name.size - size});
    return (af_bytes){is_marked ? name.data : NULL, size};
}

static annfeed_status find_root(zip_store *store, af_zip_marker *is_marker, annfeed_error *error)
{
    const af_zip_directory *directory = &store->directory;
    for (size_t i = 0; i < directory->count; i++) {
        af_bytes folder = marked_folder(directory->members[i].name, is_marker);
        if (folder.data && (!store->root.data || folder.size < store->root.size))
            store->root = folder;
    }
    if (!store->root.data)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "not AnnData: the zip archive holds no Zarr data; if it holds an h5ad file, "
                       "unzip that");
    for (size_t i = 0; i < directory->count; i++) {
        af_bytes folder = marked_folder(directory->members[i].name, is_marker);
        if (folder.data && !begins_with(folder, store->root))
            return af_fail(error, ANNFEED_ERROR_FORMAT,
                           "the zip archive holds Zarr data in %.*s and in %.*s, with no group "
                           "around both; unzip it and give one folder",
                           AF_SHOW(store->root), AF_SHOW(folder));
    }
    return ANNFEED_OK;
}

static annfeed_status read_directory(zip_store *store, annfeed_error *error)
{
    const af_object *file = &store->file;
    af_buffer *bytes = &store->directory_bytes;
    uint64_t tail_size = af_min_size(file->size, AF_ZIP_TAIL_BYTES);
    AF_TRY(af_object_read_into(file, file->size - tail_size, tail_size, bytes, NULL, error));
    AF_TRY(af_zip_find_directory(af_buffer_bytes(bytes), file->size, &store->extent, error));
    af_buffer_free(bytes);
    AF_TRY(af_object_read_into(file, store->extent.offset, store->extent.size, bytes, NULL, error));
    return af_zip_parse_directory(bytes->data, store->extent, &store->directory, error);
}

static uint64_t space_entrances(const af_zip_directory *directory)
{
    uint64_t spacing = 0;
    for (size_t i = 0; i < directory->count; i++) {
        const af_zip_member *member = &directory->members[i];
        if (member->method == AF_ZIP_DEFLATED && member->size > MIN_ENTRANCE_SPACING)
            spacing += member->size / MAX_ENTRANCES;
    }
    return af_max_size(spacing, MIN_ENTRANCE_SPACING);
}

annfeed_status af_is_zip(const af_object *file, bool *is_zip, annfeed_error *error)
{
    char start[4] = "";
    if (file->size >= sizeof start)
        AF_TRY(af_object_read(file, 0, sizeof start, start, NULL, error));
    *is_zip = memcmp(start, "PK\3\4", sizeof start) == 0;
    return ANNFEED_OK;
}

annfeed_status af_store_open_zip(const af_object *file, af_zip_marker *is_marker, af_store **store,
                                 annfeed_error *error)
{
    static const af_store_table table = {.find = find,
                                         .read = read_range,
                                         .readahead = start_readahead,
                                         .list = list,
                                         .destroy = destroy};
    *store = NULL;
    annfeed_status status;
    zip_store *zip;
    AF_TRY(AF_NEW(zip, 1, error));
    zip->base.table = &table;
    zip->base.is_archive = true;
    zip->file = *file;
    af_store_retain(file->store);
    AF_CHECK(read_directory(zip, error));
    AF_CHECK(find_root(zip, is_marker, error));
    AF_CHECK(AF_NEW(zip->notes, zip->directory.count, error));
    zip->entrance_spacing = space_entrances(&zip->directory);
    *store = &zip->base;
    return ANNFEED_OK;
done:
    destroy(&zip->base);
    return status;
}
