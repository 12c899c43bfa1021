/* The AVX2 kernels of the packed codec. Unpacking is driven by tables, so that a change of width
 * from block to block seldom costs a branch: a shuffle brings each number's bytes into its lane,
 * and two more steps drop the bits around it. AVX2 cannot shift 16-bit lanes by different amounts,
 * so those are multiplied. */
#include "kernel/reduce.h"
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

#include "kernel/vector/unpack.h"

AF_AVX2 bool af_reduce_avx2(const uint8_t *items, annfeed_dtype dtype, size_t count,
                            af_reduced *result)
{
    return af_reduce(items, dtype, count, result);
}

/* For a vector of numbers. Eight of them take as many bytes as each has bits. */
typedef struct {
    _Alignas(32) uint8_t bytes[32];
    uint16_t masks[16];
    union {
        uint16_t factors[16];
        uint32_t shifts[8];
    };
} vector_layout;

static vector_layout narrow_layouts[17];
static vector_layout wide_layouts[33];

/* Both halves see the same 16 bytes. A number is masked, and moved down by keeping the high half
 * of a product, for which it must not start at bit 0 of its lane. */
static void lay_out_small(unsigned width, vector_layout *layout)
{
    for (unsigned i = 0; i < 16; i++) {
        unsigned shift = (i * width + 7) % 8 + 1;
        for (unsigned b = 0; b < 2; b++)
            layout->bytes[2 * i + b] = (uint8_t)((i * width + 7) / 8 + b - 1);
        layout->masks[i] = (uint16_t)(((1U << width) - 1) << shift);
        layout->factors[i] = (uint16_t)(1U << (16 - shift));
    }
}

/* Each half sees its own eight numbers. A number is moved to the top of its lane, then down. */
static void lay_out_narrow(unsigned width, vector_layout *layout)
{
    for (unsigned i = 0; i < 16; i++) {
        unsigned start = pick_bytes(2, width, i, layout->bytes);
        layout->factors[i] = (uint16_t)(1U << (16 - width - start));
    }
}

/* The same for 32-bit lanes. */
static void lay_out_wide(unsigned width, vector_layout *layout)
{
    for (unsigned i = 0; i < 8; i++)
        layout->shifts[i] = 32 - width - pick_bytes(4, width, i, layout->bytes);
}

__attribute__((constructor)) static void make_layouts(void)
{
    for (unsigned width = 1; width <= 32; width++) {
        if (width <= 8)
            lay_out_small(width, &narrow_layouts[width]);
        else if (width <= 16 && af_is_quick_width(2, width))
            lay_out_narrow(width, &narrow_layouts[width]);
        if (af_is_quick_width(4, width))
            lay_out_wide(width, &wide_layouts[width]);
    }
}

AF_AVX2 AF_SPECIALISED __m256i load(const void *bytes)
{
    return _mm256_loadu_si256(bytes);
}

AF_AVX2 AF_SPECIALISED __m256i load_halves(const void *low, const void *high)
{
    return _mm256_set_m128i(_mm_loadu_si128(high), _mm_loadu_si128(low));
}

AF_AVX2 AF_SPECIALISED void unpack_small(size_t length, const uint8_t *stream, size_t width,
                                         __m256i base, uint8_t *numbers)
{
    __m256i bytes = load(narrow_layouts[width].bytes);
    __m256i masks = load(narrow_layouts[width].masks);
    __m256i factors = load(narrow_layouts[width].factors);
#pragma GCC unroll 8
    for (size_t i = 0; i < length / 16; i++, stream += 2 * width) {
        __m256i lanes = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)stream));
        lanes = _mm256_and_si256(_mm256_shuffle_epi8(lanes, bytes), masks);
        lanes = _mm256_add_epi16(_mm256_mulhi_epu16(lanes, factors), base);
        _mm256_storeu_si256((void *)(numbers + 32 * i), lanes);
    }
}

AF_AVX2 AF_SPECIALISED void unpack_narrow(size_t length, const uint8_t *stream, size_t width,
                                          __m256i base, uint8_t *numbers)
{
    __m256i bytes = load(narrow_layouts[width].bytes);
    __m256i factors = load(narrow_layouts[width].factors);
    __m128i right = _mm_cvtsi32_si128(16 - (int)width);
#pragma GCC unroll 8
    for (size_t i = 0; i < length / 16; i++, stream += 2 * width) {
        __m256i lanes = _mm256_shuffle_epi8(load_halves(stream, stream + width), bytes);
        lanes = _mm256_srl_epi16(_mm256_mullo_epi16(lanes, factors), right);
        _mm256_storeu_si256((void *)(numbers + 32 * i), _mm256_add_epi16(lanes, base));
    }
}

AF_AVX2 AF_SPECIALISED void unpack_wide(size_t length, const uint8_t *stream, size_t width,
                                        __m256i base, uint8_t *numbers)
{
    __m256i bytes = load(wide_layouts[width].bytes);
    __m256i shifts = load(wide_layouts[width].shifts);
    __m128i right = _mm_cvtsi32_si128(32 - (int)width);
#pragma GCC unroll 16
    for (size_t i = 0; i < length / 8; i++, stream += width) {
        __m256i lanes = _mm256_shuffle_epi8(load_halves(stream, stream + width / 2), bytes);
        lanes = _mm256_srl_epi32(_mm256_sllv_epi32(lanes, shifts), right);
        _mm256_storeu_si256((void *)(numbers + 32 * i), _mm256_add_epi32(lanes, base));
    }
}

