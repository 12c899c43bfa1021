/* The packed codec restores any items, reads all that its specification allows, and stays within
 * a damaged chunk. */
#include <math.h>

#include "annfeed/packed.h"
#include "codec/packed/packed.h"
#include "support/codec_writers.h"
#include "support/outcome.h"
#include "support/packed_chunks.h"

enum {
    LONGEST_SEGMENT = 8192,
    SEGMENT = 512,     /* in chunks of up to 32 of them */
    WHOLE_NUMBERS = 0, /* segments that hold a Blosc frame */
    GENERAL = 1,
};

static const af_codec_chain PACKED = {{{.kind = AF_CODEC_PACKED}}, 1};

typedef enum {
    ZEROS,
    COUNTS,
    GENOTYPES,
    NEGATIVE,
    FAR_PATCHES,
    OUTLIERS,
    INDICES,
    WIDE_INDICES,
    UNSORTED_INDICES,
    GROWING_WIDTHS,
    EXTREMES,
    NOISE,
    PATTERN_COUNT
} pattern;

static int64_t below(size_t bound)
{
    return (int64_t)draw_below(bound);
}

static int64_t next_number(pattern kind, size_t at, int64_t previous)
{
    switch (kind) {
    case ZEROS:
        return 0;
    case COUNTS:
        return 1 + below(2) + (below(20) == 0 ? below(100) : 0);
    case GENOTYPES:
        return below(4) - 1;
    case NEGATIVE:
        return -40000 - below(50);
    case FAR_PATCHES: /* at distances on both sides of what one short patch spans */
        return at == 63 || at == 127 || at == 253 || at % SEGMENT == SEGMENT - 1 ? 7 : below(2);
    case OUTLIERS:
        return below(100) == 0 ? below((size_t)1 << below(25)) : below(4);
    case INDICES:
        return (previous + 1 + below(80)) % 65536;
    case WIDE_INDICES:
        return (previous + 1 + below(4000)) % 1200000;
    case UNSORTED_INDICES: /* with repeats */
        return below(10) == 0 ? below(30000) : previous + below(12);
    case GROWING_WIDTHS:
        return below((size_t)1 << at / 128 % 32);
    case EXTREMES:
        return below(30) ? below(3) : below(2) ? INT32_MIN : INT32_MAX;
    default:
        return (int64_t)draw_bits();
    }
}

static af_buffer make_items(annfeed_dtype dtype, size_t count, pattern kind)
{
    size_t size = count * annfeed_dtype_size(dtype);
    af_buffer items = {drawn_bytes(size), size, size};
    int64_t number = 0;
    for (size_t i = 0; i < count; i++) {
        number = next_number(kind, i, number);
        set_number(dtype, items.data, i, number);
    }
    return items;
}

/* Takes over the items. */
static packed_example pack(af_buffer items, annfeed_dtype dtype)
{
    annfeed_error error;
    annfeed_packer *packer;
    annfeed_bytes chunk;
    assert_succeeds(annfeed_packer_create(&packer, &error));
    assert_succeeds(
        annfeed_pack(packer, (annfeed_bytes){items.data, items.size}, dtype, &chunk, &error));
    packed_example example = {{exact_copy(chunk.data, chunk.size), chunk.size, chunk.size}, items};
    annfeed_packer_free(packer);
    return example;
}

/* Also asserts that the checksums are right. */
static int count_blosc_segments(const af_encoded *encoded, annfeed_dtype dtype)
{
    af_packed_chunk chunk;
    af_step step = {.name = "packed", .size = {encoded->decoded_size, true}};
    assert_int_equal(af_packed_open(&step, encoded->stored, &chunk, NULL), ANNFEED_OK);
    if (chunk.method != AF_PACKED_CHECKED_SEGMENTS)
        return 0;
    int64_t segments = af_divide_up(chunk.count, chunk.segment_items);
    af_bytes head = {encoded->stored.data, af_packed_head_size(chunk.count)};
    assert_true(af_packed_head_is_sound(head, dtype, chunk.count));
    assert_true(af_packed_segments_are_sound(&chunk, 0, segments));
    int found = 0;
    for (int64_t i = 0; i < segments; i++)
        found += af_load16(chunk.body.data + af_segment_start(&chunk, i)) == AF_SEGMENT_OF_BLOSC;
    return found;
}

