/* What a collection keeps of rows and genes goes by their positions. A hash of their names, in
 * order, later tells whether they have moved. */
#ifndef AF_COLLECTION_PROVENANCE_ORDER_H
#define AF_COLLECTION_PROVENANCE_ORDER_H

#include "dataset/dataset.h"

/* Continues a hash, which starts at 0, over further names. */
uint64_t af_hash_names(uint64_t hash, annfeed_values names);

/* That of the rows of the dataset in this folder. */
AF_MUST_USE annfeed_status af_row_order_of(const char *folder, uint64_t *hash,
                                           annfeed_error *error);

/* These fail if they have moved, and read the names only if another tool has written them. */
AF_MUST_USE annfeed_status af_check_row_order(af_location location, annfeed_error *error);
AF_MUST_USE annfeed_status af_check_gene_order(af_location location, bool of_raw,
                                               annfeed_error *error);

#endif
