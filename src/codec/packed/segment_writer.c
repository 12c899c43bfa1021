/* Writes segments of whole numbers, in plain loops that compilers vectorise. */
#include "codec/packed/segment.h"

/* What the choice of a width weighs, in fifths of a block's bytes for one bit. A short patch takes
 * a byte, and some time to apply. */
enum {
    BIT_COST = 5,
    SHORT_PATCH_COST = 2,
    LONG_PATCH_COST = 6,
    LENGTHS = 34, /* see af_measure_bits */
    BLOCK_PAIRS = AF_BLOCK_NUMBERS / 2,
};

typedef struct {
    size_t count;
    size_t blocks;
    af_reduced reduced; /* its spare room takes the addends of long patches */
    size_t short_count;
    size_t long_count;
    uint8_t codes[AF_MAX_SEGMENT_BLOCKS + 1];
    uint8_t widths[AF_MAX_SEGMENT_BLOCKS];
    uint16_t pairs[AF_MAX_SEGMENT_ITEMS / 2]; /* of lengths, as places in patch_costs */
    uint32_t patched[AF_MAX_SEGMENT_BLOCKS];  /* a bit for each number */
    uint8_t short_patches[AF_MAX_SEGMENT_ITEMS];
    uint16_t positions[AF_MAX_SEGMENT_ITEMS + 1];
} segment;

/* For two numbers of any lengths, in a block with each width code. */
static _Alignas(AF_WIDTH_CODES) uint8_t patch_costs[LENGTHS * LENGTHS * AF_WIDTH_CODES];
/* For the blocks themselves, in lanes of 2 and of 4 bytes, with the code in the low bits. */
static int16_t block_costs[2][AF_WIDTH_CODES];

static unsigned patch_cost(unsigned length, unsigned width)
{
    if (length <= width || width == 32)
        return 0;
    return length <= width + AF_PATCH_HIGH_BITS ? SHORT_PATCH_COST : LONG_PATCH_COST;
}

__attribute__((constructor)) static void work_out_costs(void)
{
    for (unsigned code = 0; code < AF_WIDTH_CODES; code++) {
        unsigned width = af_coded_width((uint8_t)code);
        for (unsigned pair = 0; pair < LENGTHS * LENGTHS; pair++)
            patch_costs[pair * AF_WIDTH_CODES + code] =
                (uint8_t)(patch_cost(pair % LENGTHS, width) + patch_cost(pair / LENGTHS, width));
        for (size_t wide = 0; wide < 2; wide++) {
            unsigned cost = af_is_quick_width(2 + 2 * wide, width) ? width * BIT_COST : 1000;
            block_costs[wide][code] = (int16_t)((cost + 1) * AF_WIDTH_CODES - 1 - code);
        }
    }
}

size_t af_segment_scratch_size(void)
{
    return sizeof(segment);
}

/* Weighs all widths at once, one in each lane of a vector. Of equals the widest wins. */
static uint8_t choose_code(const uint16_t *pairs, const int16_t *costs)
{
    typedef uint8_t lanes __attribute__((vector_size(AF_WIDTH_CODES), may_alias));
    lanes patches = {0};
#pragma GCC unroll 16
    for (size_t i = 0; i < BLOCK_PAIRS; i++)
        patches += *(const lanes *)&patch_costs[pairs[i]];
    uint8_t sums[AF_WIDTH_CODES];
    memcpy(sums, &patches, sizeof sums);
    int16_t least = INT16_MAX;
#pragma GCC unroll 1
    for (size_t code = 0; code < AF_WIDTH_CODES; code++) {
        int16_t key = (int16_t)(sums[code] * AF_WIDTH_CODES + costs[code]);
        least = (int16_t)(key < least ? key : least);
    }
    return (uint8_t)(AF_WIDTH_CODES - 1 - (uint16_t)least % AF_WIDTH_CODES);
}

#define EACH_BYTE 0x0101010101010101U

/* A bit for each of a block's numbers that is longer than `width`, eight at a time. */
static uint32_t find_longer(const uint8_t *lengths, unsigned width)
{
    uint32_t found = 0;
    for (unsigned i = 0; i < AF_BLOCK_NUMBERS; i += 8) {
        uint64_t tops = (af_load64(lengths + i) + (127 - width) * EACH_BYTE) & 128 * EACH_BYTE;
        found |= (uint32_t)(tops * 0x0002040810204081U >> 56) << i;
    }
    return width < 32 ? found : 0;
}

static void choose_widths(segment *part)
{
    const uint8_t *lengths = part->reduced.lengths;
    size_t blocks = part->blocks;
    for (size_t i = 0; i < blocks * BLOCK_PAIRS; i++) {
        uint16_t both = af_load16(&part->reduced.lengths[2 * i]);
        part->pairs[i] = (uint16_t)(((both & 255) + (both >> 8) * LENGTHS) * AF_WIDTH_CODES);
    }
    const int16_t *costs = block_costs[part->reduced.form.lanes == AF_LANES_INT32];
    for (size_t b = 0; b < blocks; b++)
        part->codes[b] = choose_code(part->pairs + b * BLOCK_PAIRS, costs);
    part->codes[blocks] = 0;
    for (size_t b = 0; b < blocks; b++)
        part->widths[b] = af_coded_width(part->codes[b]);
    for (size_t b = 0; b < blocks; b++)
        part->patched[b] = find_longer(lengths + b * AF_BLOCK_NUMBERS, part->widths[b]);
}