/* Whole and span by span. Frees the example, and returns how many segments hold Blosc frames. */
static int assert_decodes(packed_example example, annfeed_dtype dtype)
{
    af_bytes items = af_buffer_bytes(&example.items);
    size_t count = items.size / annfeed_dtype_size(dtype);
    af_encoded chunk = {&PACKED, 0, af_buffer_bytes(&example.chunk), items.size};
    assert_int_equal(decode_and_compare(&chunk, items), ANNFEED_OK);
    assert_int_equal(spans_and_compare(&chunk, dtype, (int64_t)count, items), ANNFEED_OK);
    assert_int_equal(spans_and_compare(&chunk, dtype, below(count + 1), items), ANNFEED_OK);
    int frames = count_blosc_segments(&chunk, dtype);
    packed_example_free(&example);
    return frames;
}

static int round_trip(annfeed_dtype dtype, size_t count, pattern kind)
{
    return assert_decodes(pack(make_items(dtype, count, kind), dtype), dtype);
}

static void every_type_comes_back_and_small_whole_numbers_are_packed(void **state)
{
    (void)state;
    for (annfeed_dtype dtype = ANNFEED_BOOL; dtype < ANNFEED_STRING; dtype++) {
        bool can_pack = dtype != ANNFEED_FLOAT16 && af_dtype_kind(dtype) != 'c';
        bool holds_all = can_pack && annfeed_dtype_size(dtype) >= 4 && af_dtype_kind(dtype) != 'u';
        for (pattern kind = ZEROS; kind < PATTERN_COUNT; kind++) {
            int frames = round_trip(dtype, 8 * (size_t)SEGMENT, kind);
            if (!can_pack || (kind == NOISE && annfeed_dtype_size(dtype) == 8))
                assert_int_equal(frames, 8);
            else if (kind <= COUNTS || (holds_all && kind < GROWING_WIDTHS))
                assert_int_equal(frames, 0);
        }
    }
}

static void lengths_around_the_edges_of_blocks_and_segments_come_back(void **state)
{
    (void)state;
    static const size_t edges[] = {
        1, 32, 64, SEGMENT, 32 * (size_t)SEGMENT, 32 * (size_t)LONGEST_SEGMENT};
    for (size_t i = 0; i < AF_COUNT(edges); i++) {
        for (size_t count = edges[i] - 1; count <= edges[i] + 1; count++) {
            assert_int_equal(round_trip(ANNFEED_INT8, count, GENOTYPES), 0);
            assert_int_equal(round_trip(ANNFEED_UINT16, count, INDICES), 0);
            assert_int_equal(round_trip(ANNFEED_FLOAT32, count, COUNTS), 0);
            assert_int_equal(round_trip(ANNFEED_INT64, count, WIDE_INDICES), 0);
        }
    }
}

