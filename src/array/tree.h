/* The groups, arrays and attributes of an HDF5 file or a Zarr store, seen alike. Paths are
 * relative to the root, which is "". Usable from several threads. Messages name the file and the
 * element. */
#ifndef AF_ARRAY_TREE_H
#define AF_ARRAY_TREE_H

#include <json.h>

#include "annfeed/store.h"
#include "array/array.h"
#include "base/names.h"
#include "store/reach.h"

typedef struct af_tree af_tree;

#define AF_EXCESS_DIMENSIONS "more than 8 dimensions"

typedef enum {
    AF_NODE_ABSENT,
    AF_NODE_GROUP,
    AF_NODE_ARRAY,
    AF_NODE_RECORDS, /* an array of records: its children are its fields, each an array */
} af_node_kind;

typedef struct {
    af_node_kind kind;
    /* A JSON object that this node alone owns, or NULL. HDF5 attributes are converted: an object
     * reference becomes its target's path with a leading "/"; what has no JSON form is left out. */
    json_object *attributes;
    bool has_foreign_type; /* Zarr: an array of times or records, which is no matrix */
    const char *excess;    /* what a sound array has that annfeed has no room for, or NULL */
} af_node;

/* How a sparse matrix is read, where that differs from what is stored. */
typedef struct {
    bool has_float_counts; /* int32 is read as float32, as scanpy does with 10x files */
    int32_t *places;       /* for each stored column its place, or -1; owned; NULL keeps all */
    int64_t stored_width;
} af_matrix_view;

/* After a failure, the caller frees what these have made so far. */
typedef struct {
    /* A path that holds nothing is no error. */
    annfeed_status (*node)(af_tree *tree, const char *path, af_node *node, annfeed_error *error);
    /* Adds a group's children, sorted, or the fields of records, in their order. */
    annfeed_status (*list)(af_tree *tree, const char *path, af_names *children,
                           annfeed_error *error);
    /* The array keeps alive whatever it needs of the tree. An unsupported type or codec is
     * ANNFEED_ERROR_FORMAT here, not at the first read. */
    annfeed_status (*array)(af_tree *tree, const char *path, af_array **array,
                            annfeed_error *error);
    /* Frees the backend's own parts and the struct. */
    void (*destroy)(af_tree *tree);
} af_tree_backend;

/* What a shared var's names were found to be, so that they are read only once. See gene_list.h. */
typedef struct {
    uint64_t naming; /* a hash of how they were chosen; 0 while nothing is known */
    uint64_t fingerprint[3];
    int64_t length;
    int64_t unnamed;
} af_known_genes;

/* The first member of each backend's struct. */
struct af_tree {
    const af_tree_backend *backend;
    af_references references;
    char *label;           /* the path as the user gave it; owned */
    const char *format;    /* "h5ad", "h5mu", "10x h5", "zarr v2" or "zarr v3" */
    const af_object *root; /* Zarr: its root's document; else NULL */
    af_reach *reach;       /* HDF5: the files that it may name; retained */
    af_tree *var_holder;   /* a stream: what has the var that it shares with others; retained */
    af_known_genes known_genes[2]; /* of such a holder: by its index, and renamed */
    bool cannot_list;
    atomic_bool names_other_files; /* HDF5: something opened so far lies in another file */
    bool is_consolidated; /* the root lists the nodes, and other folders are no part of the tree */

    /* Of a 10x file; else NULL. */
    const char *why_no_x;
    annfeed_status (*view_matrix)(af_tree *tree, const char *path, af_matrix_view *view,
                                  annfeed_error *error);
};

/* Where one AnnData object lies. */
typedef struct {
    af_tree *tree;
    const char *root;
} af_location;

/* Tells the format from the contents, never from the name. */
AF_MUST_USE annfeed_status af_tree_open(const char *path, af_tree **tree, annfeed_error *error);

/* The same, and it may take values from these folders; or what the store holds, if any. */
AF_MUST_USE annfeed_status af_tree_open_allowing(annfeed_store *store, const char *path,
                                                 annfeed_folders allowed, af_tree **tree,
                                                 annfeed_error *error);

/* The file of that name in a folder that is an input. */
AF_MUST_USE annfeed_status af_tree_open_member(const char *folder, const char *name,
                                               annfeed_folders allowed, af_tree **tree,
                                               annfeed_error *error);

/* The backends. They retain the store; for HDF5 it is that of the file at `path`. */
AF_MUST_USE annfeed_status af_tree_open_zarr(af_store *store, const char *label, af_tree **tree,
                                             annfeed_error *error);
AF_MUST_USE annfeed_status af_tree_open_hdf5(af_store *store, const char *path, af_tree **tree,
                                             annfeed_error *error);

/* The signature starts the file, or follows a user block of 512 bytes times a power of two. */
AF_MUST_USE annfeed_status af_find_hdf5_signature(const af_object *file, bool *found,
                                                  uint64_t *position, annfeed_error *error);

/* Whether a file of this name makes its folder a Zarr node. */
bool af_is_zarr_marker(af_bytes name);

af_tree *af_tree_retain(af_tree *tree);
void af_tree_release(af_tree *tree); /* accepts NULL */

/* These take the path in two parts, either of which may be "". */
AF_MUST_USE annfeed_status af_tree_node(af_tree *tree, const char *parent, const char *child,
                                        af_node *node, annfeed_error *error);
AF_MUST_USE annfeed_status af_tree_kind(af_tree *tree, const char *parent, const char *child,
                                        af_node_kind *kind, annfeed_error *error);
AF_MUST_USE annfeed_status af_tree_list(af_tree *tree, const char *parent, const char *child,
                                        af_names *children, annfeed_error *error);
AF_MUST_USE annfeed_status af_tree_array(af_tree *tree, const char *parent, const char *child,
                                         af_array **array, annfeed_error *error);

void af_node_free(af_node *node);

/* An attribute, borrowed from the node; NULL if it is missing. */
json_object *af_node_attribute(const af_node *node, const char *name);

/* A string attribute; "" if it is missing or something else. */
const char *af_node_text(const af_node *node, const char *name);

/* For a tree that `is_consolidated`: adds the root's children by that metadata, sorted. */
AF_MUST_USE annfeed_status af_zarr_list_consolidated(af_tree *tree, af_names *children,
                                                     annfeed_error *error);

/* encodings.c: refuses another version of a known encoding, since it may mean something else.
 * Passes a node that states none, as old and foreign writers leave it. */
AF_MUST_USE annfeed_status af_check_encoding(const af_tree *tree, const char *path,
                                             const af_node *node, annfeed_error *error);

#endif
