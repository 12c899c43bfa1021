/* What a collection remembers of its rows as they were in the inputs, so that it gives the batches
 * that those would. It lies in each dataset's uns, where there is anything to remember. */
#ifndef AF_COLLECTION_PROVENANCE_PROVENANCE_H
#define AF_COLLECTION_PROVENANCE_PROVENANCE_H

#include "anndata/sparse.h"
#include "array/scatter.h"
#include "collection/provenance/order.h"
#include "dataset/dataset.h"

#define AF_PROVENANCE "uns/annfeed"
#define AF_MEASURED AF_PROVENANCE "/measured"
#define AF_GENE_SET AF_PROVENANCE "/gene_set"
#define AF_GENERATION AF_PROVENANCE "/generation"
#define AF_SOURCE_ROW AF_PROVENANCE "/src_row"
#define AF_SUFFIX_LENGTH AF_PROVENANCE "/suffix_length"
#define AF_ROW_ORDER AF_PROVENANCE "/row_order"
#define AF_GENE_ORDER AF_PROVENANCE "/gene_order"
#define AF_RAW_GENE_ORDER AF_PROVENANCE "/raw_gene_order"
#define AF_SHARED_GENES AF_PROVENANCE "/shared_genes"
#define AF_SHARED_RAW_GENES AF_PROVENANCE "/shared_raw_genes"

/* A matrix's row sums, before genes were left out or filled in and after. The second tells whether
 * a row is still what annfeed wrote. Both are NULL if it has none. */
typedef struct {
    af_array *total;
    af_array *kept;
} af_totals;

/* Which genes each row's input measured. */
typedef struct {
    af_array *measured; /* a row of booleans for each set of genes; NULL if nothing is known */
    af_array *of_row;   /* its row there, or -1; NULL if the collection does not say */
} af_gene_sets;

/* Where the sums of a matrix such as "layers/counts" lie; NULL when out of memory. */
char *af_totals_path(const char *matrix, bool kept);

/* The same for AF_MEASURED or AF_GENE_SET. X and its layers share theirs. */
char *af_gene_sets_path(const char *matrix, const char *note);

/* Whether that is the path of one of the arrays above. */
bool af_is_provenance(const char *path);

/* Whether it is one that a dataset lists, so that its loss is an error. */
bool af_is_listed_provenance(const char *path);

/* What a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_totals_open(const annfeed_dataset *dataset, af_totals *totals,
                                          annfeed_error *error);

/* Sets `total` and `kept` in the slots of these ascending rows. */
AF_MUST_USE annfeed_status af_totals_read(af_reader *reader, const af_totals *totals,
                                          const int64_t *rows, int64_t count, af_row_slot *slots,
                                          annfeed_error *error);

/* The sum to store as `kept`, which leaves out NaN. */
double af_kept_sum(const void *values, annfeed_dtype dtype, int64_t count);

/* Whether a row with the sum `own` is still the one for which `kept` was stored. */
bool af_is_kept_sum(double own, double kept);

void af_totals_free(af_totals *totals);

/* Whether the rows of that matrix have sets of genes. */
AF_MUST_USE annfeed_status af_has_gene_sets(af_location location, const char *matrix, bool *found,
                                            annfeed_error *error);

/* Has a dataset that is in no collection go by its own notes on genes, if its rows have sets. */
AF_MUST_USE annfeed_status af_adopt_gene_sets(annfeed_dataset *dataset, annfeed_error *error);

/* What a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_gene_sets_open(const annfeed_dataset *dataset, af_gene_sets *sets,
                                             annfeed_error *error);

/* The same, also for a dataset that is given without its collection. */
AF_MUST_USE annfeed_status af_gene_sets_find(const annfeed_dataset *dataset, af_gene_sets *sets,
                                             annfeed_error *error);

/* Replaces `numbers` by the int32 set of each of these ascending rows. Needs `of_row`. */
AF_MUST_USE annfeed_status af_gene_sets_read(af_reader *reader, const af_gene_sets *sets,
                                             const int64_t *rows, int64_t count, af_values *numbers,
                                             annfeed_error *error);

/* Replaces `genes` by a boolean for each. */
AF_MUST_USE annfeed_status af_gene_set_read(af_reader *reader, const af_gene_sets *sets,
                                            int64_t number, af_buffer *genes, annfeed_error *error);

/* In a strip of dense rows, turns to zero the NaN that stands for a gene which was not measured. */
AF_MUST_USE annfeed_status af_zero_unmeasured(af_reader *reader, const af_gene_sets *sets,
                                              const int64_t *rows, void *const *targets,
                                              int64_t count, af_strip strip, annfeed_dtype dtype,
                                              annfeed_error *error);
void af_gene_sets_free(af_gene_sets *sets);

/* For each row, how many rows its collection had before the row joined it; NULL stands for all 0.
 */
AF_MUST_USE annfeed_status af_generation_open(af_location location, int64_t rows,
                                              af_array **generation, annfeed_error *error);

/* For each row, its number in the input that src_path names, or -1; NULL stands for all -1. */
AF_MUST_USE annfeed_status af_source_rows_open(af_location location, int64_t rows,
                                               af_array **numbers, annfeed_error *error);

/* For each row, how many characters its name has gained since that input; -1 and NULL likewise. */
AF_MUST_USE annfeed_status af_suffix_lengths_open(af_location location, int64_t rows,
                                                  af_array **lengths, annfeed_error *error);

/* What af_survey_restrict takes; stays empty unless this is the first dataset of a collection whose
 * inputs differed in their genes. */
AF_MUST_USE annfeed_status af_shared_genes_read(const annfeed_dataset *dataset, af_values *ranks,
                                                annfeed_error *error);

#endif
