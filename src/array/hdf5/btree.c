/* A node is "TREE", type 1, level, child count and two sibling addresses, then keys and child
 * addresses in turns, ending with a key. A key is a stored size, a filter mask, and the corner of
 * the first chunk below it, with one more coordinate that is 0 for every real chunk. */
#include <inttypes.h>

#include "array/hdf5/file.h"

enum {
    LEVEL_AT = 5,
    COUNT_AT = 6,
    NODE_PREFIX = 8,
    KEY_PREFIX = 8,
    COORDINATE_SIZE = 8,
    USUAL_MOST_CHILDREN = 64
};

typedef struct {
    const af_hdf5_btree *btree;
    af_read_tally *tally;
    size_t key_size;
    size_t entry_size;
    size_t first_key;

    /* The node to visit next, and what its parent says of it. */
    uint64_t position;
    int level; /* -1 for the root */
    uint64_t first[ANNFEED_MAX_DIMS];
    uint64_t end[ANNFEED_MAX_DIMS];
    const uint8_t *parent; /* NULL for the root */
    size_t child;          /* which of the parent's */
    uint64_t suspect;      /* a node on the way that disagreed with its parent */
} descent;

static annfeed_status fail_node(uint64_t position, const char *cause, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "the chunk index node at byte %" PRIu64 " %s",
                   position, cause);
}

static const uint8_t *key_at(const descent *way, const uint8_t *node, size_t index)
{
    return node + way->first_key + index * way->entry_size;
}

static void copy_corner(const descent *way, const uint8_t *key, uint64_t *corner)
{
    memcpy(corner, key + KEY_PREFIX, (size_t)way->btree->ndim * COORDINATE_SIZE);
}

static int compare_key(const descent *way, const uint8_t *key, const uint64_t *corner)
{
    for (size_t axis = 0; axis < (size_t)way->btree->ndim; axis++) {
        uint64_t coordinate = af_load64(key + KEY_PREFIX + axis * COORDINATE_SIZE);
        if (coordinate != corner[axis])
            return coordinate < corner[axis] ? -1 : 1;
    }
    return 0;
}

/* Whether the key stands for a stored chunk, and is not just an upper bound. */
static bool names_chunk(const descent *way, const uint8_t *key)
{
    return af_load32(key) != 0 && af_load64(key + way->key_size - COORDINATE_SIZE) == 0;
}

static uint64_t child_position(const descent *way, const uint8_t *node, size_t index)
{
    return af_hdf5_position(way->btree->file, key_at(way, node, index) + way->key_size);
}

static size_t node_size(const descent *way, size_t children)
{
    return way->first_key + children * way->entry_size + way->key_size;
}

/* Nodes lie far apart, between the chunks. So a server is asked for the next node and its siblings
 * at once, and each gets the room of a full one. */
static annfeed_status load_siblings(void *context, af_buffer *nodes, annfeed_error *error)
{
    const descent *way = context;
    const af_object *object = &way->btree->file->object;
    size_t first = way->child - way->child % AF_READS_AT_ONCE;
    size_t count = af_min_size(af_load16(way->parent + COUNT_AT) - first, AF_READS_AT_ONCE);
    size_t room = node_size(way, USUAL_MOST_CHILDREN);
    AF_TRY(af_buffer_resize(nodes, AF_READS_AT_ONCE * room, error));
    memset(nodes->data, 0, nodes->size);
    af_read reads[AF_READS_AT_ONCE];
    size_t read_count = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t position = child_position(way, way->parent, first + i);
        if (position < object->size)
            reads[read_count++] =
                (af_read){object, position, af_min_size(room, object->size - position),
                          nodes->data + i * room};
    }
    return af_object_read_all(reads, read_count, way->tally, error);
}

/* The first `size` bytes of the next node. */
static annfeed_status read_node(descent *way, size_t size, af_buffer *node, annfeed_error *error)
{
    const af_object *object = &way->btree->file->object;
    size_t room = node_size(way, USUAL_MOST_CHILDREN);
    if (!object->store->is_remote || !way->parent || size > room ||
        !af_object_holds(object, way->position, size))
        return af_object_read_into(object, way->position, size, node, way->tally, error);
    size_t number = way->child % AF_READS_AT_ONCE;
    af_cache_entry *siblings;
    /* The bits are inverted, so that it is no node's key. */
    uint64_t key = ~child_position(way, way->parent, way->child - number);
    AF_TRY(af_cache_get(way->btree->nodes, key, load_siblings, way, &siblings, error));
    node->size = 0;
    annfeed_status status =
        af_buffer_append(node, af_cache_contents(siblings).data + number * room, size, error);
    af_cache_release(siblings);
    return status;
}