AF_AVX2 AF_SPECIALISED void unpack_block(size_t lane_size, size_t length, const uint8_t *stream,
                                         size_t width, uint32_t base, uint8_t *numbers)
{
    if (lane_size == 4)
        unpack_wide(length, stream, width, _mm256_set1_epi32((int32_t)base), numbers);
    else if (width <= 8)
        unpack_small(length, stream, width, _mm256_set1_epi16((int16_t)base), numbers);
    else
        unpack_narrow(length, stream, width, _mm256_set1_epi16((int16_t)base), numbers);
}

AF_AVX2 void af_unpack_avx2(const uint8_t *stream, const uint8_t *widths, uint32_t base,
                            const af_blocks *blocks)
{
    unpack_blocks(AF_BLOCK_NUMBERS, stream, widths, base, blocks);
}

AF_AVX2 void af_unpack_long_avx2(const uint8_t *stream, const uint8_t *widths, uint32_t base,
                                 const af_blocks *blocks)
{
    unpack_blocks(AF_LONG_BLOCK_NUMBERS, stream, widths, base, blocks);
}

/* Adds to each half of a vector a shuffle of it, given as two 64-bit words in which a byte of all
 * ones picks zero. */
AF_AVX2 AF_SPECIALISED __m256i add_shuffled(size_t lane_size, __m256i lanes, uint64_t low,
                                            uint64_t high)
{
    __m256i picks = _mm256_setr_epi64x((int64_t)low, (int64_t)high, (int64_t)low, (int64_t)high);
    __m256i shuffled = _mm256_shuffle_epi8(lanes, picks);
    return lane_size == 2 ? _mm256_add_epi16(lanes, shuffled) : _mm256_add_epi32(lanes, shuffled);
}

/* The running sums within each half of a vector. */
AF_AVX2 AF_SPECIALISED __m256i add_up_halves(size_t lane_size, __m256i lanes)
{
    if (lane_size == 2)
        lanes = add_shuffled(2, lanes, 0x0504ffff0100ffff, 0x0d0cffff0908ffff);
    if (lane_size == 2)
        lanes = add_shuffled(2, lanes, 0x03020302ffffffff, 0x0b0a0b0affffffff);
    else
        lanes = add_shuffled(4, lanes, 0x03020100ffffffff, 0x0b0a0908ffffffff);
    return add_shuffled(lane_size, lanes, UINT64_MAX,
                        lane_size == 2 ? 0x0706070607060706 : 0x0706050407060504);
}

AF_AVX2 AF_SPECIALISED __m128i add(size_t lane_size, __m128i a, __m128i b)
{
    return lane_size == 2 ? _mm_add_epi16(a, b) : _mm_add_epi32(a, b);
}

/* Only one addition for each half depends on the half before. */
AF_AVX2 AF_SPECIALISED void add_up(size_t lane_size, __m128i before, af_blocks blocks)
{
    __m256i last = lane_size == 2 ? _mm256_set1_epi16(0x0f0e) : _mm256_set1_epi32(0x0f0e0d0c);
    uint8_t *numbers = blocks.numbers;
    const uint8_t *end = numbers + blocks.block_count * AF_BLOCK_NUMBERS * lane_size;
#pragma GCC unroll 4
    for (; numbers < end; numbers += 32) {
        __m256i sums = add_up_halves(lane_size, load(numbers));
        __m256i totals = _mm256_shuffle_epi8(sums, last);
        _mm_storeu_si128((void *)numbers, add(lane_size, before, _mm256_castsi256_si128(sums)));
        before = add(lane_size, before, _mm256_castsi256_si128(totals));
        _mm_storeu_si128((void *)(numbers + 16),
                         add(lane_size, before, _mm256_extracti128_si256(sums, 1)));
        before = add(lane_size, before, _mm256_extracti128_si256(totals, 1));
    }
}

AF_AVX2 void af_add_up_avx2(uint32_t before, af_blocks blocks)
{
    if (blocks.lane_size == 2)
        add_up(2, _mm_set1_epi16((int16_t)before), blocks);
    else
        add_up(4, _mm_set1_epi32((int32_t)before), blocks);
}

AF_AVX2 void af_restore_missing_avx2(uint16_t stand_in, af_blocks blocks)
{
    af_restore_missing(stand_in, blocks);
}

AF_AVX2 void af_keep_low_bytes_avx2(af_blocks blocks)
{
    uint8_t *numbers = blocks.numbers;
    __m256i low = _mm256_set1_epi16(0xff);
    for (size_t i = 0; i < blocks.block_count * AF_BLOCK_NUMBERS; i += 32) {
        const uint8_t *lanes = numbers + 2 * i;
        __m256i bytes =
            _mm256_packus_epi16(_mm256_and_si256(load_halves(lanes, lanes + 32), low),
                                _mm256_and_si256(load_halves(lanes + 16, lanes + 48), low));
        _mm256_storeu_si256((void *)(numbers + i), bytes);
    }
}

#endif