static void one_item_that_is_no_int32_makes_its_segment_general(void **state)
{
    (void)state;
    const struct {
        annfeed_dtype dtype;
        const void *item;
        int method;
    } cases[] = {
        {ANNFEED_FLOAT32, &(float){-0.0F}, GENERAL},
        {ANNFEED_FLOAT32, &(float){0.5F}, GENERAL},
        {ANNFEED_FLOAT32, &(float){0x1p-149F}, GENERAL},
        {ANNFEED_FLOAT32, &(float){NAN}, GENERAL},
        {ANNFEED_FLOAT32, &(uint32_t){0xff800001}, GENERAL}, /* a signalling NaN */
        {ANNFEED_FLOAT32, &(float){INFINITY}, GENERAL},
        {ANNFEED_FLOAT32, &(float){-INFINITY}, GENERAL},
        {ANNFEED_FLOAT32, &(float){0x1p31F}, GENERAL},
        {ANNFEED_FLOAT32, &(float){0x1p32F}, GENERAL},
        {ANNFEED_FLOAT32, &(float){0x1p24F + 2}, WHOLE_NUMBERS},
        {ANNFEED_FLOAT32, &(float){0x1p31F - 128}, WHOLE_NUMBERS},
        {ANNFEED_FLOAT32, &(float){-0x1p23F - 2}, WHOLE_NUMBERS},
        {ANNFEED_FLOAT64, &(double){-0.0}, GENERAL},
        {ANNFEED_FLOAT64, &(double){NAN}, GENERAL},
        {ANNFEED_FLOAT64, &(double){INFINITY}, GENERAL},
        {ANNFEED_FLOAT64, &(double){1 + 0x1p-52}, GENERAL},
        {ANNFEED_FLOAT64, &(double){0x1p31}, GENERAL},
        {ANNFEED_FLOAT64, &(double){0x1p32}, GENERAL},
        {ANNFEED_FLOAT64, &(double){0x1p24 + 1}, WHOLE_NUMBERS},
        {ANNFEED_FLOAT64, &(double){0x1p31 - 1}, WHOLE_NUMBERS},
        {ANNFEED_INT32, &(int32_t){(1 << 24) + 1}, WHOLE_NUMBERS},
        {ANNFEED_INT32, &(int32_t){INT32_MAX}, WHOLE_NUMBERS},
        {ANNFEED_UINT32, &(uint32_t){65535}, WHOLE_NUMBERS},
        {ANNFEED_UINT32, &(uint32_t){65536}, WHOLE_NUMBERS},
        {ANNFEED_UINT32, &(uint32_t){1U << 31}, GENERAL},
        {ANNFEED_INT64, &(int64_t){INT16_MIN}, WHOLE_NUMBERS},
        {ANNFEED_INT64, &(int64_t){INT16_MIN - 1}, WHOLE_NUMBERS},
        {ANNFEED_INT64, &(int64_t){INT32_MIN}, WHOLE_NUMBERS},
        {ANNFEED_INT64, &(int64_t){INT32_MIN - 1LL}, GENERAL},
        {ANNFEED_INT64, &(int64_t){1LL << 31}, GENERAL},
        {ANNFEED_INT64, &(int64_t){1LL << 32}, GENERAL},
        {ANNFEED_UINT64, &(uint64_t){1ULL << 32}, GENERAL},
        {ANNFEED_UINT64, &(uint64_t){UINT64_MAX}, GENERAL},
    };
    static const size_t places[] = {0, SEGMENT - 1, SEGMENT + 4};
    for (size_t i = 0; i < AF_COUNT(cases) * AF_COUNT(places); i++) {
        size_t which = i / AF_COUNT(places);
        annfeed_dtype dtype = cases[which].dtype;
        size_t size = annfeed_dtype_size(dtype);
        af_buffer items = make_items(dtype, SEGMENT + 205, COUNTS);
        memcpy(items.data + places[i % AF_COUNT(places)] * size, cases[which].item, size);
        assert_int_equal(assert_decodes(pack(items, dtype), dtype), cases[which].method);
    }
}

static void every_width_decodes_in_both_lane_sizes(void **state)
{
    (void)state;
    for (int lanes = LANES_UINT16; lanes <= LANES_INT32; lanes++) {
        for (size_t turn = 0; turn < 8; turn++) {
            bool is_older = turn >= 4, is_wide = lanes == LANES_INT32;
            int widest = is_older ? (is_wide ? 32 : 16) : (is_wide ? 15 : 13);
            for (int width = ANY_WIDTH; width <= widest; width++) {
                size_t count =
                    width == ANY_WIDTH ? 3 * (size_t)LONGEST_SEGMENT - turn : 257 + draw_below(128);
                packed_design design = {ANNFEED_INT64,     count,   lanes, width, turn % 2,
                                        turn / 2 % 2 * 90, is_older};
                assert_decodes(build_packed(design), design.dtype);
            }
        }
    }
}

static void lanes_convert_to_every_type_that_may_have_them(void **state)
{
    (void)state;
    for (annfeed_dtype dtype = ANNFEED_BOOL; dtype <= ANNFEED_FLOAT64; dtype++) {
        int widest = annfeed_dtype_size(dtype) >= 4 ? LANES_INT32 : LANES_INT16;
        for (int lanes = LANES_UINT16; dtype != ANNFEED_FLOAT16 && lanes <= widest; lanes++)
            assert_decodes(
                build_packed((packed_design){dtype, 2001, lanes, ANY_WIDTH, true, 9, false}),
                dtype);
    }
}

static void both_kernel_sets_write_the_same_bytes(void **state)
{
    (void)state;
    const char *kernels = annfeed_kernels();
    if (strcmp(kernels, "portable") == 0)
        skip();
    for (annfeed_dtype dtype = ANNFEED_BOOL; dtype < ANNFEED_STRING; dtype++) {
        for (pattern kind = ZEROS; kind < PATTERN_COUNT; kind++) {
            packed_example quick = pack(make_items(dtype, 4500, kind), dtype);
            assert_true(af_use_kernels("portable"));
            packed_example portable = pack(quick.items, dtype);
            assert_true(af_use_kernels(kernels));
            assert_int_equal(portable.chunk.size, quick.chunk.size);
            assert_memory_equal(portable.chunk.data, quick.chunk.data, quick.chunk.size);
            af_buffer_free(&quick.chunk);
            packed_example_free(&portable);
        }
    }
}

