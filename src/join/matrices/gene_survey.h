/* The gene lists of a join, taken in one at a time: which genes there are, and which all have. */
#ifndef AF_JOIN_MATRICES_GENE_SURVEY_H
#define AF_JOIN_MATRICES_GENE_SURVEY_H

#include "annfeed/source.h"
#include "base/dictionary.h"
#include "dataset/gene_list.h"
#include "join/matrices/name_examples.h"

/* Both are borrowed. */
typedef struct {
    const char *label;
    const af_gene_list *list;
} af_gene_input;

/* The zero value with the first five members set is ready, and can be freed. */
typedef struct {
    annfeed_gene_join how;
    af_values listed;
    bool keeps_stored_order; /* of listed genes */
    bool keeps_unknown;      /* listed genes that no list has */
    bool is_of_frames;       /* their columns are united as those of obs are: as they come */
    bool is_closed;          /* set by the owner: further lists bring no new genes */
    /* Likewise: they do, after all the others; if `admitted` has any names, only those. */
    bool adds_genes;
    af_dictionary admitted;
    /* Likewise: the fingerprint of the list that the first was chosen or sorted from; or 0. */
    uint64_t original;

    af_dictionary fingerprints;
    af_buffer lists;     /* an af_gene_input for each fingerprint */
    size_t open_lists;   /* those that came before it was closed */
    const char *unnamed; /* the label of a matrix without names */

    /* Filled only once names have to be compared. */
    size_t counted_lists;
    af_dictionary known;
    af_buffer holders;     /* int32 for each known gene: how many lists have it */
    int64_t first_length;  /* the first list's genes, which lead the known ones */
    int64_t open_length;   /* those of the lists that came before it was closed */
    af_values first_ranks; /* see af_survey_restrict; or empty */
    bool is_restricted;
} af_gene_survey;

/* Fails if the list cannot join the earlier ones. */
AF_MUST_USE annfeed_status af_survey_add(af_gene_survey *survey, af_gene_input input,
                                         af_names *warnings, annfeed_error *error);

/* For the list of a collection, once added: `ranks` has an int32 for each column, which is negative
 * unless all the collection's inputs had the gene, and else ascends in the order of their first. */
AF_MUST_USE annfeed_status af_survey_restrict(af_gene_survey *survey, af_gene_input input,
                                              const af_values *ranks, bool is_first,
                                              annfeed_error *error);

/* Fails unless the lists so far leave some gene to choose. `warnings` may be NULL. */
AF_MUST_USE annfeed_status af_survey_check(af_gene_survey *survey, af_names *warnings,
                                           annfeed_error *error);

/* Makes `known` complete. */
AF_MUST_USE annfeed_status af_survey_count(af_gene_survey *survey, af_names *warnings,
                                           annfeed_error *error);

/* Fails unless the genes of this list, and those of the survey, can be told apart by name. */
AF_MUST_USE annfeed_status af_survey_check_names(af_gene_survey *survey, const char *label,
                                                 const af_values *names, annfeed_error *error);

/* These two fill an empty buffer with int32 numbers of known genes: those that the join keeps, and
 * those that every input has. As in anndata.concat, a union of lists that differ is sorted, and an
 * intersection keeps the order of the first. */
AF_MUST_USE annfeed_status af_survey_choose(const af_gene_survey *survey, af_buffer *numbers,
                                            annfeed_error *error);
AF_MUST_USE annfeed_status af_survey_shared(const af_gene_survey *survey, af_buffer *numbers,
                                            annfeed_error *error);

/* Once the first list is counted: whether it repeats names. */
bool af_survey_has_repeats(const af_gene_survey *survey);

/* Whether this is the original of a first list that repeats names. Those have kept their order, so
 * they can be told apart. Such a list is not surveyed. */
bool af_survey_is_original(const af_gene_survey *survey, const af_gene_list *list);

/* Whether the join keeps the first list as it is. */
bool af_survey_keeps_first(const af_gene_survey *survey);
void af_survey_free(af_gene_survey *survey);

static inline const af_gene_input *af_survey_list(const af_gene_survey *survey, size_t number)
{
    return (const af_gene_input *)survey->lists.data + number;
}

static inline size_t af_survey_list_count(const af_gene_survey *survey)
{
    return survey->lists.size / sizeof(af_gene_input);
}

#endif
