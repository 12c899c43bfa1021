/* A stage makes outputs of a batch from one of the matrices that the loader reads. It declares what
 * it needs and gives, and is then called for ranges of rows; memory and threads are not its task.
 */
#ifndef AF_LOAD_TRANSFORM_STAGE_H
#define AF_LOAD_TRANSFORM_STAGE_H

#include "annfeed/loader.h"
#include "base/random.h"
#include "join/matrices/source.h"
#include "kernel/row.h"
#include "kernel/transform.h"
#include "load/transform/measured_sets.h"
#include "sampler/mask.h"

enum {
    AF_MAX_STAGE_OUTPUTS = 4
};

/* What a row draws for; each has a stream of its own. The numbers are part of what a seed means. */
typedef enum {
    AF_DRAW_THINNING,
    AF_DRAW_TOKENS,
    AF_DRAW_IMAGES,
} af_draw;

/* One thread's. The zero value is ready. */
typedef struct {
    af_buffer values;
    af_buffer zeros; /* all zero between uses */
    af_buffer measured;
} af_stage_scratch;

typedef struct af_stage af_stage;

/* Rows `first` to `end` of one batch. Other threads have its other rows at the same time. */
typedef struct {
    const af_stage *stage;
    int64_t first;
    int64_t end;
    const int64_t *rows;  /* the number in the source of each of the batch's rows */
    const uint64_t *keys; /* likewise, if any stage draws */
    const annfeed_matrix *input;
    af_row_slot *slots;
    const int64_t *slot_of_row;
    const annfeed_matrix *outputs[AF_MAX_STAGE_OUTPUTS]; /* whose values are to be written */
    bool streaming; /* they are too large to be left in the cache */
    af_stage_scratch *scratch;
} af_stage_task;

/* Where a row of the input lies, and how long it is. */
static inline af_row_slot *af_stage_slot(const af_stage_task *task, int64_t row)
{
    return &task->slots[task->slot_of_row[row]];
}

/* Of a dense input, only the values mean anything. */
static inline af_sparse_row af_stage_row(const af_stage_task *task, int64_t row)
{
    const af_row_slot *slot = af_stage_slot(task, row);
    return (af_sparse_row){task->input->indices_dtype, task->input->dtype, slot->indices,
                           slot->values, slot->length};
}

/* For af_random, in a stage that has declared that it draws. */
static inline uint64_t af_stage_key(const af_stage_task *task, int64_t row, af_draw purpose)
{
    return af_random(task->keys[row], purpose);
}

typedef struct {
    const char *name;    /* NULL for that of the input which it replaces */
    annfeed_matrix form; /* dense, or else with the indices and row pointers of the input */
    size_t matrix;       /* the loader sets which of a batch's matrices it is */
} af_stage_output;

struct af_stage {
    /* Given by the loader. */
    const annfeed_loader_options *options;
    const annfeed_transforms
        *transforms; /* of its input; their arrays last only while it declares */
    const annfeed_source *source;
    size_t input;                     /* that source's number: 0 for X, then the further arrays */
    const af_measured_sets *measured; /* of that source, once it runs and if it needs them */

    /* Declared by the stage. */
    af_row_format needs; /* canonical, sums_repeats or both */
    bool needs_measured;
    bool ignores_values; /* and indices, of its input */
    bool draws;
    bool replaces_input; /* by its first output; left out if an earlier stage does so */
    size_t output_count;
    af_stage_output outputs[AF_MAX_STAGE_OUTPUTS];
    /* Or NULL. Before the loader's first planned epoch, which takes these rows. */
    annfeed_status (*check_rows)(const af_stage *stage, const af_mask *rows, annfeed_error *error);
    annfeed_status (*run)(const af_stage_task *task, annfeed_error *error);
    void *state;                     /* its own, and only read once it is declared */
    void (*free_state)(void *state); /* or NULL; also called after a failed declaration */
};

/* What normalize_total, log1p and clip ask of that row's values. */
static inline af_transform af_stage_transform(const af_stage_task *task, int64_t row,
                                              af_output output)
{
    const annfeed_transforms *asked = task->stage->transforms;
    const af_row_slot *slot = af_stage_slot(task, row);
    double total = asked->normalize_total == 0 ? 0
                   : slot->has_total           ? slot->total
                                     : af_sum(slot->values, task->input->dtype, slot->length);
    return (af_transform){total == 0 ? 1 : asked->normalize_total / total, asked->log1p, output,
                          .clip = asked->clip};
}

/* For a stage that needs them: a boolean for each gene that the row's input measured, until the
 * next call. NULL if every row has every gene. */
AF_MUST_USE annfeed_status af_stage_measured(const af_stage_task *task, int64_t row,
                                             const uint8_t **genes, annfeed_error *error);

/* Checks the transforms of values, and gives the form that they lead to. `computes` is false if
 * they leave each value as it is. */
AF_MUST_USE annfeed_status af_stage_value_form(const af_stage *stage, annfeed_matrix *form,
                                               bool *computes, annfeed_error *error);

static inline bool af_stage_takes_images(const af_stage *stage)
{
    return stage->transforms->images ||
           (stage->transforms->mean && stage->source->x.about.ndim > 3);
}

/* For a row of the task, whose first output cannot hold one of its values. */
annfeed_status af_stage_fail_overflow(const af_stage_task *task, int64_t row, annfeed_error *error);

/* Fails with the file, the row's number in it, and then these words. `row` is that in the source.
 */
annfeed_status af_stage_fail(const af_stage *stage, int64_t row, annfeed_error *error,
                             const char *format, ...) __attribute__((format(printf, 4, 5)));

AF_MUST_USE annfeed_status af_stage_needs_real_numbers(const af_stage *stage, annfeed_error *error);

/* Each kind of stage has such a function, which is called for every input. It checks its options,
 * and leaves `run` NULL unless they ask for work on that input. */
typedef annfeed_status af_stage_declare(af_stage *stage, annfeed_error *error);

af_stage_declare af_declare_thinning_stage;
af_stage_declare af_declare_token_stage;
af_stage_declare af_declare_image_stage;
af_stage_declare af_declare_measured_stage;

/* normalize_total, log1p, scale, clip, dtype and dense. */
af_stage_declare af_declare_value_stage;

#endif
