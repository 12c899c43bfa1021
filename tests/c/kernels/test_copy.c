/* The copies against af_cast and a plain loop, in every form of span and at every alignment. */
#include "kernel/unpack.h"
#include "support/kernel_sets.h"

#define LINE 64
#define GUARD 0xa5
#define FIRST 1000 /* any number will do for a span's first item */

static const size_t LENGTHS[] = {0,  1,  5,  7,  8,   15,  16,  17,  31,  32,  33,
                                 63, 64, 65, 79, 128, 255, 256, 257, 319, 1301};

typedef enum {
    WHOLE,
    PLANES,
    NULL_FOR_ZEROS,
    FORM_COUNT,
} span_form;

/* The items follow a few others, and end where their heap blocks do. */
typedef struct {
    af_span span;
    uint8_t *blocks[AF_MAX_ITEM_SIZE];
} test_span;

static test_span make_span(const uint8_t *items, annfeed_dtype dtype, size_t count, span_form form)
{
    size_t size = annfeed_dtype_size(dtype);
    size_t before = draw_below(4);
    test_span made = {.span = {.dtype = dtype,
                               .first = FIRST - (int64_t)before,
                               .count = (int64_t)(before + count)}};
    if (form == WHOLE) {
        size_t shift = draw_below(size);
        made.blocks[0] = drawn_bytes(shift + (before + count) * size);
        memcpy(made.blocks[0] + shift + before * size, items, count * size);
        made.span.items = made.blocks[0] + shift;
    }
    for (size_t b = 0; form != WHOLE && b < size; b++) {
        made.blocks[b] = drawn_bytes(before + count);
        bool zeros = true;
        for (size_t i = 0; i < count; i++) {
            made.blocks[b][before + i] = items[i * size + b];
            zeros &= items[i * size + b] == 0;
        }
        made.span.planes[b] = zeros && form == NULL_FOR_ZEROS ? NULL : made.blocks[b];
    }
    return made;
}

static void free_span(test_span *span)
{
    for (size_t b = 0; b < AF_MAX_ITEM_SIZE; b++)
        free(span->blocks[b]);
}

/* Output between guard bytes. */
typedef struct {
    uint8_t *block;
    size_t block_size;
    uint8_t *data;
    size_t size;
} guarded;

static guarded make_output(annfeed_dtype dtype, size_t count)
{
    size_t item_size = annfeed_dtype_size(dtype);
    size_t alignment = af_dtype_kind(dtype) == 'c' ? item_size / 2 : item_size;
    guarded output = {.size = count * item_size};
    output.block_size = af_round_up(output.size, LINE) + 3 * (size_t)LINE;
    output.block = memset(aligned_alloc(LINE, output.block_size), GUARD, output.block_size);
    output.data = output.block + LINE + draw_below(LINE / alignment) * alignment;
    return output;
}

static void check_guards_and_free(guarded output)
{
    memset(output.data, GUARD, output.size);
    assert_int_equal(output.block[0], GUARD);
    assert_int_equal(memcmp(output.block, output.block + 1, output.block_size - 1), 0);
    free(output.block);
}

static void check_items(annfeed_dtype from, af_output how, size_t count, span_form form)
{
    size_t size = annfeed_dtype_size(from);
    uint8_t *items = drawn_bytes(count * size);
    uint64_t zero_planes = form == NULL_FOR_ZEROS ? draw_bits() : 0;
    for (size_t i = 0; zero_planes && i < count * size; i++)
        items[i] = zero_planes >> i % size & 1 ? 0 : items[i];
    test_span source = make_span(items, from, count, form);
    guarded output = make_output(how.dtype, count);
    uint8_t *expected = drawn_bytes(output.size);
    af_cast(items, from, expected, how.dtype, (int64_t)count);

    af_copy_items(&source.span, FIRST, (int64_t)count, output.data, how);
    af_finish_streaming();
    if (memcmp(output.data, expected, output.size) != 0)
        fail_msg("%zu %s to %s, form %d", count, annfeed_dtype_name(from),
                 annfeed_dtype_name(how.dtype), form);
    check_guards_and_free(output);
    free_span(&source);
    free(expected);
    free(items);
}

