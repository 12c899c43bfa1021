#include "support/packed_chunks.h"

enum {
    SEGMENT = 8192,
    BLOCK = 128,
    SEGMENT_START = 12,
    SLACK = 16
};

typedef struct {
    packed_design design;
    size_t lane_size;
    af_buffer bytes;
    unsigned widths[SEGMENT / BLOCK];
    uint32_t numbers[SEGMENT];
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

static void put_short_patches(builder *self)
{
    for (size_t pair = 0, at = 0; pair < self->design.patches; pair++) {
        uint64_t high_bits[] = {draw_below(16), draw_below(16)};
        for (size_t i = 0; i < 2; i++) {
            size_t reach = af_min_size(draw_below(8) ? 20 : 256, self->design.count - at);
            at += put(self, draw_below(reach), 1);
            self->numbers[at] += (uint32_t)(high_bits[i] << self->widths[at / BLOCK]);
        }
        put(self, high_bits[0] + 16 * high_bits[1], 1);
    }
}

static void put_long_patches(builder *self)
{
    size_t count = self->design.count;
    size_t patches = self->design.patches;
    size_t *places = (size_t *)drawn_bytes(patches * sizeof *places);
    for (size_t i = 0; i < patches; i++)
        places[i] = put(self, draw_below(count), 2);
    for (size_t i = 0; i < patches; i++)
        self->numbers[places[i]] += put(self, draw_bits(), self->lane_size);
    free(places);
}

static void put_block(builder *self, size_t block)
{
    unsigned width = self->widths[block];
    size_t start = self->bytes.size;
    for (unsigned i = 0; i < 2 * width; i++)
        put(self, draw_bits(), 8);
    for (size_t bit = 0; bit < (size_t)BLOCK * width; bit++) {
        uint32_t is_set = self->bytes.data[start + bit / 8] >> bit % 8 & 1;
        self->numbers[block * BLOCK + bit / width] += is_set << bit % width;
    }
}

static af_buffer make_items(const builder *self, uint32_t base, uint32_t before)
{
    packed_design design = self->design;
    size_t size = design.count * annfeed_dtype_size(design.dtype);
    af_buffer items = {drawn_bytes(size), size, size};
    for (size_t i = 0; i < design.count; i++) {
        uint32_t x = before = self->numbers[i] + base + (design.has_gaps ? before : 0);
        int64_t as_lanes[] = {(uint16_t)x, (int16_t)x, (int32_t)x};
        set_number(design.dtype, items.data, i, as_lanes[design.lanes]);
    }
    return items;
}

packed_example build_packed(packed_design design)
{
    builder self = {design, .lane_size = design.lanes == LANES_INT32 ? 4 : 2};
    size_t blocks = (design.count + BLOCK - 1) / BLOCK;
    put(&self, 1, 1);
    put(&self, (uint64_t)af_dtype_kind(design.dtype), 1);
    put(&self, annfeed_dtype_size(design.dtype), 2);
    put(&self, design.count, 8); /* with room for the segment's end */
    put(&self, (uint64_t)design.lanes, 1);
    put(&self, design.has_gaps, 1);
    put(&self, design.patches, 2);
    put(&self, design.patches, 4);
    uint32_t base = put(&self, draw_bits(), 4);
    uint32_t before = put(&self, draw_bits(), 4);
    for (size_t b = 0; b < blocks; b++) {
        size_t drawn = draw_below(8 * self.lane_size + 1);
        self.widths[b] = put(&self, design.width == ANY_WIDTH ? drawn : (size_t)design.width, 1);
    }
    put_short_patches(&self);
    put_long_patches(&self);
    for (size_t b = 0; b < blocks; b++)
        put_block(&self, b);
    uint32_t end = (uint32_t)(self.bytes.size - SEGMENT_START);
    memcpy(self.bytes.data + SEGMENT_START - sizeof end, &end, sizeof end);
    for (int i = 0; i < SLACK; i++)
        put(&self, 0, 1);
    size_t size = self.bytes.size;
    af_buffer chunk = {exact_copy(self.bytes.data, size), size, size};
    af_buffer_free(&self.bytes);
    return (packed_example){chunk, make_items(&self, base, before)};
}

void packed_example_free(packed_example *example)
{
    af_buffer_free(&example->chunk);
    af_buffer_free(&example->items);
}
