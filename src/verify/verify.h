/* The steps of annfeed_verify. Damage is reported and passed over, so a step fails only if the
 * whole call must end. All run on the calling thread. */
#ifndef AF_VERIFY_VERIFY_H
#define AF_VERIFY_VERIFY_H

#include "annfeed/verify.h"
#include "dataset/file.h"
#include "parallel/parallel.h"

typedef enum {
    AF_SUBJECT_ARRAY,
    AF_SUBJECT_SPARSE,
    AF_SUBJECT_DATAFRAME,
} af_subject_kind;

/* A node that there is something to check in. */
typedef struct {
    af_subject_kind kind;
    char *path;
    int64_t index_width; /* for the indices of a sparse matrix; else -1 */
} af_subject;

/* What is known of one dataset, or of the root. */
typedef struct {
    const annfeed_observer *observer;
    annfeed_verify_summary *summary;
    af_parallel *parallel;
    af_location location;

    af_buffer subjects;
    int64_t chunk_count;
    af_names damaged;    /* paths */
    af_names incomplete; /* the labels of indices that have absent chunks */
    af_names matrices;   /* those for af_verify_loading, by their names within the dataset */
} af_inspection;

/* report.c: whether a failure says something about the data, and not about this call. */
bool af_is_damage(annfeed_status status);

/* For a step that another one repeats and reports on: passes over what is wrong with the data,
 * but not over a failure to read it, which may not come again. */
static inline annfeed_status af_unless_malformed(annfeed_status status)
{
    return status == ANNFEED_ERROR_CORRUPT || status == ANNFEED_ERROR_FORMAT ? ANNFEED_OK : status;
}

/* Reports a problem with the node at `path`. */
AF_MUST_USE annfeed_status af_verify_report(af_inspection *inspection, const char *path,
                                            const char *message, annfeed_error *error);

/* Takes the status of a check that left its message in `error`. Damage is reported, unless some at
 * or below `path` has been already and would explain it. */
AF_MUST_USE annfeed_status af_verify_judge(af_inspection *inspection, const char *path,
                                           annfeed_status status, annfeed_error *error);
AF_MUST_USE annfeed_status af_verify_judge_child(af_inspection *inspection, const char *parent,
                                                 const char *child, annfeed_status status,
                                                 annfeed_error *error);

/* walk.c: checks the metadata of each node, and lists the subjects. */
AF_MUST_USE annfeed_status af_verify_walk(af_inspection *inspection, annfeed_error *error);

/* For a collection's root: reports the datasets that are lost, recorded or not. */
AF_MUST_USE annfeed_status af_verify_root(af_inspection *root, const af_names *datasets,
                                          const af_names *lost, annfeed_error *error);

/* chunks.c: decodes each chunk of an array. */
AF_MUST_USE annfeed_status af_verify_chunks(af_inspection *inspection, const af_subject *subject,
                                            annfeed_error *error);

static inline int64_t af_chunk_count(const af_array *array)
{
    return array->grid[0] * af_array_tiles_per_band(array);
}

/* structure.c */
AF_MUST_USE annfeed_status af_verify_sparse(af_inspection *inspection, const char *path,
                                            annfeed_error *error);
AF_MUST_USE annfeed_status af_verify_dataframe(af_inspection *inspection, const char *path,
                                               annfeed_error *error);

/* Checks that the elements agree in their lengths, and adds the rows to the summary. */
AF_MUST_USE annfeed_status af_verify_lengths(af_inspection *inspection, bool needs_x,
                                             annfeed_error *error);

/* loading.c: for a file in whose datasets nothing was found. */
AF_MUST_USE annfeed_status af_verify_loading(af_inspection *root, const annfeed_file *file,
                                             const af_inspection *datasets, annfeed_error *error);

#endif
