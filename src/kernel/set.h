/* The table of the kernels that gain from a processor's own instructions. One set of them is chosen
 * when the library is loaded, and all sets give the same bits. A call does at least a row or a
 * block, so that its being indirect costs nothing. */
#ifndef AF_KERNEL_SET_H
#define AF_KERNEL_SET_H

#include "kernel/row.h"
#include "kernel/tokens.h"
#include "kernel/unpack.h"

typedef struct af_binomial af_binomial;
typedef struct af_column_scales af_column_scales;
typedef struct af_grid af_grid;
typedef struct af_mapped_block af_mapped_block;
typedef struct af_thinning_block af_thinning_block;

typedef struct {
    const char *name;

    /* Shortcuts, which may be NULL. Where one returns false the portable code does the work. */

    /* Copies as af_copy_indices does or, without `check`, as af_copy_items does, from `start` items
     * into the span. */
    bool (*try_copy)(const af_span *span, size_t start, size_t count, void *target,
                     af_output output, af_index_check *check);
    /* The next `count` indices, with streaming stores if the set has them. False unless they fill a
     * line and ascend to below 65,535; the target may then hold anything, and the rest is
     * unchanged. */
    bool (*try_copy_gaps)(af_gaps *gaps, size_t count, int32_t *target, af_index_check *check);
    /* The same as uint16, with ordinary stores. */
    bool (*try_copy_narrow_gaps)(af_gaps *gaps, size_t count, uint16_t *target,
                                 af_index_check *check);
    /* af_sort_by_bitmap, which pays only where counting bits is one instruction. */
    bool (*try_sort)(const af_sparse_row *from, uint64_t *room, af_sparse_row *to,
                     bool *overflowed);
    /* to_counts, straight from the planes of float32 and from `start` items into the span. */
    bool (*try_planar_counts)(const af_span *span, size_t start, size_t count, uint16_t *target);
    /* af_copy_grid without spacing. */
    bool (*try_copy_grid)(const af_grid *grid, uint8_t *target);
    /* The fence after the streaming stores of the first two. */
    void (*finish_streaming)(void);

    /* Every set has those below. They are the portable ones unless it replaces them. */

    /* af_close_up for a whole block, with int32 indices and values of four bytes. */
    int64_t (*close_up)(af_sparse_row row, const af_mapped_block *found, int64_t kept);

    /* The first steps of packing a segment. False unless each item is exactly an int32. */
    bool (*reduce)(const uint8_t *items, annfeed_dtype dtype, size_t count, af_reduced *result);
    /* Block b is a stream of numbers of widths[b] bits, at most a lane's, the lowest bit first.
     * Each is written with `base` added. Copying `blocks` into the call would wait for all the
     * stores that are still on their way to a batch. */
    void (*unpack)(const uint8_t *stream, const uint8_t *widths, uint32_t base,
                   const af_blocks *blocks);
    /* The same with a width for each long block. It goes on to the end of the last. */
    void (*unpack_long)(const uint8_t *stream, const uint8_t *widths, uint32_t base,
                        const af_blocks *blocks);
    /* Replaces each number by the sum of `before`, itself and those before it. */
    void (*add_up)(uint32_t before, af_blocks blocks);
    /* The sum wraps, as the lanes do. */
    uint16_t (*sum_gaps)(const uint16_t *gaps, size_t count);
    /* Makes -1 of each 2-byte lane that holds this number. */
    void (*restore_missing)(uint16_t stand_in, af_blocks blocks);
    /* Keeps the low byte of each 2-byte lane, and closes them up. */
    void (*keep_low_bytes)(af_blocks blocks);

    /* The steps on a block of float32 (floats.h). After the first, it is padded to whole lanes. */
    void (*from_float16)(const void *halves, size_t count, float *values);
    void (*add_floats)(const float *values, size_t count, double *sums);
    void (*compute_floats)(float *values, size_t count, float scale, bool log1p);
    /* Of the columns from `first` on, if there are scales; and it clips. It ignores the padding. */
    void (*scale_floats)(float *values, size_t count, const af_column_scales *scales, size_t first,
                         float clip);
    /* To float16 or bfloat16. False if a finite value became infinite. */
    bool (*narrow_floats)(const float *values, size_t count, annfeed_dtype dtype, uint16_t *target);

    /* The table starts as zeros, or as that of another chance. */
    void (*tabulate_binomial)(af_binomial *binomial, double chance);
    /* Thins the counts that the table has. Returns how many other values it has listed. */
    size_t (*thin)(af_thinning_block *block);

    /* Writes numbers as uint16, and says whether each would come back from that bit for bit. It may
     * say no for any boolean, half or complex number. Integers that do not fit wrap. */
    bool (*to_counts)(const void *values, annfeed_dtype dtype, size_t count, uint16_t *target);
    /* Adds each count's addend (addends.h) to its gene's word, unless that would set the top bit.
     * Lists the places of those in `left`, and returns their number. No gene comes twice. */
    size_t (*add_counts)(uint64_t *words, const uint16_t *genes, const uint16_t *counts,
                         size_t count, uint16_t *left);
    /* Adds the findings on at least one uint16 index. */
    void (*check_narrow_indices)(const uint8_t *indices, size_t count, af_index_check *check);

    /* Lists the entries that are not 0 and whose column's id is not negative. The row has int32
     * indices, or NULL if it is dense, and float32 or float64 values. */
    void (*take_expressed)(const af_sparse_row *row, const int32_t *id_of, af_expressed *genes);
    /* False if one is negative, or is not finite as a float32. */
    bool (*round_amounts)(const double *amounts, size_t count, float *values);
    /* The halves of numbers that rise as amount / divisors[column] falls. Divisors may be NULL. */
    void (*falling_keys)(const af_expressed *genes, const double *divisors, uint32_t *high,
                         uint32_t *low);
    /* Returns the highest of the positive amounts; 0 unless all are whole and at most `limit`. */
    uint32_t (*to_whole)(const double *amounts, size_t count, uint32_t limit, uint32_t *whole);
    /* Sets tables[0][value] to how often each value from 1 to `highest` comes among the numbers,
     * all of which are such values. Each table has room for the values, and for the numbers. */
    void (*count_values)(const uint32_t *numbers, size_t count, uint32_t highest,
                         uint32_t *const tables[AF_COUNTING_TABLES]);
    /* Draws each bin from ranges[code] with its random number. The codes are spoilt. The
     * first AF_TOKEN_SLACK ranges can be read, whether or not a code has them. */
    void (*draw_bins)(const uint32_t *ranges, uint32_t *codes, const uint32_t *numbers,
                      size_t count, float *bins);
    /* Writes the numbers of fewer than AF_MAX_SORTED items in rising order, stably. `spare` starts
     * on a cache line. */
    void (*sort_items)(const af_sort_by *by, size_t count, uint32_t *order, uint64_t *spare);
    /* Writes random numbers, no two alike, that follow from the key. */
    void (*mixed_numbers)(uint64_t key, size_t count, uint32_t *numbers);
    /* Writes the genes that the table has in its order, after room for the others. Returns the
     * number of both, which leaves out zeros and genes without an id. */
    size_t (*rank_counts)(const af_rank_table *table, af_ranking *row);
    /* Repeats eight bytes over whole cache lines, with streaming stores if the set has them. */
    void (*stream_pattern)(uint8_t *target, size_t lines, uint64_t pattern);

    /* Makes each bit a boolean, the lowest first. */
    void (*spread_bits)(const uint8_t *bits, size_t count, uint8_t *booleans);

    /* planes[b * count + i] becomes byte b of item i. */
    void (*split_planes)(const uint8_t *items, size_t count, size_t item_size, uint8_t *planes);
    /* As af_lz4_decode, with both sizes at most INT_MAX. */
    bool (*decode_lz4)(af_bytes stream, uint8_t *target, size_t size, bool whole);
    /* Advances the state of a CRC-32C, which is the complement of the checksum. */
    uint32_t (*crc32c)(uint32_t state, af_bytes bytes);
} af_kernel_set;

