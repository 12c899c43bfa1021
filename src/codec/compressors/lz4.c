/* LZ4 blocks, and the two framings put around them. */
#include <limits.h>

#include "codec/compressors/compressors.h"

bool af_lz4_decode(af_bytes stream, uint8_t *target, size_t size, bool whole)
{
    return stream.size <= INT_MAX && size <= INT_MAX &&
           af_kernels->decode_lz4(stream, target, size, whole);
}

af_expand_result af_expand_lz4(af_contexts *contexts, af_bytes stream, uint8_t *target,
                               size_t *size) // NOLINT(readability-non-const-parameter)
{
    (void)contexts;
    return af_lz4_decode(stream, target, *size, true) ? AF_EXPANDED : AF_EXPAND_DAMAGED;
}

/* Zeros are one literal, a match at distance 1 whose length goes on in steps of 255, and five
 * literals. */
static const uint8_t ZEROS_START[] = {0x1f, 0, 1, 0};
static const uint8_t ZEROS_END[] = {0x50, 0, 0, 0, 0, 0};

typedef struct {
    size_t steps;
    uint8_t remainder;
    size_t stream_size; /* SIZE_MAX if there are too few zeros for a step */
} zero_run;

static zero_run plan_zeros(size_t size)
{
    const size_t implied = 1 + (4 + 15) + 5;
    if (size < implied + UINT8_MAX)
        return (zero_run){.stream_size = SIZE_MAX};
    size_t steps = (size - implied) / UINT8_MAX;
    return (zero_run){steps, (uint8_t)((size - implied) % UINT8_MAX),
                      sizeof ZEROS_START + steps + 1 + sizeof ZEROS_END};
}

bool af_lz4_is_zeros(af_bytes stream, size_t size)
{
    zero_run run = plan_zeros(size);
    if (stream.size != run.stream_size)
        return false;
    const uint8_t *length = stream.data + sizeof ZEROS_START;
    return memcmp(stream.data, ZEROS_START, sizeof ZEROS_START) == 0 && length[0] == UINT8_MAX &&
           memcmp(length, length + 1, run.steps - 1) == 0 && length[run.steps] == run.remainder &&
           memcmp(length + run.steps + 1, ZEROS_END, sizeof ZEROS_END) == 0;
}

size_t af_lz4_write_zeros(size_t size, uint8_t *target, size_t room)
{
    zero_run run = plan_zeros(size);
    if (run.stream_size > room)
        return 0;
    uint8_t *length = target + sizeof ZEROS_START;
    memcpy(target, ZEROS_START, sizeof ZEROS_START);
    memset(length, UINT8_MAX, run.steps);
    length[run.steps] = run.remainder;
    memcpy(length + run.steps + 1, ZEROS_END, sizeof ZEROS_END);
    return run.stream_size;
}

static annfeed_status reserve(const af_step *step, af_bytes stream, uint64_t size,
                              annfeed_error *error)
{
    AF_TRY(af_step_check_size(step, size, error));
    AF_TRY(af_step_check_ratio(step, AF_CODEC_LZ4, stream.size, size, error));
    return af_scratch_resize(step->output, (size_t)size, error);
}

annfeed_status af_undo_lz4(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    if (bytes->size < 4)
        return af_step_fail(step, error, "the header is cut short");
    uint32_t size = af_load32(af_take(bytes, 4).data);
    AF_TRY(reserve(step, *bytes, size, error));
    if (!af_lz4_decode(*bytes, step->output->data, step->output->size, true))
        return af_step_fail(step, error, AF_DAMAGED_STREAM);
    *bytes = af_buffer_bytes(step->output);
    return ANNFEED_OK;
}

annfeed_status af_undo_lz4_hdf5(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    if (bytes->size < 12)
        return af_step_fail(step, error, "the header is cut short");
    uint64_t total = af_load_big64(af_take(bytes, 8).data);
    size_t block_size = af_load_big32(af_take(bytes, 4).data);
    AF_TRY(reserve(step, *bytes, total, error));
    if (block_size == 0 && total > 0)
        return af_step_fail(step, error, "the block size is zero");
    for (size_t done = 0; done < total; done += block_size) {
        size_t size = af_min_size(block_size, total - done);
        size_t stored = bytes->size < 4 ? SIZE_MAX : af_load_big32(af_take(bytes, 4).data);
        if (stored > bytes->size)
            return af_step_fail(step, error, "a block is cut short");
        af_bytes block = af_take(bytes, stored);
        uint8_t *target = step->output->data + done;
        if (stored == size)
            memcpy(target, block.data, size);
        else if (!af_lz4_decode(block, target, size, true))
            return af_step_fail(step, error, AF_DAMAGED_STREAM);
    }
    *bytes = af_buffer_bytes(step->output);
    return ANNFEED_OK;
}
