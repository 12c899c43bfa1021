/* Sorts a row's genes with a bitonic network, whose time does not depend on ties. It orders words
 * that hold an item's first number, the leading bits of its last, and the item. The few that this
 * leaves out of order are moved afterwards. Words are compared as doubles, as AVX2 has no minimum
 * of 64-bit integers. */
#include "kernel/tokens/loops.h"
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

enum {
    LANES = 4,
    BLOCK = 8,      /* vectors that are held in registers together */
    WORD_BITS = 61, /* the next bit is set, which makes a word a normal double */
    FIRST_BITS = 31,
    LOW_BITS = WORD_BITS - FIRST_BITS,
    MOST_ITEMS = 1 << 15,
};

#define STEP AF_AVX2 AF_SPECIALISED
#define UNROLLED _Pragma("GCC unroll 8")

STEP void exchange(__m256d *low, __m256d *high)
{
    __m256d least = _mm256_min_pd(*low, *high);
    *high = _mm256_max_pd(*low, *high);
    *low = least;
}

/* Compares a stretch with its mirror image. The upper half may stay reversed within each vector,
 * since later steps treat the lanes alike until they sort them. */
STEP void exchange_mirrored(__m256d *low, __m256d *high)
{
    *high = _mm256_permute4x64_pd(*high, 0x1b);
    exchange(low, high);
}

/* Sorts each of two vectors whose lanes are bitonic. */
STEP void finish_lanes(__m256d *a, __m256d *b)
{
    __m256d low = _mm256_permute2f128_pd(*a, *b, 0x20), high = _mm256_permute2f128_pd(*a, *b, 0x31);
    exchange(&low, &high);
    __m256d even = _mm256_unpacklo_pd(low, high), odd = _mm256_unpackhi_pd(low, high);
    exchange(&even, &odd);
    low = _mm256_unpacklo_pd(even, odd), high = _mm256_unpackhi_pd(even, odd);
    *a = _mm256_permute2f128_pd(low, high, 0x20), *b = _mm256_permute2f128_pd(low, high, 0x31);
}

/* Sorts each bitonic stretch of `size` vectors in a block. */
STEP void finish_block(__m256d *block, size_t size)
{
    UNROLLED
    for (size_t shift = 1; shift <= 3; shift++) {
        size_t stride = size >> shift;
        UNROLLED
        for (size_t i = 0; i < BLOCK; i++) {
            if (i & stride)
                exchange(&block[i - stride], &block[i]);
        }
    }
    UNROLLED
    for (size_t i = 0; i < BLOCK; i += 2)
        finish_lanes(&block[i], &block[i + 1]);
}

/* Sorts four vectors lane by lane, and then makes each of those columns a vector. */
STEP void sort_columns(__m256d *v)
{
    exchange(&v[0], &v[1]), exchange(&v[2], &v[3]);
    exchange(&v[0], &v[2]), exchange(&v[1], &v[3]);
    exchange(&v[1], &v[2]);
    __m256d a = _mm256_unpacklo_pd(v[0], v[1]), b = _mm256_unpackhi_pd(v[0], v[1]);
    __m256d c = _mm256_unpacklo_pd(v[2], v[3]), d = _mm256_unpackhi_pd(v[2], v[3]);
    v[0] = _mm256_permute2f128_pd(a, c, 0x20), v[1] = _mm256_permute2f128_pd(b, d, 0x20);
    v[2] = _mm256_permute2f128_pd(a, c, 0x31), v[3] = _mm256_permute2f128_pd(b, d, 0x31);
}

STEP void sort_block(__m256d *block)
{
    sort_columns(block);
    sort_columns(block + LANES);
    UNROLLED
    for (size_t shift = 0; shift < 3; shift++) {
        size_t half = (size_t)1 << shift;
        UNROLLED
        for (size_t i = 0; i < BLOCK; i++) {
            if (i & half)
                exchange_mirrored(&block[i ^ (2 * half - 1)], &block[i]);
        }
        finish_block(block, half);
    }
}

