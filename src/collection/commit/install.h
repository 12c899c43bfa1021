/* Puts the files of a committed change in their places. */
#ifndef AF_COLLECTION_COMMIT_INSTALL_H
#define AF_COLLECTION_COMMIT_INSTALL_H

#include "array/zarr/change.h"
#include "collection/commit/root.h"
#include "collection/commit/transfer.h"

/* Copies them from the change's folder in the transfer's: to its store or, without one, within that
 * folder. In a store it stops with ANNFEED_ERROR_REFUSED once the root has been replaced. It may be
 * repeated after any failure. */
AF_MUST_USE annfeed_status af_install_change(const af_transfer *transfer, const af_root *root,
                                             const af_change *change, annfeed_error *error);

#endif
