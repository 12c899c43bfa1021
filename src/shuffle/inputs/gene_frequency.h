/* Orders the joined genes by how many rows have them, judging from a sample of the inputs. Common
 * genes then lie close together, and the gaps between a row's indices take fewer bits. */
#ifndef AF_SHUFFLE_INPUTS_GENE_FREQUENCY_H
#define AF_SHUFFLE_INPUTS_GENE_FREQUENCY_H

#include "join/matrices/source.h"

/* Appends the source's gene names, the commonest first. Equally common ones keep their order. */
AF_MUST_USE annfeed_status af_genes_by_frequency(af_reader *reader, const annfeed_source *x,
                                                 af_values *names, annfeed_error *error);

#endif