STEP void work_on_blocks(__m256d *vectors, size_t count, bool is_first)
{
    for (size_t first = 0; first < count; first += BLOCK) {
        __m256d block[BLOCK];
        UNROLLED
        for (size_t i = 0; i < BLOCK; i++)
            block[i] = vectors[first + i];
        if (is_first)
            sort_block(block);
        else
            finish_block(block, BLOCK);
        UNROLLED
        for (size_t i = 0; i < BLOCK; i++)
            vectors[first + i] = block[i];
    }
}

/* Each block that has the bit `stride` in its place meets one before it. Those that would make up a
 * power of two count as greatest, and so need no work. */
STEP void exchange_blocks(__m256d *vectors, size_t count, size_t stride, bool is_mirrored)
{
    for (size_t first = stride; first < count; first = (first + BLOCK) | stride) {
        __m256d *lows = vectors + (first ^ (is_mirrored ? 2 * stride - 1 : stride));
        UNROLLED
        for (size_t i = 0; i < BLOCK; i++) {
            __m256d *place = is_mirrored ? lows - i : lows + i;
            __m256d low = *place, high = vectors[first + i];
            if (is_mirrored)
                exchange_mirrored(&low, &high);
            else
                exchange(&low, &high);
            *place = low, vectors[first + i] = high;
        }
    }
}

AF_AVX2 static void sort_vectors(__m256d *vectors, size_t count)
{
    work_on_blocks(vectors, count, true);
    for (size_t half = BLOCK; half < count; half *= 2) {
        exchange_blocks(vectors, count, half, true);
        for (size_t stride = half / 2; stride >= BLOCK; stride /= 2)
            exchange_blocks(vectors, count, stride, false);
        work_on_blocks(vectors, count, false);
    }
}

/* False if that would take more than a few moves for each item. */
STEP bool put_right(const af_sort_by *by, const uint64_t *words, uint32_t *order, size_t count)
{
    const uint32_t *second = by->levels[1], *last = by->levels[2];
    size_t moves = 0;
    __extension__ unsigned __int128 greatest = 0, key;
    for (size_t i = 0; i < count; i++) {
        uint32_t item = order[i];
        key = words[i] >> LOW_BITS;
        key = key << 64 | (uint64_t)second[item] << 32 | last[item];
        if (__builtin_expect(key >= greatest, true)) {
            greatest = key;
            continue;
        }
        size_t at = i;
        for (; at > 0 && af_sorts_before(by, item, order[at - 1]); at--)
            order[at] = order[at - 1];
        order[at] = item;
        if ((moves += i - at) > 4 * count)
            return false;
    }
    return true;
}

STEP bool try_network(const af_sort_by *by, size_t count, uint32_t *order, uint64_t *words)
{
    const uint32_t *first = by->levels[0], *last = by->levels[2];
    uint32_t any_last = 0, differing = 0;
    for (size_t i = 0; i < count; i++) {
        any_last |= last[i];
        differing |= first[i] ^ first[0];
    }
    if (differing >> FIRST_BITS)
        return false;
    int item_bits = af_bit_length((uint32_t)count);
    int dropped = (int)af_max(af_bit_length(any_last) + item_bits - LOW_BITS, 0);
    const uint64_t normal = (uint64_t)1 << WORD_BITS; /* in the place of the bit that all share */
    for (uint32_t i = 0; i < (uint32_t)count; i++)
        order[i] = last[i] >> dropped << item_bits | i;
    for (size_t i = 0; i < count; i++)
        words[i] = normal | (uint64_t)first[i] << LOW_BITS | order[i];
    size_t padded = af_round_up(count, (size_t)LANES * BLOCK);
    for (size_t i = count; i < padded; i++)
        words[i] = 2 * normal;
    sort_vectors((__m256d *)words, padded / LANES);
    for (size_t i = 0; i < count; i++)
        order[i] = (uint32_t)words[i] & ((1U << item_bits) - 1);
    return put_right(by, words, order, count);
}

AF_AVX2 void af_sort_items_avx2(const af_sort_by *by, size_t count, uint32_t *order,
                                uint64_t *spare)
{
    if (count > MOST_ITEMS || !try_network(by, count, order, spare))
        af_sort_items_portable(by, count, order, spare);
}

#endif
