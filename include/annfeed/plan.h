/* Plans: which rows make up each batch of one epoch. A plan is a pure function of its options. */
#ifndef ANNFEED_PLAN_H
#define ANNFEED_PLAN_H

#include "annfeed/common.h"

/* The rows that take part, and how likely each is. Immutable; one serves every epoch. */
typedef struct annfeed_population annfeed_population;

/* Immutable. */
typedef struct annfeed_plan annfeed_plan;

/* What the rows of one class are, where batches are made of sets. Each number is below the count of
 * classes. A row's control is drawn from those with its `match` or, if none of them takes part,
 * from those with its `fallback`. */
typedef struct {
    int32_t group; /* a set holds rows of one group; -1 for controls, which are in no set */
    int32_t match;
    int32_t fallback; /* or -1 */
} annfeed_set_class;

/* The arrays have an entry for each row from 0 to end_row - 1. Give weights or classes, not both;
 * either means sampling with replacement, unless there are sets. */
typedef struct {
    int64_t first_row;
    int64_t end_row;
    const uint8_t *mask;   /* non-zero for the rows that take part; default: all */
    const double *weights; /* a row is drawn in proportion to its weight */
    /* A class is drawn in proportion to its weight, then a chunk of its rows, all equally likely.
     * Classes without rows, or without a positive weight, take no part. */
    const int32_t *classes;
    int32_t class_count;
    const double *class_weights; /* default: equal */
    /* With one of these for each class, an epoch is sets of set_size rows in random order, which
     * hold every row but the controls. A group's last set is filled up from that group. If any
     * class is of controls, every row of a set gets one. */
    const annfeed_set_class *set_classes;
    int64_t set_size;
} annfeed_population_options;

ANNFEED_API annfeed_status annfeed_population_create(const annfeed_population_options *options,
                                                     annfeed_population **population,
                                                     annfeed_error *error);
ANNFEED_API void annfeed_population_free(annfeed_population *population);

/* Sets shortest[c] to the stored length of the shortest run of class c that has a row taking part;
 * to 0 if there is none. Chunks longer than that are read in pieces, which is slow: check this
 * first, as a population holds every run. */
ANNFEED_API annfeed_status annfeed_find_shortest_runs(const annfeed_population_options *options,
                                                      int64_t *shortest, annfeed_error *error);

/* Sets a byte for each class: 1 if it has rows in sets and no control for them, else 0. Making the
 * population fails on the first such class. */
ANNFEED_API annfeed_status annfeed_find_unmatched_classes(const annfeed_population_options *options,
                                                          uint8_t *is_unmatched,
                                                          annfeed_error *error);

/* The names that come with a mask, weights or classes, to put those into the order of the data. It
 * holds their hashes, in 22 bytes each. For one thread at a time. */
typedef struct annfeed_name_list annfeed_name_list;

typedef enum {
    ANNFEED_NAME_ABSENT = -1,   /* the list lacks it */
    ANNFEED_NAME_REPEATED = -2, /* the list has it more than once */
    ANNFEED_NAME_TAKEN = -3,    /* an earlier row had it too */
} annfeed_name_fault;

ANNFEED_API annfeed_status annfeed_name_list_create(int64_t capacity, annfeed_name_list **list,
                                                    annfeed_error *error);
ANNFEED_API void annfeed_name_list_free(annfeed_name_list *list);

/* Appends strings to the list. */
ANNFEED_API annfeed_status annfeed_name_list_add(annfeed_name_list *list,
                                                 const annfeed_values *names, annfeed_error *error);

/* Gives rows their entries: places[i] is that of names[i] in the list, or an annfeed_name_fault. */
ANNFEED_API void annfeed_name_list_take(annfeed_name_list *list, const annfeed_values *names,
                                        int64_t *places);

/* Of some of the list's names, returns the index of the first NAME-N that no row took although one
 * took NAME; else -1. Repeated names are made unique in that way, so it may be meant for that row.
 */
ANNFEED_API int64_t annfeed_name_list_find_renamed(const annfeed_name_list *list,
                                                   const annfeed_values *names);

typedef struct {
    int64_t first_row; /* rows first_row .. end_row - 1 take part, unless there is a population */
    int64_t end_row;
    int64_t batch_size;      /* default 1; or whole sets, without their controls */
    int64_t chunk_size;      /* neighbouring rows that are read together; default 512 */
    int64_t preload_nchunks; /* chunks in a window, whose rows are mixed; default 32 */
    bool shuffle;
    bool drop_last;      /* leave out a last batch that is short */
    bool replacement;    /* draw each chunk independently; needs shuffle */
    int64_t num_samples; /* rows in the epoch; default: as many as take part */
    uint64_t seed;
    uint64_t epoch;
    annfeed_population *population;
    bool one_class_per_batch; /* else each chunk draws its class, and batches mix them */
} annfeed_plan_options;

ANNFEED_API annfeed_status annfeed_plan_create(const annfeed_plan_options *options,
                                               annfeed_plan **plan, annfeed_error *error);
ANNFEED_API void annfeed_plan_free(annfeed_plan *plan);

/* A way to deal a plan's batches to ranks or workers: each gets a stretch of them. */
typedef struct {
    int64_t count;
    bool equal; /* the same number of full batches each, leaving out the rest */
} annfeed_deal;

/* The plan of one of them. */
ANNFEED_API annfeed_status annfeed_plan_share(const annfeed_plan *plan, annfeed_deal deal,
                                              int64_t index, annfeed_plan **share,
                                              annfeed_error *error);

/* What is left of a plan once each of them has had that many batches. To resume with another
 * number of ranks, deal this anew. */
ANNFEED_API annfeed_status annfeed_plan_rest(const annfeed_plan *plan, annfeed_deal deal,
                                             int64_t batches, annfeed_plan **rest,
                                             annfeed_error *error);

ANNFEED_API int64_t annfeed_plan_batch_count(const annfeed_plan *plan);
ANNFEED_API int64_t annfeed_plan_window_count(const annfeed_plan *plan);

/* Whether the rows of each batch are followed by as many controls, row for row. */
ANNFEED_API bool annfeed_plan_has_controls(const annfeed_plan *plan);

/* The most rows that one window holds, with any controls. */
ANNFEED_API int64_t annfeed_plan_window_capacity(const annfeed_plan *plan);

/* Writes a window's rows in the order they are handed out, and returns their count: batch_size
 * rows make a batch, and only the last may be short. `rows` has room for the capacity. */
ANNFEED_API int64_t annfeed_plan_window_rows(const annfeed_plan *plan, int64_t window,
                                             int64_t *rows);

/* Writes the place that preshuffling with this seed, and without groupby, gives each of the rows.
 */
ANNFEED_API void annfeed_shuffled_places(uint64_t seed, int64_t rows, int64_t *places);

#endif