static void items_arrive_as_af_cast_gives_them(void **state)
{
    (void)state;
    for (annfeed_dtype from = ANNFEED_BOOL; from < ANNFEED_STRING; from++) {
        for (annfeed_dtype to = ANNFEED_BOOL; to < ANNFEED_STRING; to++) {
            size_t rounds = from == to || to == ANNFEED_FLOAT32 ? 10 : 2;
            for (size_t i = 0; i < rounds * FORM_COUNT * AF_COUNT(LENGTHS); i++)
                check_items(from, (af_output){to, i % 2, .inexact = NULL},
                            LENGTHS[i / 2 % AF_COUNT(LENGTHS)],
                            (span_form)(i / 2 / AF_COUNT(LENGTHS) % FORM_COUNT));
        }
    }
}

/* Copies a row in one or two pieces, and compares the output and the findings with a loop's. */
static void check_row(const int64_t *indices, size_t count, int64_t width, annfeed_dtype from,
                      af_output how)
{
    uint8_t *stored = drawn_bytes(count * annfeed_dtype_size(from));
    int64_t *meant = (int64_t *)drawn_bytes(count * sizeof *meant);
    af_cast(indices, ANNFEED_INT64, stored, from, (int64_t)count);
    af_cast(stored, from, meant, ANNFEED_INT64, (int64_t)count);
    af_index_check expected = {.width = width, .previous = -1};
    for (size_t i = 0; i < count; i++) {
        expected.out_of_range |= meant[i] < 0 || meant[i] >= width;
        expected.unsorted |= meant[i] <= expected.previous;
        expected.previous = meant[i];
    }

    test_span source = make_span(stored, from, count, (span_form)draw_below(FORM_COUNT));
    guarded output = make_output(how.dtype, count);
    size_t size = annfeed_dtype_size(how.dtype);
    size_t cut = draw_below(2) * draw_below(count + 1);
    af_index_check found = {.width = width, .previous = -1};
    af_copy_indices(&source.span, FIRST, (int64_t)cut, output.data, how, &found);
    af_copy_indices(&source.span, FIRST + (int64_t)cut, (int64_t)(count - cut),
                    output.data + cut * size, how, &found);
    af_finish_streaming();
    assert_int_equal(found.out_of_range, expected.out_of_range);
    if (!expected.out_of_range) {
        assert_int_equal(found.unsorted, expected.unsorted);
        assert_int_equal(found.previous, expected.previous);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(memcmp(output.data + i * size, &meant[i], size), 0);
    }
    check_guards_and_free(output);
    free_span(&source);
    free(meant);
    free(stored);
}

/* An ascending row, and then that row with each fault at each place. */
static void check_faults(size_t count, int64_t start, annfeed_dtype from, af_output how)
{
    int64_t *indices = (int64_t *)drawn_bytes(count * sizeof *indices);
    for (size_t i = 0; i < count; i++)
        indices[i] = start + (int64_t)i;
    int64_t width = start + (int64_t)count;
    check_row(indices, count, width, from, how);
    for (size_t at = 0; at<count; at += count> 200 ? 1 + draw_below(40) : 1) {
        int64_t good = indices[at];
        const int64_t faults[] = {good - 1, width, -1, good + ((int64_t)1 << 32), INT32_MIN};
        for (size_t f = 0; f < AF_COUNT(faults); f++) {
            indices[at] = faults[f];
            check_row(indices, count, width, from, how);
        }
        indices[at] = good;
    }
    free(indices);
}

static void every_bad_index_is_found_wherever_it_lies(void **state)
{
    (void)state;
    static const size_t lengths[] = {0, 1, 15, 16, 17, 33, 64, 100, 127, 1301};
    for (annfeed_dtype from = ANNFEED_BOOL; from < ANNFEED_STRING; from++) {
        size_t size = annfeed_dtype_size(from);
        int64_t highest = ((int64_t)1 << af_min_size(8 * size, 31)) - 1;
        for (size_t i = 0; af_dtype_is_integer(from) && i < 4 * AF_COUNT(lengths); i++) {
            size_t count = lengths[i / 4];
            af_output how = {i % 4 == 3 ? ANNFEED_INT64 : ANNFEED_INT32, i % 2, .inexact = NULL};
            check_faults(count, i % 4 == 2 ? af_max(highest - (int64_t)count, 0) : 0, from, how);
        }
    }
}

static void indices_beyond_int32_reach_int64_output(void **state)
{
    (void)state;
    af_output how = {.dtype = ANNFEED_INT64};
    check_faults(40, INT32_MAX, ANNFEED_UINT32, how);
    check_faults(40, (int64_t)1 << 40, ANNFEED_UINT64, how);
}

enum {
    GAP_BLOCKS = 32,
    GAP_COUNT = GAP_BLOCKS * AF_BLOCK_NUMBERS
};

