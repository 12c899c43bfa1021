/* Writes packed chunks, in plain loops that compilers vectorise. */
#include "codec/packed/packed.h"

/* What the choice of a width weighs, in bits. A short patch takes 12, and some time to apply. */
enum {
    SHORT_PATCH_COST = 20,
    LONG_PATCH_COST = 40,
    MAX_DISTANCE = UINT8_MAX,
    /* More than a segment takes: no width costs more than full lanes, and bridges are few. */
    SEGMENT_ROOM = 6 * AF_PACKED_SEGMENT,
};

typedef struct {
    af_packed_segment header;
    size_t count;
    size_t last_patched;
    uint32_t numbers[AF_PACKED_SEGMENT];
    uint8_t widths[AF_PACKED_SEGMENT_BLOCKS];
    bool is_pair_open;
    uint8_t pairs[AF_PACKED_SEGMENT / 2][AF_PACKED_PAIR_BYTES];
    uint16_t positions[AF_PACKED_SEGMENT];
    uint32_t addends[AF_PACKED_SEGMENT];
} segment;

/* A case that converts integers to int32, and notes any that this changes. */
#define TAKE_INTEGERS(dtype, type, changed)                                                        \
    case dtype:                                                                                    \
        for (size_t i = 0; i < count; i++) {                                                       \
            type x;                                                                                \
            memcpy(&x, items + i * sizeof x, sizeof x);                                            \
            numbers[i] = (uint32_t)x;                                                              \
            differences |= (uint32_t)(changed);                                                    \
        }                                                                                          \
        break

/* Floats are compared by their bits, so that -0.0 is no whole number. What is too large to convert,
 * NaN included, becomes 0 first. */
#define TAKE_FLOATS(dtype, type, bits_type, two_to_31)                                             \
    case dtype:                                                                                    \
        for (size_t i = 0; i < count; i++) {                                                       \
            bits_type bits;                                                                        \
            bits_type restored;                                                                    \
            type x;                                                                                \
            memcpy(&bits, items + i * sizeof x, sizeof x);                                         \
            bits_type safe = bits & -(bits_type)((bits_type)(bits << 1) >> 1 < (two_to_31));       \
            memcpy(&x, &safe, sizeof x);                                                           \
            numbers[i] = (uint32_t)(int32_t)x;                                                     \
            x = (type)(int32_t)x;                                                                  \
            memcpy(&restored, &x, sizeof x);                                                       \
            differences |= restored != bits;                                                       \
        }                                                                                          \
        break

/* False unless each item is exactly an int32. */
static bool take_numbers(const uint8_t *restrict items, annfeed_dtype dtype, size_t count,
                         uint32_t *restrict numbers)
{
    uint32_t differences = 0;
    switch (dtype) {
    case ANNFEED_BOOL:
        TAKE_INTEGERS(ANNFEED_UINT8, uint8_t, 0);
        TAKE_INTEGERS(ANNFEED_INT8, int8_t, 0);
        TAKE_INTEGERS(ANNFEED_UINT16, uint16_t, 0);
        TAKE_INTEGERS(ANNFEED_INT16, int16_t, 0);
        TAKE_INTEGERS(ANNFEED_INT32, int32_t, 0);
        TAKE_INTEGERS(ANNFEED_UINT32, uint32_t, x >> 31);
        TAKE_INTEGERS(ANNFEED_INT64, int64_t, x != (int32_t)x);
        TAKE_INTEGERS(ANNFEED_UINT64, uint64_t, x >> 31 != 0);
        TAKE_FLOATS(ANNFEED_FLOAT32, float, uint32_t, 0x4f000000U);
        TAKE_FLOATS(ANNFEED_FLOAT64, double, uint64_t, 0x41e0000000000000U);
    default:
        return false;
    }
    return differences == 0;
}

/* Sets the lanes, the base that suits the numbers as they are, and whether gaps suit better. */
static void survey(segment *part)
{
    const int32_t *numbers = (const int32_t *)part->numbers;
    int32_t least = numbers[0];
    int32_t most = numbers[0];
    uint32_t rises = 0;
    for (size_t i = 1; i < part->count; i++) {
        least = numbers[i] < least ? numbers[i] : least;
        most = numbers[i] > most ? numbers[i] : most;
        rises += numbers[i] > numbers[i - 1];
    }
    bool is_int16 = least >= INT16_MIN && most <= INT16_MAX;
    part->header = (af_packed_segment){
        .lanes = least >= 0 && most <= UINT16_MAX ? AF_LANES_UINT16
                 : is_int16                       ? AF_LANES_INT16
                                                  : AF_LANES_INT32,
        .has_gaps = rises > part->count / 4 * 3,
        .base = (uint32_t)least,
    };
}

