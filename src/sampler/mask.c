#include "sampler/mask.h"

#include "base/arithmetic.h"
#include "base/memory.h"
#include "base/sort.h"

enum {
    WORD_BITS = 64,
    BLOCK_WORDS = 8,
    BLOCK_BITS = WORD_BITS * BLOCK_WORDS
};

annfeed_status af_mask_create(const uint8_t *members, int64_t first_row, int64_t end_row,
                              af_mask *mask, annfeed_error *error)
{
    int64_t length = end_row - first_row;
    *mask = (af_mask){.first_row = first_row, .count = members ? 0 : length};
    if (!members)
        return ANNFEED_OK;
    mask->block_count = af_divide_up(length, BLOCK_BITS);
    AF_TRY(AF_NEW(mask->words, mask->block_count * BLOCK_WORDS, error));
    AF_TRY(AF_NEW(mask->ranks, mask->block_count, error));
    for (int64_t i = 0; i < length; i++) {
        bool is_member = members[first_row + i] != 0;
        if (i % BLOCK_BITS == 0)
            mask->ranks[i / BLOCK_BITS] = mask->count;
        mask->words[i / WORD_BITS] |= (uint64_t)is_member << (i % WORD_BITS);
        mask->count += is_member;
    }
    return ANNFEED_OK;
}

void af_mask_free(af_mask *mask)
{
    free(mask->words);
    free(mask->ranks);
    *mask = (af_mask){0};
}

void af_mask_select(const af_mask *mask, int64_t first, int64_t count, int64_t *rows)
{
    if (!mask->words) {
        af_count_from(mask->first_row + first, count, rows);
        return;
    }
    /* Block by block, so that long gaps cost a search and not a walk. */
    for (int64_t end = first + count; first < end;) {
        int64_t block = af_find_interval(mask->ranks, mask->block_count, first);
        int64_t rank = mask->ranks[block];
        for (int64_t word = block * BLOCK_WORDS; word < (block + 1) * BLOCK_WORDS; word++) {
            for (uint64_t bits = mask->words[word]; bits && rank < end; bits &= bits - 1) {
                if (rank++ >= first)
                    *rows++ = mask->first_row + word * WORD_BITS + __builtin_ctzll(bits);
            }
        }
        first = rank;
    }
}