/* Lists the marked numbers. Most blocks have so few that taking a fixed count, some of them in
 * vain, is quicker than a branch that cannot be foreseen. */
static size_t list_patched(const segment *part, uint16_t *places)
{
    size_t count = 0;
    for (size_t b = 0; b < part->blocks; b++) {
        uint64_t bits = part->patched[b];
        do {
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++, bits &= bits - 1) {
                size_t place = (size_t)__builtin_ctzll(bits | 1ULL << AF_BLOCK_NUMBERS);
                places[count] = (uint16_t)(b * AF_BLOCK_NUMBERS + place);
                count += bits != 0;
            }
        } while (bits);
    }
    return count;
}

/* Puts the bits above each block's width in patches. */
static void make_patches(segment *part)
{
    size_t count = list_patched(part, part->positions);
    size_t shorts = 0, longs = 0, last = 0;
    for (size_t i = 0; i < count; i++) {
        size_t at = part->positions[i];
        unsigned width = part->widths[at / AF_BLOCK_NUMBERS];
        uint32_t high_bits = part->reduced.numbers[at] >> width;
        if (high_bits >> AF_PATCH_HIGH_BITS) {
            part->positions[longs] = (uint16_t)at;
            part->reduced.spare[longs++] = high_bits << width;
            continue;
        }
        for (; at - last > AF_MAX_PATCH_DISTANCE; last += AF_MAX_PATCH_DISTANCE)
            part->short_patches[shorts++] = AF_MAX_PATCH_DISTANCE; /* which adds nothing */
        part->short_patches[shorts++] =
            (uint8_t)(high_bits << AF_PATCH_DISTANCE_BITS | (at - last));
        last = at;
    }
    part->short_count = shorts;
    part->long_count = longs;
}

/* Each eight numbers, a byte each, are closed up in three steps. */
static uint8_t *pack_small(const uint8_t *bytes, unsigned width, uint8_t *stream)
{
    typedef uint64_t eights __attribute__((vector_size(16)));
#pragma GCC unroll 2
    for (size_t first = 0; first < AF_BLOCK_NUMBERS; first += sizeof(eights)) {
        eights bits;
        memcpy(&bits, bytes + first, sizeof bits);
        bits &= ((1U << width) - 1) * EACH_BYTE;
        bits = (bits & 0x00ff00ff00ff00ffU) | (bits & 0xff00ff00ff00ff00U) >> (8 - width);
        bits = (bits & 0x0000ffff0000ffffU) | (bits & 0xffff0000ffff0000U) >> (16 - 2 * width);
        bits = (bits & 0x00000000ffffffffU) | (bits & 0xffffffff00000000U) >> (32 - 4 * width);
        for (size_t i = 0; i < 2; i++, stream += width)
            memcpy(stream, &(uint64_t){bits[i]}, sizeof(uint64_t));
    }
    return stream;
}

static uint8_t *pack_wide(const uint32_t *numbers, unsigned width, uint8_t *stream)
{
    uint64_t bits = 0;
    for (unsigned i = 0, held = 0; i < AF_BLOCK_NUMBERS; i++) {
        bits |= (numbers[i] & (((uint64_t)1 << width) - 1)) << held;
        held += width;
        memcpy(stream, &bits, sizeof bits);
        stream += held / 8;
        bits >>= held / 8 * 8;
        held %= 8;
    }
    return stream;
}

/* May write up to 8 bytes past the blocks. */
static uint8_t *pack_blocks(const segment *part, uint8_t *stream)
{
    for (size_t b = 0; b < part->blocks; b++) {
        unsigned width = part->widths[b];
        size_t first = b * AF_BLOCK_NUMBERS;
        stream = width <= 8 ? pack_small(part->reduced.low_bytes + first, width, stream)
                            : pack_wide(part->reduced.numbers + first, width, stream);
    }
    return stream;
}

static uint8_t *put(uint8_t *target, const void *bytes, size_t size)
{
    memcpy(target, bytes, size);
    return target + size;
}

size_t af_segment_write(af_bytes items, annfeed_dtype dtype, void *scratch, uint8_t *target)
{
    segment *part = scratch;
    part->count = items.size / annfeed_dtype_size(dtype);
    part->blocks = af_round_up(part->count, AF_BLOCK_NUMBERS) / AF_BLOCK_NUMBERS;
    if (!af_kernels->reduce(items.data, dtype, part->count, &part->reduced))
        return 0;
    choose_widths(part);
    make_patches(part);
    size_t lane_size = af_lane_size(part->reduced.form.lanes);
    uint16_t form = (uint16_t)(part->long_count << AF_SEGMENT_FLAG_BITS |
                               (part->reduced.form.has_gaps ? AF_SEGMENT_HAS_GAPS : 0) |
                               part->reduced.form.lanes);
    uint8_t *end = put(target, &form, sizeof form);
    end = put(end, &part->reduced.form.base, lane_size);
    end = put(end, &part->reduced.form.before, lane_size);
    for (size_t b = 0; b < part->blocks; b += 2)
        *end++ = (uint8_t)(part->codes[b] + AF_WIDTH_CODES * part->codes[b + 1]);
    end = pack_blocks(part, end);
    end = put(end, part->positions, part->long_count * sizeof(uint16_t));
    for (size_t i = 0; i < part->long_count; i++)
        end = put(end, &part->reduced.spare[i], lane_size);
    return (size_t)(put(end, part->short_patches, part->short_count) - target);
}