/* Leaves what the decoder adds the base to, with zeros to the end of the last block. */
static void reduce(segment *part)
{
    af_packed_segment *header = &part->header;
    uint32_t *numbers = part->numbers;
    size_t count = part->count;
    uint32_t mask = header->lanes == AF_LANES_INT32 ? UINT32_MAX : UINT16_MAX;
    if (header->has_gaps) {
        uint32_t *gaps = part->addends;
        uint32_t least = mask;
        for (size_t i = 1; i < count; i++) {
            gaps[i] = (numbers[i] - numbers[i - 1]) & mask;
            least = gaps[i] < least ? gaps[i] : least;
        }
        header->before = (numbers[0] - least) & mask;
        header->base = gaps[0] = least;
        memcpy(numbers, gaps, count * sizeof *gaps);
    }
    uint32_t base = header->base &= mask;
    for (size_t i = 0; i < count; i++)
        numbers[i] = (numbers[i] - base) & mask;
    memset(numbers + count, 0, (af_round_up(count, AF_BLOCK_NUMBERS) - count) * sizeof *numbers);
}

/* From a float's exponent; above 2^24 it may be one too many, which only sways the choice. */
static uint8_t measure_bits(const uint32_t *restrict numbers, uint8_t *restrict lengths)
{
    for (size_t i = 0; i < AF_BLOCK_NUMBERS; i++) {
        float half = (float)(int32_t)(numbers[i] >> 1) + 0.5F;
        lengths[i] = (uint8_t)((af_load32(&half) >> 23) - 125 - (numbers[i] == 0));
    }
    uint8_t longest = 0;
    for (size_t i = 0; i < AF_BLOCK_NUMBERS; i++)
        longest = lengths[i] > longest ? lengths[i] : longest;
    return longest;
}

static unsigned count_longer(const uint8_t *lengths, unsigned width)
{
    uint8_t count = 0;
    for (size_t i = 0; i < AF_BLOCK_NUMBERS; i++)
        count = (uint8_t)(count + ((int8_t)lengths[i] > (int8_t)width));
    return count;
}

static unsigned choose_width(const uint32_t *numbers, size_t lane_size)
{
    uint8_t lengths[AF_BLOCK_NUMBERS];
    unsigned longest = measure_bits(numbers, lengths);
    unsigned best = longest < 32 ? longest : 32;
    while (!af_is_quick_width(lane_size, best))
        best++;
    unsigned least_cost = best * AF_BLOCK_NUMBERS;
    for (unsigned width = best; width-- > 0;) {
        unsigned cost = count_longer(lengths, width) * SHORT_PATCH_COST;
        if (cost >= least_cost)
            break;
        cost += width * AF_BLOCK_NUMBERS;
        if (longest > width + AF_PACKED_HIGH_BITS)
            cost += count_longer(lengths, width + AF_PACKED_HIGH_BITS) *
                    (LONG_PATCH_COST - SHORT_PATCH_COST);
        if (cost < least_cost && af_is_quick_width(lane_size, width)) {
            least_cost = cost;
            best = width;
        }
    }
    return best;
}

static void add_short_patch(segment *part, size_t at, uint32_t high_bits)
{
    uint8_t distance = (uint8_t)(at - part->last_patched);
    if (part->is_pair_open) {
        uint8_t *pair = part->pairs[part->header.short_pairs - 1];
        pair[1] = distance;
        pair[2] |= (uint8_t)(high_bits << AF_PACKED_HIGH_BITS);
    } else {
        memcpy(part->pairs[part->header.short_pairs++],
               (uint8_t[]){distance, 0, (uint8_t)high_bits}, AF_PACKED_PAIR_BYTES);
    }
    part->is_pair_open = !part->is_pair_open;
    part->last_patched = at;
}

/* Moves the bits above the block's width to patches. */
static void patch_block(segment *part, size_t first, unsigned width)
{
    uint8_t wide[AF_BLOCK_NUMBERS];
    size_t count = 0;
    uint32_t limit = (uint32_t)(((uint64_t)1 << width) - 1);
    for (size_t i = 0; i < AF_BLOCK_NUMBERS; i++) {
        wide[count] = (uint8_t)i;
        count += part->numbers[first + i] > limit;
    }
    for (size_t i = 0; i < count; i++) {
        size_t at = first + wide[i];
        uint32_t number = part->numbers[at];
        part->numbers[at] &= limit;
        if (number >> width > AF_PACKED_HIGH_MASK) {
            part->positions[part->header.long_patches] = (uint16_t)at;
            part->addends[part->header.long_patches++] = number & ~limit;
            continue;
        }
        while (at - part->last_patched > MAX_DISTANCE) /* bridged by patches that add nothing */
            add_short_patch(part, part->last_patched + MAX_DISTANCE, 0);
        add_short_patch(part, at, number >> width);
    }
}

