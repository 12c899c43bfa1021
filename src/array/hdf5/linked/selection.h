/* The items of a dataset that one side of a virtual mapping names, numbered in C order. */
#ifndef AF_ARRAY_HDF5_LINKED_SELECTION_H
#define AF_ARRAY_HDF5_LINKED_SELECTION_H

#include "array/hdf5/library.h"

/* Blocks of positions on one axis, evenly spaced. */
typedef struct {
    int64_t start;
    int64_t stride;
    int64_t block;
    int64_t before; /* how many positions the axis' earlier combs hold */
} af_hdf5_comb;

typedef struct {
    af_buffer combs; /* ascending */
    int64_t length;  /* positions in all of them */
    int64_t end;     /* after the last */
} af_hdf5_axis;

/* Every combination of the positions on its axes. The zero value is a whole array. */
typedef struct {
    int ndim;
    af_hdf5_axis axes[ANNFEED_MAX_DIMS];
    bool is_empty;
    int64_t items; /* set by af_hdf5_fit_selection */
} af_hdf5_selection;

AF_MUST_USE annfeed_status af_hdf5_read_selection(hid_t space, af_hdf5_selection *selection,
                                                  annfeed_error *error);

/* Checks that it lies within a prepared array. The functions below need that. */
AF_MUST_USE annfeed_status af_hdf5_fit_selection(af_hdf5_selection *selection,
                                                 const af_array *array, annfeed_error *error);

/* How many selected items lie in the rows before `row`. */
int64_t af_hdf5_items_before(const af_hdf5_selection *selection, int64_t row);

/* Finds where an item lies, and returns how many follow without a gap on the last axis. */
int64_t af_hdf5_find_item(const af_hdf5_selection *selection, int64_t item, int64_t *position);

void af_hdf5_free_selection(af_hdf5_selection *selection);

#endif