/* Decodes the first `size` bytes both ways, with the byte at `at`, if it is among them, changed. */
static annfeed_status decode_damaged(const packed_example *example, annfeed_dtype dtype,
                                     size_t size, size_t at, uint8_t value)
{
    uint8_t *copy = exact_copy(example->chunk.data, size);
    if (at < size)
        copy[at] = value;
    af_encoded chunk = {&PACKED, 0, {copy, size}, example->items.size};
    int64_t count = (int64_t)(example->items.size / annfeed_dtype_size(dtype));
    annfeed_status whole = decode_and_compare(&chunk, ANY_BYTES);
    annfeed_status spans = spans_and_compare(&chunk, dtype, count, ANY_BYTES);
    free(copy);
    /* Of a Blosc frame, even the verdict depends on the decoder. */
    if (dtype != ANNFEED_FLOAT16 && at > 0) {
        assert_true(whole == ANNFEED_OK || whole == ANNFEED_ERROR_CORRUPT);
        /* Only spans know the array's type, which bytes 1 and 2 name. */
        assert_true(spans == whole || (whole == ANNFEED_OK && at <= 2));
    }
    return spans;
}

static void damage_everywhere(packed_example example, annfeed_dtype dtype)
{
    size_t size = example.chunk.size;
    for (size_t at = 0; at < size; at++) {
        assert_int_equal(decode_damaged(&example, dtype, at, size, 0), ANNFEED_ERROR_CORRUPT);
        uint8_t old = example.chunk.data[at];
        uint8_t values[] = {(uint8_t)draw_bits(), UINT8_MAX, 0, (uint8_t)(old + 1),
                            (uint8_t)(old - 1)};
        for (size_t i = 0; i < (at < 200 ? AF_COUNT(values) : 1); i++)
            decode_damaged(&example, dtype, size, at, values[i]);
    }
    packed_example_free(&example);
}

static void cut_chunks_fail_and_changed_ones_stay_in_bounds(void **state)
{
    (void)state;
    damage_everywhere(pack(make_items(ANNFEED_UINT8, SEGMENT + 130, FAR_PATCHES), ANNFEED_UINT8),
                      ANNFEED_UINT8);
    damage_everywhere(pack(make_items(ANNFEED_FLOAT16, 400, COUNTS), ANNFEED_FLOAT16),
                      ANNFEED_FLOAT16);
    for (int turn = 0; turn < 2 * (LANES_INT32 + 1); turn++) {
        int lanes = turn / 2;
        packed_design design = {ANNFEED_FLOAT32, turn % 2 ? 300 : SEGMENT + 40, lanes,
                                ANY_WIDTH,       lanes != LANES_INT16,          12,
                                turn % 2};
        damage_everywhere(build_packed(design), design.dtype);
    }
}

static void assert_refuses(packed_example example, const uint8_t (*changes)[2], size_t count)
{
    size_t size = example.chunk.size;
    assert_int_equal(decode_damaged(&example, ANNFEED_UINT16, size, size, 0), ANNFEED_OK);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(
            decode_damaged(&example, ANNFEED_UINT16, size, changes[i][0], changes[i][1]),
            ANNFEED_ERROR_CORRUPT);
    packed_example_free(&example);
}

static void what_the_specification_forbids_is_refused(void **state)
{
    (void)state;
    static const uint8_t changes[][2] = {
        {0, 3},   /* method */
        {1, 'f'}, /* float16 */
        {4, 21},  /* count */
        {8, 0},   /* the segment's end */
        {16, 11}, /* lanes */
        {16, 10}, /* wider ones than the items */
        {17, 1},  /* more patches than there are bytes for */
        {22, 5},  /* a width that there are no bytes for */
        {22, 14}, /* one wider than the lanes */
        {35, 20}, /* a long patch in the last block's padding */
        {39, 20}, /* a short one */
    };
    packed_design design = {ANNFEED_UINT16, 20, LANES_UINT16, .width = 3, .patches = 1};
    assert_refuses(build_packed(design), changes, AF_COUNT(changes));
}