/* May write up to 8 bytes past the block. */
static uint8_t *pack_block(const uint32_t *numbers, unsigned width, uint8_t *stream)
{
    if (width <= 8) {
        for (size_t first = 0; width > 0 && first < AF_BLOCK_NUMBERS; first += 8, stream += width) {
            uint64_t bits = 0;
#pragma GCC unroll 8
            for (size_t i = 8; i-- > 0;)
                bits = bits << width | numbers[first + i];
            memcpy(stream, &bits, sizeof bits);
        }
        return stream;
    }
    uint64_t bits = 0;
    for (unsigned i = 0, held = 0; i < AF_BLOCK_NUMBERS; i++) {
        bits |= (uint64_t)numbers[i] << held;
        held += width;
        memcpy(stream, &bits, sizeof bits);
        stream += held / 8;
        bits >>= held / 8 * 8;
        held %= 8;
    }
    return stream;
}

static uint8_t *put(uint8_t *target, const void *bytes, size_t size)
{
    memcpy(target, bytes, size);
    return target + size;
}

/* Returns where the segment ends. */
static uint8_t *write_segment(segment *part, uint8_t *target)
{
    survey(part);
    reduce(part);
    const af_packed_segment *header = &part->header;
    size_t lane_size = af_lane_size(header->lanes);
    size_t blocks = af_round_up(part->count, AF_BLOCK_NUMBERS) / AF_BLOCK_NUMBERS;
    part->last_patched = 0;
    part->is_pair_open = false;
    for (size_t b = 0; b < blocks; b++) {
        part->widths[b] = (uint8_t)choose_width(part->numbers + b * AF_BLOCK_NUMBERS, lane_size);
        patch_block(part, b * AF_BLOCK_NUMBERS, part->widths[b]);
    }
    target = put(target, header, sizeof *header);
    target = put(target, part->widths, blocks);
    target = put(target, part->pairs, (size_t)header->short_pairs * AF_PACKED_PAIR_BYTES);
    target = put(target, part->positions, header->long_patches * sizeof(uint16_t));
    for (size_t i = 0; i < header->long_patches; i++)
        target = put(target, &part->addends[i], lane_size);
    for (size_t b = 0; b < blocks; b++)
        target = pack_block(part->numbers + b * AF_BLOCK_NUMBERS, part->widths[b], target);
    return target;
}

/* Appends the body, unless an item is no whole number or the body would not be the smaller. */
static annfeed_status write_body(af_bytes items, annfeed_dtype dtype, segment *part,
                                 af_buffer *output, bool *packed, annfeed_error *error)
{
    size_t item_size = annfeed_dtype_size(dtype);
    size_t count = items.size / item_size;
    size_t segments = af_round_up(count, AF_PACKED_SEGMENT) / AF_PACKED_SEGMENT;
    size_t table = output->size;
    size_t start = table + segments * AF_PACKED_END_BYTES;
    size_t end = start;
    for (size_t number = 0; number < segments; number++) {
        size_t first = number * AF_PACKED_SEGMENT;
        part->count = af_min_size(count - first, AF_PACKED_SEGMENT);
        if (!take_numbers(items.data + first * item_size, dtype, part->count, part->numbers))
            return ANNFEED_OK;
        AF_TRY(af_buffer_resize(output, end + SEGMENT_ROOM, error));
        end = (size_t)(write_segment(part, output->data + end) - output->data);
        if (end - table >= items.size)
            return ANNFEED_OK;
        af_store32(output->data + table + number * AF_PACKED_END_BYTES, end - start);
    }
    static const uint8_t slack[AF_UNPACK_SLACK];
    output->size = end;
    *packed = true;
    return af_buffer_append(output, slack, sizeof slack, error);
}

annfeed_status af_packed_write(af_bytes items, annfeed_dtype dtype, af_buffer *scratch,
                               af_buffer *output, bool *packed, annfeed_error *error)
{
    size_t item_size = annfeed_dtype_size(dtype);
    af_packed_header header = {.item_kind = (uint8_t)af_dtype_kind(dtype),
                               .item_size = (uint8_t)item_size,
                               .count = (uint32_t)(items.size / item_size)};
    size_t start = output->size;
    AF_TRY(af_buffer_append(output, &header, sizeof header, error));
    *packed = false;
    if (af_can_pack(dtype)) {
        AF_TRY(af_scratch_resize(scratch, sizeof(segment), error));
        AF_TRY(write_body(items, dtype, (segment *)scratch->data, output, packed, error));
    }
    if (*packed)
        output->data[start + offsetof(af_packed_header, method)] = AF_PACKED_WHOLE_NUMBERS;
    else
        output->size = start + sizeof header;
    return ANNFEED_OK;
}
