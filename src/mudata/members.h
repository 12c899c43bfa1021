/* What a MuData object holds, and what each of those is called when it is seen as one AnnData. */
#ifndef AF_MUDATA_MEMBERS_H
#define AF_MUDATA_MEMBERS_H

#include "mudata/cells.h"

typedef struct {
    const char *name;
    af_cell_map *map;
    af_names elements; /* "X", "obs/COLUMN", "obsm/NAME" and so on */
} af_modality;

typedef struct {
    af_references references;
    af_tree *file;
    char *index;       /* the path of the top-level row names */
    af_names elements; /* the top-level ones */
    af_names names;
    af_modality *modalities; /* one for each name */
} af_mudata;

/* Reads the names of all cells. What a failed call leaves must be released. */
AF_MUST_USE annfeed_status af_mudata_read(af_tree *file, af_mudata **data, annfeed_error *error);
void af_mudata_release(af_mudata *data); /* accepts NULL */

typedef enum {
    AF_MEMBER_STORED,
    AF_MEMBER_ROWS,   /* stored, with a row for each of the modality's cells */
    AF_MEMBER_HAS,    /* whether the modality has a cell */
    AF_MEMBER_HAS_X,  /* the same, of the modality that X is taken from */
    AF_MEMBER_X_MARK, /* see names.h */
} af_member_kind;

typedef struct {
    af_member_kind kind;
    af_cell_map *map; /* borrowed */
} af_member;

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    af_names paths;
    af_names sources; /* for each, its path in the file */
    af_buffer items;  /* and an af_member */
} af_members;

/* X, its layers, raw and var are those of `main`, which may be NULL. Its columns of obs and its
 * obsm keep their names, and those of other modalities become "NAME:column". Where the top level
 * has such a name too, `main` keeps it if it `was_chosen`, and the other is "mudata:column". */
AF_MUST_USE annfeed_status af_members_list(const af_mudata *data, const af_modality *main,
                                           bool was_chosen, af_members *members,
                                           annfeed_error *error);
void af_members_free(af_members *members);

#endif
