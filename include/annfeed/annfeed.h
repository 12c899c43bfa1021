/* annfeed: shuffled minibatches from on-disk AnnData.
 *
 * Open a source, plan an epoch, and take batches from a loader: see examples/stream.c.
 *
 * Conventions of the whole API:
 * - A call that can fail returns a status and fills the caller's annfeed_error, which may be NULL.
 *   On failure it sets its output handle to NULL and keeps nothing.
 * - Each handle has one _free function, which accepts NULL. A handle keeps alive what it was made
 *   from, so handles can be freed in any order.
 * - Pointers that a handle returns are borrowed: they last as long as that handle.
 * - Arguments are copied unless a function says otherwise.
 * - Zero in an options struct means the default, and so does NULL for the whole struct. Later
 *   versions only add fields at the end: use designated initialisers.
 * - Handles may be used from several threads at once, except epochs, joins and packers. */
#ifndef ANNFEED_H
#define ANNFEED_H

#include "annfeed/annotate.h"
#include "annfeed/common.h"
#include "annfeed/file.h"
#include "annfeed/gene_file.h"
#include "annfeed/loader.h"
#include "annfeed/mixing.h"
#include "annfeed/obs.h"
#include "annfeed/packed.h"
#include "annfeed/plan.h"
#include "annfeed/record.h"
#include "annfeed/row_filter.h"
#include "annfeed/row_stream.h"
#include "annfeed/shuffle.h"
#include "annfeed/source.h"
#include "annfeed/stats.h"
#include "annfeed/store.h"
#include "annfeed/table.h"
#include "annfeed/tokens.h"
#include "annfeed/verify.h"

#endif
