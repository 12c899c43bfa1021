/* A stage makes outputs of a batch from one of the matrices that the loader reads. It declares what
 * it needs and gives, and is then called for ranges of rows; memory and threads are not its task.
 */
#ifndef AF_LOAD_TRANSFORM_STAGE_H
#define AF_LOAD_TRANSFORM_STAGE_H

#include "annfeed/loader.h"
#include "join/matrices/source.h"

enum {
    AF_MAX_STAGE_OUTPUTS = 4
};

/* One thread's. The zero value is ready. */
typedef struct {
    af_buffer values;
    af_buffer zeros; /* all zero between uses */
} af_stage_scratch;

typedef struct af_stage af_stage;

/* Rows `first` to `end` of one batch. Other threads have its other rows at the same time. */
typedef struct {
    const af_stage *stage;
    int64_t first;
    int64_t end;
    const int64_t *rows; /* the number in the source of each of the batch's rows */
    const annfeed_matrix *input;
    const af_row_slot *slots;
    const int64_t *slot_of_row;
    const annfeed_matrix *outputs[AF_MAX_STAGE_OUTPUTS]; /* whose values are to be written */
    bool streaming; /* they are too large to be left in the cache */
    af_stage_scratch *scratch;
} af_stage_task;

/* Where a row of the input lies, and how long it is. */
static inline const af_row_slot *af_stage_slot(const af_stage_task *task, int64_t row)
{
    return &task->slots[task->slot_of_row[row]];
}

typedef struct {
    const char *name;    /* NULL for that of the input which it replaces */
    annfeed_matrix form; /* dense, or else with the indices and row pointers of the input */
    size_t matrix;       /* the loader sets which of a batch's matrices it is */
} af_stage_output;

struct af_stage {
    /* Given by the loader. */
    const annfeed_loader_options *options;
    const annfeed_source *source;
    size_t input; /* that source's number: 0 for X, then the further arrays */

    /* Declared by the stage. */
    af_row_format needs; /* any of canonical, sums_repeats and wants_totals */
    bool replaces_input; /* by its first output */
    size_t output_count;
    af_stage_output outputs[AF_MAX_STAGE_OUTPUTS];
    annfeed_status (*run)(const af_stage_task *task, annfeed_error *error);
};

/* Each kind of stage has such a function, which is called for every input. It checks its options,
 * and leaves `run` NULL unless they ask for work on that input. */
typedef annfeed_status af_stage_declare(af_stage *stage, annfeed_error *error);

/* normalize_total, log1p, dtype and dense. */
af_stage_declare af_declare_value_stage;

#endif
