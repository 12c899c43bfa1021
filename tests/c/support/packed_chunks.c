#include "support/packed_chunks.h"

enum {
    LONGEST_SEGMENT = 8192,
    OLDER_BLOCK = 128,
    BLOCK = 32,
    HEADER = 8,
    SLACK = 16
};

static const unsigned CODED_WIDTHS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 16, 24, 32};

typedef struct {
    packed_design design;
    size_t lane_size;
    size_t block_size;
    af_buffer bytes;
    af_buffer items;
    /* Of the segment in hand. */
    size_t count;
    unsigned widths[LONGEST_SEGMENT / BLOCK];
    uint32_t numbers[LONGEST_SEGMENT];
} builder;

void set_number(annfeed_dtype dtype, uint8_t *items, size_t at, int64_t number)
{
    size_t size = annfeed_dtype_size(dtype);
    float single = (float)number;
    double precise = (double)number;
    if (dtype == ANNFEED_FLOAT32)
        memcpy(items + at * size, &single, size);
    else if (dtype == ANNFEED_FLOAT64)
        memcpy(items + at * size, &precise, size);
    else if (af_dtype_has_nan(dtype))
        af_cast(&number, ANNFEED_INT64, items + at * size, dtype, 1);
    else
        memcpy(items + at * size, &number, size);
}

static uint32_t put(builder *self, uint64_t value, size_t size)
{
    assert_int_equal(af_buffer_append(&self->bytes, &value, size, NULL), ANNFEED_OK);
    return (uint32_t)value;
}

static size_t draw_distance(const builder *self, size_t at, size_t bound)
{
    return draw_below(af_min_size(draw_below(8) ? 20 : bound, self->count - at));
}

static void put_pairs(builder *self)
{
    for (size_t pair = 0, at = 0; pair < self->design.patches; pair++) {
        uint64_t high_bits[] = {draw_below(16), draw_below(16)};
        for (size_t i = 0; i < 2; i++) {
            at += put(self, draw_distance(self, at, 256), 1);
            self->numbers[at] += (uint32_t)(high_bits[i] << self->widths[at / OLDER_BLOCK]);
        }
        put(self, high_bits[0] + 16 * high_bits[1], 1);
    }
}

static void put_short_patches(builder *self)
{
    for (size_t patch = 0, at = 0; patch < self->design.patches; patch++) {
        uint64_t high_bits = draw_below(4);
        at += put(self, draw_distance(self, at, 64) + 64 * high_bits, 1) % 64;
        self->numbers[at] += (uint32_t)(high_bits << self->widths[at / BLOCK]);
    }
}

static void put_long_patches(builder *self)
{
    size_t patches = self->design.patches;
    size_t *places = (size_t *)drawn_bytes(patches * sizeof *places);
    for (size_t i = 0; i < patches; i++)
        places[i] = put(self, draw_below(self->count), 2);
    for (size_t i = 0; i < patches; i++)
        self->numbers[places[i]] += put(self, draw_bits(), self->lane_size);
    free(places);
}

static size_t block_count(const builder *self)
{
    return (self->count + self->block_size - 1) / self->block_size;
}

static void put_blocks(builder *self)
{
    for (size_t block = 0; block < block_count(self); block++) {
        unsigned width = self->widths[block];
        size_t start = self->bytes.size;
        for (size_t i = 0; i < self->block_size / 32 * width; i++)
            put(self, draw_bits(), 4);
        for (size_t bit = 0; bit < self->block_size * width; bit++) {
            uint32_t is_set = self->bytes.data[start + bit / 8] >> bit % 8 & 1;
            self->numbers[block * self->block_size + bit / width] += is_set << bit % width;
        }
    }
}

static void add_items(builder *self, size_t first, uint32_t base, uint32_t before)
{
    packed_design design = self->design;
    for (size_t i = 0; i < self->count; i++) {
        uint32_t x = before = self->numbers[i] + base + (design.has_gaps ? before : 0);
        int64_t as_lanes[] = {(uint16_t)x, (int16_t)x, (int32_t)x};
        set_number(design.dtype, self->items.data, first + i, as_lanes[design.lanes]);
    }
}