/* Ascending, but for one fault in every fourth row: a repeat, a fall, or the highest index. */
static void draw_row(uint16_t *row, size_t length)
{
    size_t index = draw_below(3) * 1000;
    for (size_t i = 0; i < length; i++, index += 1 + draw_below(200))
        row[i] = (uint16_t)index;
    size_t at = draw_below(length);
    size_t fault = draw_below(12);
    if (fault < 2 && at > 0)
        row[at] = (uint16_t)(row[at - 1] - fault);
    else if (fault == 2)
        row[length - 1] = UINT16_MAX;
}

static void check_row_from_gaps(const af_span *span, const uint16_t *numbers, size_t start,
                                size_t length)
{
    _Alignas(LINE) int32_t room[GAP_COUNT + LINE];
    af_output output = {draw_below(2) ? ANNFEED_INT32 : ANNFEED_UINT16,
                        .streaming = draw_below(4) > 0};
    output.streaming ^= output.dtype == ANNFEED_UINT16;
    size_t size = annfeed_dtype_size(output.dtype);
    uint8_t *written = (uint8_t *)room + size * (1 + draw_below(LINE / sizeof *room));
    memset(room, GUARD, sizeof room);
    af_index_check check = {.width = 1 + (int64_t)draw_below(size == 2 ? 65536 : 70000),
                            .previous = draw_below(4) ? -1 : 1000};
    af_index_check expected = check;
    af_copy_indices(span, FIRST + (int64_t)start, (int64_t)length, written, output, &check);
    af_finish_streaming();
    int32_t target[GAP_COUNT];
    af_cast(written, output.dtype, target, ANNFEED_INT32, (int64_t)length);
    for (size_t i = 0; i < length; i++) {
        assert_int_equal(target[i], numbers[start + i]);
        expected.unsorted |= target[i] <= expected.previous;
        expected.out_of_range |= target[i] >= expected.width;
        expected.previous = target[i];
    }
    assert_true(written[-1] == GUARD && written[length * size] == GUARD);
    assert_int_equal(check.out_of_range, expected.out_of_range);
    assert_true(check.out_of_range ||
                (check.unsorted == expected.unsorted && check.previous == expected.previous));
}

static void gaps_are_added_up_as_they_are_copied(void **state)
{
    (void)state;
    for (int trial = 0; trial < 1000; trial++) {
        uint16_t numbers[GAP_COUNT];
        size_t ends[GAP_COUNT];
        size_t rows = 0;
        for (size_t start = 0; start < GAP_COUNT; start = ends[rows++]) {
            ends[rows] = af_min_size(start + 12 + draw_below(300), GAP_COUNT);
            draw_row(numbers + start, ends[rows] - start);
        }
        uint16_t *lanes = (uint16_t *)drawn_bytes(sizeof numbers + LINE);
        uint16_t before = (uint16_t)draw_bits();
        for (size_t i = 0; i < GAP_COUNT; i++)
            lanes[i] = (uint16_t)(numbers[i] - (i ? numbers[i - 1] : before));
        af_gaps gaps = {lanes, GAP_BLOCKS, before, 0, before};
        af_span span = {ANNFEED_UINT16, FIRST, GAP_COUNT, (const uint8_t *)lanes, .gaps = &gaps};
        for (size_t row = 0; row < rows; row++) {
            size_t start = row ? ends[row - 1] : 0;
            /* Now and then a row is skipped or repeated. */
            for (size_t times = draw_below(8) ? 1 : draw_below(3); times > 0; times--)
                check_row_from_gaps(&span, numbers, start, ends[row] - start);
        }
        free(lanes);
    }
}

static void the_kernel_set_in_use_is_reported(void **state)
{
    (void)state;
    const char *kernels = annfeed_kernels();
    assert_true(af_use_kernels("portable"));
    assert_string_equal(annfeed_kernels(), "portable");
    assert_true(af_use_kernels(kernels));
    assert_false(af_use_kernels("neither"));
    assert_string_equal(annfeed_kernels(), kernels);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_arrive_as_af_cast_gives_them),
        cmocka_unit_test(every_bad_index_is_found_wherever_it_lies),
        cmocka_unit_test(indices_beyond_int32_reach_int64_output),
        cmocka_unit_test(gaps_are_added_up_as_they_are_copied),
        cmocka_unit_test(the_kernel_set_in_use_is_reported),
    };
    return run_with_each_kernel_set(tests, AF_COUNT(tests));
}