/* The set in use. */
extern const af_kernel_set *af_kernels;

/* The sets that this processor can run, from the portable one to the fastest; NULL after that. */
const af_kernel_set *af_kernel_set_at(size_t number);

/* Switches to the set of that name; false if this processor lacks it. For tests, while no other
 * thread runs. */
bool af_use_kernels(const char *name);

/* Each puts its entries into a copy of the portable set. False if this processor cannot run them.
 */
bool af_offer_avx2(af_kernel_set *set);
bool af_offer_avx512(af_kernel_set *set);
bool af_offer_neon(af_kernel_set *set);

/* Declares a function with the type of an entry. */
#define AF_KERNEL(entry) __typeof__(*af_kernels->entry)

AF_KERNEL(close_up) af_close_up_portable;
AF_KERNEL(reduce) af_reduce_portable;
AF_KERNEL(unpack) af_unpack_portable;
AF_KERNEL(unpack_long) af_unpack_long_portable;
AF_KERNEL(add_up) af_add_up_portable;
AF_KERNEL(sum_gaps) af_sum_gaps_portable;
AF_KERNEL(restore_missing) af_restore_missing_portable;
AF_KERNEL(keep_low_bytes) af_keep_low_bytes_portable;
AF_KERNEL(from_float16) af_from_float16_portable;
AF_KERNEL(add_floats) af_add_floats_portable;
AF_KERNEL(compute_floats) af_compute_floats_portable;
AF_KERNEL(narrow_floats) af_narrow_floats_portable;
AF_KERNEL(scale_floats) af_scale_floats_portable;
AF_KERNEL(tabulate_binomial) af_tabulate_binomial_portable;
AF_KERNEL(thin) af_thin_portable;
AF_KERNEL(to_counts) af_to_counts_portable;
AF_KERNEL(add_counts) af_add_counts_portable;
AF_KERNEL(check_narrow_indices) af_check_narrow_indices_portable;
AF_KERNEL(take_expressed) af_take_expressed_portable;
AF_KERNEL(round_amounts) af_round_amounts_portable;
AF_KERNEL(falling_keys) af_falling_keys_portable;
AF_KERNEL(to_whole) af_to_whole_portable;
AF_KERNEL(count_values) af_count_values_portable;
AF_KERNEL(draw_bins) af_draw_bins_portable;
AF_KERNEL(sort_items) af_sort_items_portable;
AF_KERNEL(mixed_numbers) af_mixed_numbers_portable;
AF_KERNEL(rank_counts) af_rank_counts_portable;
AF_KERNEL(stream_pattern) af_stream_pattern_portable;
AF_KERNEL(spread_bits) af_spread_bits_portable;
AF_KERNEL(split_planes) af_split_planes_portable;
AF_KERNEL(decode_lz4) af_decode_lz4_portable;
AF_KERNEL(crc32c) af_crc32c_portable;

#endif
