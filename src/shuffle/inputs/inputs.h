/* What a shuffle reads: files, the AnnData objects in them, and what each of those holds. */
#ifndef AF_SHUFFLE_INPUTS_INPUTS_H
#define AF_SHUFFLE_INPUTS_INPUTS_H

#include "anndata/columns/dataframe.h"
#include "annfeed/shuffle.h"
#include "dataset/elements.h"
#include "parallel/parallel.h"
#include "shuffle/inputs/kept_rows.h"
#include "shuffle/stream/streams.h"

/* One AnnData object. Elements are named from `owner`, the group that has its obs. */
typedef struct {
    af_location owner;
    bool is_base; /* it belongs to the collection that is appended to */
    af_dataframe *obs;
    int64_t first_stored; /* its first row, among all that the inputs store */
    const char *x;        /* the element that becomes X, or NULL */
    const char *images;   /* the element that was chosen in its place and stays in obsm, or NULL */
    af_names matrices;    /* the others that move with their rows */
    af_names frames;
    af_names x_marks;  /* see mudata/names.h */
    af_element chosen; /* holds the text of `owner`, `x` and `images` */
} af_input_part;

typedef struct {
    uint64_t number;
    bool is_unknown; /* its store cannot tell when it changes */
} af_input_version;

typedef struct {
    annfeed_shuffle_input given; /* with its label set */
    annfeed_file *file;
    char *real_path;
    size_t first_part;
    size_t part_count;
    int64_t rows;             /* stored */
    af_input_version version; /* of its files, or of all that a stream gave */
} af_input;

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    bool has_base;     /* then it is the first input */
    size_t base_parts; /* these two are 0 without one */
    int64_t base_rows;
    size_t count;
    af_input *items;
    size_t part_count;
    af_input_part *parts;
    af_kept_rows kept;
    int64_t *starts;   /* each part's first row among the kept ones, then their count */
    size_t held_bytes; /* what the streams and `kept` take of the memory */
    int openers;       /* the threads that may read their metadata side by side */
} af_inputs;

/* `base` is the output if it is a collection, else NULL. Reports what is left out. */
AF_MUST_USE annfeed_status af_inputs_open(const annfeed_shuffle_input *given, size_t count,
                                          const af_streams *streams,
                                          const annfeed_shuffle_input *base,
                                          const annfeed_shuffle_options *options, af_inputs *inputs,
                                          annfeed_error *error);

/* Refuses a folder to write to that exists within a new input. Accepts NULL. */
AF_MUST_USE annfeed_status af_inputs_check_outside(const af_inputs *inputs, const char *folder,
                                                   annfeed_error *error);

AF_MUST_USE annfeed_status af_input_measure(const af_input *input, af_input_version *version,
                                            annfeed_error *error);

/* Fails if any of the first `count` inputs has been written to since it was opened. */
AF_MUST_USE annfeed_status af_inputs_check_unchanged(const af_inputs *inputs, size_t count,
                                                     af_parallel *parallel, annfeed_error *error);

/* Whether a later run could tell that they are as they were. */
bool af_inputs_have_versions(const af_inputs *inputs);

/* The first that takes values from other files, which its version does not cover; or NULL. */
const af_input *af_inputs_naming_others(const af_inputs *inputs);
void af_inputs_free(af_inputs *inputs);

static inline int64_t af_inputs_rows(const af_inputs *inputs)
{
    return inputs->starts[inputs->part_count];
}

static inline int64_t af_input_kept_rows(const af_inputs *inputs, const af_input *input)
{
    return inputs->starts[input->first_part + input->part_count] -
           inputs->starts[input->first_part];
}

/* Sets `stored` to the numbers, within their part, of the kept rows from `first` on. */
void af_list_stored_rows(const af_inputs *inputs, size_t part, int64_t first, int64_t count,
                         int64_t *stored);

/* Whether its rows bring the src_path of an earlier shuffle. */
static inline bool af_keeps_sources(const af_input *input, const af_dataframe *obs)
{
    return input->file->is_collection && af_names_find(&obs->available, AF_SOURCE_COLUMN) >= 0;
}

#endif
