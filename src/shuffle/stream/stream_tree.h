/* What a stream gave, as an AnnData tree that can be read in any order. Each chunk lies in memory
 * or in the stream's one temporary file. */
#ifndef AF_SHUFFLE_STREAM_STREAM_TREE_H
#define AF_SHUFFLE_STREAM_STREAM_TREE_H

#include "array/tree.h"
#include "codec/encoder.h"

typedef enum {
    AF_KEPT_IN_FILE,
    AF_KEPT_IN_COPY,
    AF_KEPT_IN_PLACE,
} af_chunk_home;

/* Whole rows in C order; or strings, each after its length in 32 bits. */
typedef struct {
    union {
        uint64_t offset;
        const uint8_t *memory;
    };
    uint32_t size;
    af_chunk_home home;
} af_stream_chunk;

typedef struct {
    int64_t name_start; /* in the path; a name may itself have a slash */
    int32_t ndim;       /* 0 for a group */
    annfeed_dtype dtype;
    int64_t shape[ANNFEED_MAX_DIMS];
    int64_t chunk_rows;
    uint64_t chunks_hash;
} af_stream_form;

typedef struct {
    char *path;
    char *attributes; /* of a group, as JSON */
    af_stream_form form;
    af_buffer chunks; /* af_stream_chunk */
} af_stream_node;

typedef struct {
    int64_t rows;
    int64_t markers; /* that were dropped */
    int64_t is_followed;
} af_stream_counts;

typedef struct {
    af_tree tree;
    af_stream_counts counts;
    uint64_t genes_hash; /* of a var that it shares */
    af_buffer nodes;     /* af_stream_node * */
    af_object file;      /* its store is NULL until it is attached, and is held */
} af_stream_tree;

AF_MUST_USE annfeed_status af_stream_tree_create(const char *label, af_stream_tree **tree,
                                                 annfeed_error *error);

static inline size_t af_stream_node_count(const af_stream_tree *tree)
{
    return tree->nodes.size / sizeof(af_stream_node *);
}

static inline af_stream_node *af_stream_node_at(const af_stream_tree *tree, size_t number)
{
    return ((af_stream_node **)tree->nodes.data)[number];
}

/* A node without a form or attributes, which the tree owns. */
AF_MUST_USE annfeed_status af_stream_tree_add(af_stream_tree *tree, const char *parent,
                                              const char *name, af_stream_node **node,
                                              annfeed_error *error);

/* Takes over the attributes, the result of an allocation that may have failed. */
AF_MUST_USE annfeed_status af_stream_tree_add_group(af_stream_tree *tree, const char *parent,
                                                    const char *name, char *attributes,
                                                    annfeed_error *error);

/* Reads from the file as it is now. */
AF_MUST_USE annfeed_status af_stream_tree_attach(af_stream_tree *tree, const char *path,
                                                 annfeed_error *error);

/* Of all names, types and values, wherever they lie. */
uint64_t af_stream_tree_hash(const af_stream_tree *tree);

/* The memory that its chunks and their lists take. */
size_t af_stream_tree_bytes(const af_stream_tree *tree);

/* Of a chunk in the file. */
af_encoding af_stream_encoding(annfeed_dtype dtype);

#endif
