/* The types and genomes of a 10x matrix's features, and the columns that a choice keeps. */
#ifndef AF_TENX_FEATURES_H
#define AF_TENX_FEATURES_H

#include "base/memory.h"
#include "base/names.h"

/* The choice that is made by default. Another is a feature type, or a genome for its genes. */
#define AF_GENE_EXPRESSION "Gene Expression"
#define AF_NO_GENES "no feature is of the type \"" AF_GENE_EXPRESSION "\""

/* The zero value has no features. */
typedef struct {
    int64_t count;
    af_names types;
    af_names genomes; /* of the genes */
    af_buffer runs;   /* of neighbours that agree in both */
} af_features;

/* The next feature. Its genome may be empty. */
AF_MUST_USE annfeed_status af_features_add(af_features *features, af_bytes type, af_bytes genome,
                                           annfeed_error *error);

/* Returns how many the choice keeps. Unless `places` is NULL, sets each one's place among those, or
 * -1. */
int64_t af_features_choose(const af_features *features, af_bytes choice, int32_t *places);

/* Adds the choices that differ from the default. */
AF_MUST_USE annfeed_status af_features_list_choices(const af_features *features, af_names *choices,
                                                    annfeed_error *error);

/* A choice is named like a modality: "mod/CHOICE/X". Takes that start off `*path`, if it is there.
 */
af_bytes af_take_choice(const char **path);
void af_features_free(af_features *features);

#endif
