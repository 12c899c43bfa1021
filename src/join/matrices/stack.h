/* Matrices stacked by rows and read as one: one layout, one value type, one set of columns.
 *
 * Rows are read in two steps. Measuring tells how much room each needs; the caller then points
 * each slot at its final place, and reading decodes straight to there. */
#ifndef AF_JOIN_MATRICES_STACK_H
#define AF_JOIN_MATRICES_STACK_H

#include "collection/provenance/provenance.h"
#include "join/matrices/genes.h"

typedef struct {
    const af_matrix *matrix;
    const af_gene_map *genes; /* NULL when its columns are the stack's */
    af_gene_sets gene_sets;   /* owned; for dense rows whose unmeasured genes become 0 */
    bool may_round;           /* its floats, to a type that was chosen */
    int64_t least_genes; /* that its rows were chosen to have, by a count of their stored values */
} af_stack_part;

typedef struct {
    annfeed_matrix about;
    af_stack_part *parts; /* owned; what they point to is borrowed */
    size_t part_count;
    uint8_t fill[AF_MAX_ITEM_SIZE]; /* for the dense columns that a part lacks */
    bool fills_zeros;               /* and not NaN; set before af_stack_join */
    bool has_chosen_dtype;          /* which need not hold every value, so they are checked */
} af_stack;

/* The non-zeros of dense rows, end to end. The zero value is ready. */
typedef struct {
    af_buffer indices;
    af_buffer values;
    af_buffer runs; /* which rows they belong to */
} af_nonzeros;

/* Some rows of one part, numbered within it. They ascend, and may repeat. */
typedef struct {
    size_t part;
    const int64_t *rows;
    int64_t count;
    af_row_slot *slots;
    /* Where dense rows that become sparse wait between the two steps. Without it, they are decoded
     * in both. */
    af_nonzeros *nonzeros;
} af_row_request;

typedef struct {
    annfeed_dtype index_dtype; /* int32 or int64 */
    bool canonical;            /* sort indices and sum repeats */
    bool streaming;            /* another core will be the next to read the rows */
    bool sums_repeats;         /* as canonical, but renumbered genes may stay out of order */
    bool wants_totals;         /* of rows that may lose genes */
    bool has_stored_totals;    /* which af_totals_read has put in the slots */
} af_row_format;

/* The part's description with its columns mapped onto `width` joined ones. */
annfeed_matrix af_joined_form(const af_stack_part *part, int64_t width);

/* Works out the rest once `parts` is set. `width` is that of the joined genes, if any part has a
 * map. */
AF_MUST_USE annfeed_status af_stack_join(af_stack *stack, int64_t width, annfeed_error *error);

/* Then gives it a type of real numbers. The parts from `first_rounded` on may be rounded to it. */
AF_MUST_USE annfeed_status af_stack_choose_dtype(af_stack *stack, annfeed_dtype dtype,
                                                 size_t first_rounded, annfeed_error *error);
void af_stack_free(af_stack *stack);

/* Replaces the number that marks missing values by the one that is stored for it, as floats round
 * it. Fails if no part can hold it. */
AF_MUST_USE annfeed_status af_stack_stored_mark(const af_stack *stack, double *mark,
                                                annfeed_error *error);

/* A guess from the metadata, at least 1. */
int64_t af_stack_mean_row_bytes(const af_stack *stack);

/* Whether that part's rows are dense but wanted as sparse, so that measuring must decode them. */
static inline bool af_stack_sparsifies(const af_stack *stack, size_t part)
{
    return stack->parts[part].matrix->about.layout == ANNFEED_DENSE &&
           stack->about.layout != ANNFEED_DENSE;
}

void af_nonzeros_free(af_nonzeros *nonzeros);

/* Sets each slot's length to the items it needs room for. */
AF_MUST_USE annfeed_status af_stack_measure(af_reader *reader, const af_stack *stack,
                                            const af_row_request *request, annfeed_error *error);

/* Adds the stored bytes of measured rows. */
AF_MUST_USE annfeed_status af_stack_list_ranges(af_reader *reader, const af_stack *stack,
                                                const af_row_request *request, af_ranges *ranges,
                                                annfeed_error *error);

/* A sparse row that loses genes or repeats ends up shorter than measured: its slot says so. */
AF_MUST_USE annfeed_status af_stack_read(af_reader *reader, const af_stack *stack,
                                         const af_row_request *request, af_row_format format,
                                         annfeed_error *error);

#endif
