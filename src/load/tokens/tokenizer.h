/* The stage that makes tokens. Each row takes the same steps: its expressed genes get their ids and
 * values, some are chosen and ordered, unexpressed ones may follow, and special tokens go around.
 */
#ifndef AF_LOAD_TOKENS_TOKENIZER_H
#define AF_LOAD_TOKENS_TOKENIZER_H

#include "base/arithmetic.h"
#include "kernel/set.h"
#include "load/transform/stage.h"

/* The options, checked and in the form that rows need. */
typedef struct {
    annfeed_tokens options; /* without its arrays */
    size_t width;           /* of the matrix */
    size_t room;            /* for genes in a sequence */
    int64_t *specials;      /* `first`, then `last` */
    int32_t *id_of;         /* for each column, or -1 */
    double *divisors;       /* for each column; or NULL */
    size_t id_count;
    uint32_t *ids;      /* those that columns have, ascending */
    uint32_t *place_of; /* for each column, that of its id among them */
    size_t shared_count;
    int32_t *shared_of;  /* for each column, which of the ids with several columns it has, or -1 */
    af_rank_table ranks; /* empty unless genes are ranked with ties by id, and without bins */
} af_tokenizer;

AF_MUST_USE annfeed_status af_tokenizer_create(const annfeed_tokens *options,
                                               const annfeed_source *source, af_tokenizer **result,
                                               annfeed_error *error);
void af_tokenizer_free(void *tokenizer);

enum {
    AF_TOKEN_SPARES = 6,
    AF_LEAST_TOKEN_CAPACITY = 4096, /* counts below it are binned without sorting */
};

/* One row on its way. Each array has room for `capacity` items. */
typedef struct {
    const af_tokenizer *tokenizer;
    size_t capacity;
    uint64_t key;
    af_transform transform;
    const uint8_t *measured; /* for each column; may be NULL if all are, or no step asks */
    af_expressed genes;
    float *values; /* for each of them */
    size_t chosen;
    uint32_t *order;     /* the chosen ones */
    int64_t *chosen_ids; /* in their sequence */
    float *chosen_values;
    uint16_t *counts; /* see af_suits_rank_table */
    /* Any step's own. */
    uint32_t *spare[AF_TOKEN_SPARES];
    double *wide_spare[2];
} af_token_row;

static inline bool af_changes_values(const af_token_row *row)
{
    return row->transform.scale != 1 || row->transform.log1p || row->transform.clip != 0;
}

/* Otherwise the amounts rank as the values do, and have not been rounded. */
static inline bool af_ranks_by_values(const af_token_row *row)
{
    return row->transform.clip != 0 || (row->tokenizer->divisors && row->transform.log1p);
}

/* The numbers are part of what a seed means. */
typedef enum {
    AF_DRAW_GENES,
    AF_DRAW_BINS,
    AF_DRAW_FILLING,
} af_token_draw;

void af_draw_numbers(const af_token_row *row, af_token_draw purpose, size_t count,
                     uint32_t *numbers);

/* Orders the genes by falling amount over divisor, and then by `ties`. It uses the first two
 * spares, and the second wide one. */
void af_rank_expressed(af_token_row *row, const double *divisors, const uint32_t *ties);

/* Takes the columns that have an id, sorted by it. */
AF_MUST_USE annfeed_status af_make_rank_table(af_tokenizer *self, const int64_t *columns,
                                              int64_t count, annfeed_error *error);

/* Whether there is a table, and these are enough counts for it. They are then in `counts`. */
bool af_suits_rank_table(af_token_row *row, const void *amounts, annfeed_dtype dtype, size_t count);

/* Then does what af_choose_genes does, without sorting. It uses all the spares. */
void af_rank_by_table(af_token_row *row, const uint32_t *columns, size_t count);

/* Sets `chosen`, and writes their ids and values. */
void af_choose_genes(af_token_row *row);

/* Writes the ids of genes that were measured and are not expressed, for what room the chosen ones
 * leave, and counts them. */
size_t af_choose_unexpressed(af_token_row *row, int64_t *ids);

/* Replaces the values by their bins. */
void af_bin_values(af_token_row *row);

#endif
