/* The AVX2 kernels of the packed codec. Unpacking is driven by tables, so that a change of width
 * from block to block costs no branch: a shuffle brings each number's bytes into its lane, a left
 * shift drops the bits above it, and a right shift those below. */
#include "kernel/internal.h"
#include "kernel/unpack.h"

#ifdef __x86_64__

#include <immintrin.h>

#define AF_AVX2 __attribute__((target("avx2")))

/* For a group of eight numbers, which take as many bytes as each has bits. */
typedef struct {
    _Alignas(32) uint8_t bytes[32];
    union {
        uint16_t factors[16]; /* AVX2 cannot shift 16-bit lanes by different amounts */
        uint32_t shifts[8];
    } left;
} group_layout;

static group_layout narrow_layouts[17]; /* the same group twice */
static group_layout wide_layouts[33];   /* the upper half is loaded from byte width / 2 on */

__attribute__((constructor)) static void make_layouts(void)
{
    for (unsigned width = 1; width <= 32; width++) {
        for (unsigned i = 0; width <= 16 && af_is_quick_width(2, width) && i < 16; i++) {
            unsigned bit = i % 8 * width;
            for (unsigned b = 0; b < 2; b++)
                narrow_layouts[width].bytes[2 * i + b] = (uint8_t)(bit / 8 + b);
            narrow_layouts[width].left.factors[i] = (uint16_t)(1U << (16 - width - bit % 8));
        }
        for (unsigned i = 0; af_is_quick_width(4, width) && i < 8; i++) {
            unsigned bit = i * width - (i < 4 ? 0 : width / 2 * 8);
            for (unsigned b = 0; b < 4; b++)
                wide_layouts[width].bytes[4 * i + b] = (uint8_t)(bit / 8 + b);
            wide_layouts[width].left.shifts[i] = 32 - width - bit % 8;
        }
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

AF_AVX2 AF_SPECIALISED void unpack_narrow(const uint8_t *stream, size_t width, __m256i base,
                                          uint8_t *numbers)
{
    __m256i bytes = load(narrow_layouts[width].bytes);
    __m256i factors = load(narrow_layouts[width].left.factors);
    __m128i right = _mm_cvtsi32_si128(16 - (int)width);
#pragma GCC unroll 8
    for (size_t i = 0; i < AF_BLOCK_NUMBERS / 16; i++, stream += 2 * width) {
        __m256i lanes = _mm256_shuffle_epi8(load_halves(stream, stream + width), bytes);
        lanes = _mm256_srl_epi16(_mm256_mullo_epi16(lanes, factors), right);
        _mm256_storeu_si256((void *)(numbers + 32 * i), _mm256_add_epi16(lanes, base));
    }
}

AF_AVX2 AF_SPECIALISED void unpack_wide(const uint8_t *stream, size_t width, __m256i base,
                                        uint8_t *numbers)
{
    __m256i bytes = load(wide_layouts[width].bytes);
    __m256i shifts = load(wide_layouts[width].left.shifts);
    __m128i right = _mm_cvtsi32_si128(32 - (int)width);
#pragma GCC unroll 16
    for (size_t i = 0; i < AF_BLOCK_NUMBERS / 8; i++, stream += width) {
        __m256i lanes = _mm256_shuffle_epi8(load_halves(stream, stream + width / 2), bytes);
        lanes = _mm256_srl_epi32(_mm256_sllv_epi32(lanes, shifts), right);
        _mm256_storeu_si256((void *)(numbers + 32 * i), _mm256_add_epi32(lanes, base));
    }
}

AF_AVX2 AF_SPECIALISED size_t unpack_quick(size_t lane_size, const uint8_t **stream,
                                           const uint8_t *widths, __m256i base, af_blocks blocks)
{
    const uint8_t *next = *stream;
    size_t done = 0;
    for (; done < blocks.block_count && af_is_quick_width(lane_size, widths[done]); done++) {
        uint8_t *numbers = (uint8_t *)blocks.numbers + done * AF_BLOCK_NUMBERS * lane_size;
        size_t width = widths[done];
        if (lane_size == 2)
            unpack_narrow(next, width, base, numbers);
        else
            unpack_wide(next, width, base, numbers);
        next += width * AF_BLOCK_BYTES_PER_BIT;
    }
    *stream = next;
    return done;
}

AF_AVX2 size_t af_unpack_avx2(const uint8_t **stream, const uint8_t *widths, uint32_t base,
                              af_blocks blocks)
{
    if (blocks.lane_size == 2)
        return unpack_quick(2, stream, widths, _mm256_set1_epi16((int16_t)base), blocks);
    return unpack_quick(4, stream, widths, _mm256_set1_epi32((int32_t)base), blocks);
}

/* The running sums within each half of a vector. */
AF_AVX2 AF_SPECIALISED __m256i add_up_halves(size_t lane_size, __m256i lanes)
{
    if (lane_size == 4) {
        lanes = _mm256_add_epi32(lanes, _mm256_slli_epi64(lanes, 32));
        __m256i lower = _mm256_set1_epi64x(0x0706050407060504);
        return _mm256_add_epi32(
            lanes,
            _mm256_shuffle_epi8(lanes, _mm256_blend_epi32(_mm256_set1_epi8(-1), lower, 0xcc)));
    }
    lanes = _mm256_add_epi16(lanes, _mm256_slli_epi64(lanes, 16));
    lanes = _mm256_add_epi16(lanes, _mm256_slli_epi64(lanes, 32));
    __m256i lower = _mm256_set1_epi16(0x0706);
    return _mm256_add_epi16(
        lanes, _mm256_shuffle_epi8(lanes, _mm256_blend_epi32(_mm256_set1_epi8(-1), lower, 0xcc)));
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
