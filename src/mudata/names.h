/* An AnnData object has no place for modalities, so they lie in its obsm and uns:
 *
 *   mod/prot/X, mod/prot/layers/counts   obsm/mod:prot:X, obsm/mod:prot:layers:counts
 *   mod/prot/raw/X                       obsm/mod:prot:raw:X
 *   mod/prot/var, mod/prot/raw/var       uns/mod:prot:var, uns/mod:prot:raw:var
 *   mod/prot/obsm/X_pca                  obsm/prot:X_pca
 *
 * Users give and see the names on the left. The modality that X is taken from is the object's own
 * X, layers, raw and var, and an empty group such as uns/mod:rna:is_X says so.
 *
 * The functions that make a name return NULL when out of memory. */
#ifndef AF_MUDATA_NAMES_H
#define AF_MUDATA_NAMES_H

#include "base/memory.h"
#include "base/names.h"

#define AF_MODALITY_MATRIX "obsm/mod:"
#define AF_MODALITY_NOTE "uns/mod:"

/* What follows "mod/NAME/", or NULL if the name does not begin so. */
const char *af_within_modality(const char *name);

/* From left to right, and back for a matrix with genes. Any other name is copied. */
char *af_stored_name(const char *name);
char *af_shown_name(const char *stored);

/* Whether a name of either kind is that of a modality's matrix with genes. */
bool af_has_modality_genes(const char *name);

/* For such a name: where the var is stored. */
char *af_modality_var(const char *name);

/* For a name within a modality: the group that says that X is taken from it. */
char *af_x_mark(const char *name);
bool af_is_x_mark(const char *stored);
af_bytes af_marked_modality(const char *mark);

#endif
