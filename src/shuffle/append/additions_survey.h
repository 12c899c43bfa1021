/* Finds what one dataset holds beyond that which a shuffle writes anew. */
#ifndef AF_SHUFFLE_APPEND_ADDITIONS_SURVEY_H
#define AF_SHUFFLE_APPEND_ADDITIONS_SURVEY_H

#include "shuffle/inputs/joined.h"

typedef enum {
    AF_ADDED_ATTRIBUTES, /* on a group or array that is written anew */
    AF_ADDED_GROUP,      /* a mapping, whose members are additions of their own */
    AF_ADDED_FILES,      /* a file, or an element with all its files */
} af_addition_kind;

typedef struct {
    af_addition_kind kind;
    char *path; /* within the dataset */
    const char *dataset;
    json_object *attributes; /* for the first two kinds */
    uint64_t hash;           /* these two for the last */
    uint64_t bytes;
} af_addition;

/* Appends to a list of af_addition, each group before its members. Refuses what belongs to rows and
 * cannot move with them. */
AF_MUST_USE annfeed_status af_survey_additions(const af_input_part *part, const af_joined *join,
                                               const af_parallel *parallel, af_buffer *list,
                                               annfeed_error *error);
void af_addition_list_free(af_buffer *list);

#define AF_FILE_BLOCK_BYTES AF_MIB

/* Whether the file is a node's zarr.json. */
bool af_is_node_file(const af_object *file);

#endif