static void so_it_is_with_method_1(void **state)
{
    (void)state;
    static const uint8_t changes[][2] = {
        {1, 'x'},  /* kind */
        {1, 'f'},  /* float16 */
        {1, 'i'},  /* not the array's type */
        {2, 3},    /* size */
        {3, 1},    /* reserved */
        {4, 101},  /* count */
        {8, 0},    /* the segment's end */
        {12, 3},   /* lanes */
        {13, 2},   /* has_gaps */
        {14, 2},   /* more patches than there are bytes for */
        {18, 1},   /* reserved */
        {28, 2},   /* a width that leaves bytes over */
        {29, 100}, /* a short patch in the last block's padding */
        {30, 100}, /* the second of its pair */
        {32, 100}, /* a long one */
    };
    packed_design design = {ANNFEED_UINT16, 100,          LANES_UINT16,
                            .width = 3,     .patches = 1, .is_older = true};
    packed_example example = build_packed(design);
    size_t size = example.chunk.size;
    example.chunk.data[29] = example.chunk.data[30] = 0;
    assert_int_equal(decode_damaged(&example, design.dtype, size, 29, 99), ANNFEED_OK);
    assert_int_equal(decode_damaged(&example, design.dtype, size, 32, 99), ANNFEED_OK);
    assert_refuses(example, changes, AF_COUNT(changes));

    const packed_design too_wide[] = {
        {ANNFEED_INT32, 100, LANES_INT16, .width = 17, .is_older = true},
        {ANNFEED_INT16, 100, LANES_INT32, .width = 3, .is_older = true}};
    for (size_t i = 0; i < AF_COUNT(too_wide); i++) {
        example = build_packed(too_wide[i]);
        size = example.chunk.size;
        assert_int_equal(decode_damaged(&example, too_wide[i].dtype, size, size, 0),
                         ANNFEED_ERROR_CORRUPT);
        packed_example_free(&example);
    }
}

static void the_public_functions_check_their_arguments(void **state)
{
    (void)state;
    annfeed_error error;
    annfeed_packer *packer;
    annfeed_bytes chunk;
    annfeed_bytes back;
    static const int32_t numbers[500] = {7, [499] = -3};
    annfeed_bytes items = {numbers, sizeof numbers};
    assert_succeeds(annfeed_packer_create(&packer, &error));
    assert_fails_with(annfeed_pack(packer, items, ANNFEED_STRING, &chunk, &error),
                      ANNFEED_ERROR_ARGUMENT, "only numbers");
    assert_fails_with(
        annfeed_pack(packer, (annfeed_bytes){numbers, 7}, ANNFEED_INT32, &chunk, &error),
        ANNFEED_ERROR_ARGUMENT, "not a whole number of int32");
    assert_succeeds(annfeed_pack(packer, (annfeed_bytes){0}, ANNFEED_INT32, &chunk, &error));
    assert_succeeds(annfeed_unpack(packer, chunk, 0, &back, &error));
    assert_int_equal(back.size, 0);
    assert_succeeds(annfeed_pack(packer, items, ANNFEED_INT32, &chunk, &error));
    assert_fails_with(annfeed_unpack(packer, chunk, items.size + 4, &back, &error),
                      ANNFEED_ERROR_CORRUPT, "packed: ");
    assert_succeeds(annfeed_unpack(packer, chunk, ANNFEED_ANY_SIZE, &back, NULL));
    assert_int_equal(back.size, items.size);
    assert_memory_equal(back.data, numbers, items.size);
    annfeed_packer_free(packer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_comes_back_and_small_whole_numbers_are_packed),
        cmocka_unit_test(lengths_around_the_edges_of_blocks_and_segments_come_back),
        cmocka_unit_test(one_item_that_is_no_int32_makes_its_segment_general),
        cmocka_unit_test(every_width_decodes_in_both_lane_sizes),
        cmocka_unit_test(lanes_convert_to_every_type_that_may_have_them),
        cmocka_unit_test(both_kernel_sets_write_the_same_bytes),
        cmocka_unit_test(cut_chunks_fail_and_changed_ones_stay_in_bounds),
        cmocka_unit_test(what_the_specification_forbids_is_refused),
        cmocka_unit_test(so_it_is_with_method_1),
        cmocka_unit_test(the_public_functions_check_their_arguments),
    };
    return run_with_each_kernel_set(tests, AF_COUNT(tests));
}