static size_t choose_width(const builder *self, size_t bound)
{
    return self->design.width == ANY_WIDTH ? draw_below(bound) : (size_t)self->design.width;
}

static void put_older_segment(builder *self, size_t first)
{
    packed_design design = self->design;
    put(self, (uint64_t)design.lanes, 1);
    put(self, design.has_gaps, 1);
    put(self, design.patches, 2);
    put(self, design.patches, 4);
    uint32_t base = put(self, draw_bits(), 4);
    uint32_t before = put(self, draw_bits(), 4);
    for (size_t b = 0; b < block_count(self); b++)
        self->widths[b] = put(self, choose_width(self, 8 * self->lane_size + 1), 1);
    put_pairs(self);
    put_long_patches(self);
    put_blocks(self);
    add_items(self, first, base, before);
}

static void put_segment(builder *self, size_t first)
{
    packed_design design = self->design;
    size_t start = self->bytes.size;
    put(self, (uint64_t)design.lanes + (design.has_gaps ? 4 : 0) + 8 * design.patches, 2);
    uint32_t base = put(self, draw_bits(), self->lane_size);
    uint32_t before = put(self, draw_bits(), self->lane_size);
    for (size_t b = 0, bound = self->lane_size == 2 ? 14 : 16; b < block_count(self); b += 2) {
        size_t codes[] = {choose_width(self, bound), choose_width(self, bound)};
        put(self, codes[0] + 16 * codes[1], 1);
        self->widths[b] = CODED_WIDTHS[codes[0]];
        self->widths[b + 1] = CODED_WIDTHS[codes[1]];
    }
    put_blocks(self);
    put_long_patches(self);
    put_short_patches(self);
    put(self, af_crc32c(0, (af_bytes){self->bytes.data + start, self->bytes.size - start}), 4);
    add_items(self, first, base, before);
}

packed_example build_packed(packed_design design)
{
    size_t item_bytes = design.count * annfeed_dtype_size(design.dtype);
    builder self = {design, design.lanes == LANES_INT32 ? 4 : 2,
                    design.is_older ? OLDER_BLOCK : BLOCK,
                    .items = {drawn_bytes(item_bytes), item_bytes, item_bytes}};
    size_t each = af_max_size((design.count + 1023) / 1024 * 32, 512);
    each = design.is_older || each > LONGEST_SEGMENT ? LONGEST_SEGMENT : each;
    size_t segments = (design.count + each - 1) / each;
    put(&self, design.is_older ? 1 : 2, 1);
    put(&self, (uint64_t)af_dtype_kind(design.dtype), 1);
    put(&self, annfeed_dtype_size(design.dtype), 2);
    put(&self, design.count, 4);
    for (size_t i = 0; i < segments + !design.is_older; i++)
        put(&self, 0, 4);
    size_t head = self.bytes.size;
    for (size_t number = 0; number < segments; number++) {
        self.count = af_min_size(each, design.count - number * each);
        memset(self.numbers, 0, sizeof self.numbers);
        (design.is_older ? put_older_segment : put_segment)(&self, number * each);
        af_store32(self.bytes.data + HEADER + 4 * number, self.bytes.size - head);
    }
    if (!design.is_older)
        af_store32(self.bytes.data + head - 4, af_crc32c(0, (af_bytes){self.bytes.data, head - 4}));
    for (int i = 0; i < SLACK; i++)
        put(&self, 0, 1);
    size_t size = self.bytes.size;
    af_buffer chunk = {exact_copy(self.bytes.data, size), size, size};
    af_buffer_free(&self.bytes);
    return (packed_example){chunk, self.items};
}

void packed_example_free(packed_example *example)
{
    af_buffer_free(&example->chunk);
    af_buffer_free(&example->items);
}