static annfeed_status load_node(void *context, af_buffer *node, annfeed_error *error)
{
    descent *way = context;
    uint8_t prefix[NODE_PREFIX];
    AF_TRY(read_node(way, sizeof prefix, node, error));
    memcpy(prefix, node->data, sizeof prefix);
    if (memcmp(prefix, "TREE\1", LEVEL_AT) != 0)
        return fail_node(way->position, "lacks its signature", error);
    size_t count = af_load16(prefix + COUNT_AT);
    AF_TRY(read_node(way, node_size(way, count), node, error));
    if (memcmp(prefix, node->data, sizeof prefix) != 0)
        return fail_node(way->position, "changed while it was read", error);
    for (size_t i = 0; i < count; i++) {
        uint64_t corner[ANNFEED_MAX_DIMS];
        copy_corner(way, key_at(way, node->data, i), corner);
        int needed = i + 1 < count; /* the closing key may differ in its last coordinate alone */
        if (compare_key(way, key_at(way, node->data, i + 1), corner) < needed)
            return fail_node(way->position, "has keys out of order", error);
    }
    return ANNFEED_OK;
}

/* How many of the node's children start at or before `corner`. */
static size_t count_up_to(const descent *way, const uint8_t *node, const uint64_t *corner)
{
    size_t low = 0;
    size_t high = af_load16(node + COUNT_AT);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_key(way, key_at(way, node, middle), corner) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_expected_bounds(const descent *way, const uint8_t *node)
{
    const uint8_t *closing = key_at(way, node, af_load16(node + COUNT_AT));
    if (way->level < 0)
        return !names_chunk(way, closing);
    return compare_key(way, key_at(way, node, 0), way->first) == 0 &&
           compare_key(way, closing, way->end) == 0;
}

/* Moves on to a child, or ends the descent with the position AF_HDF5_NOWHERE. Levels must fall by
 * one at each step, which rules out cycles. */
static annfeed_status visit(descent *way, const uint8_t *node, const uint64_t *corner,
                            af_chunk_place *place, annfeed_error *error)
{
    uint64_t here = way->position;
    int level = node[LEVEL_AT];
    if (way->level >= 0 && level != way->level)
        return fail_node(here, "is at the wrong level", error);
    if (!has_expected_bounds(way, node))
        way->suspect = here;
    way->position = AF_HDF5_NOWHERE;
    size_t passed = count_up_to(way, node, corner);
    if (passed == 0)
        return ANNFEED_OK;
    const uint8_t *key = key_at(way, node, passed - 1);
    uint64_t child = child_position(way, node, passed - 1);
    if (child >= way->btree->file->object.size)
        return fail_node(here, "points outside the file", error);
    if (level > 0) {
        way->position = child;
        way->level = level - 1;
        way->parent = node;
        way->child = passed - 1;
        copy_corner(way, key, way->first);
        copy_corner(way, key + way->entry_size, way->end);
    } else if (compare_key(way, key, corner) == 0) {
        place->kind = AF_CHUNK_STORED;
        place->offset = child;
        place->size = af_load32(key);
        place->skipped_codecs = af_load32(key + 4);
    }
    return ANNFEED_OK;
}

annfeed_status af_hdf5_btree_find(const af_hdf5_btree *btree, const uint64_t *corner,
                                  af_read_tally *tally, af_chunk_place *place, annfeed_error *error)
{
    size_t key_size = KEY_PREFIX + ((size_t)btree->ndim + 1) * COORDINATE_SIZE;
    descent way = {
        .btree = btree,
        .tally = tally,
        .key_size = key_size,
        .entry_size = key_size + btree->file->address_size,
        .first_key = NODE_PREFIX + 2 * btree->file->address_size,
        .position = btree->root,
        .level = -1,
        .suspect = AF_HDF5_NOWHERE,
    };
    place->kind = AF_CHUNK_ABSENT;
    annfeed_status status = ANNFEED_OK;
    af_cache_entry *node = NULL;
    while (status == ANNFEED_OK && way.position != AF_HDF5_NOWHERE) {
        af_cache_entry *parent = node;
        status = af_cache_get(btree->nodes, way.position, load_node, &way, &node, error);
        af_cache_release(parent);
        if (status == ANNFEED_OK)
            status = visit(&way, af_cache_contents(node).data, corner, place, error);
    }
    af_cache_release(node);
    AF_TRY(status);
    /* Nodes have no checksum, and a lost entry would pass for a chunk of fill values. */
    if (place->kind == AF_CHUNK_ABSENT && way.suspect != AF_HDF5_NOWHERE)
        return fail_node(way.suspect, "has lost entries", error);
    return ANNFEED_OK;
}
