#include "codec/step/step.h"

#include <inttypes.h>

static annfeed_status fail_too_large(const af_step *step, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: the chunk decodes to more than %zu bytes",
                   step->name, step->size.limit);
}

annfeed_status af_step_check_size(const af_step *step, uint64_t size, annfeed_error *error)
{
    if (step->size.exact && size != step->size.limit)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "%s: the chunk decodes to %" PRIu64 " bytes, but should have %zu",
                       step->name, size, step->size.limit);
    return size <= step->size.limit ? ANNFEED_OK : fail_too_large(step, error);
}

/* Each figure is the longest match or run of the format, over the bytes that describe it. */
static uint64_t largest_output(af_codec_kind kind, uint64_t stored)
{
    switch (kind) {
    case AF_CODEC_LZF:
        return stored * (264 / 3);
    case AF_CODEC_LZ4:
        return stored * UINT8_MAX;
    case AF_CODEC_GZIP:
    case AF_CODEC_ZLIB:
        return stored * 258 * 4;
    case AF_CODEC_ZSTD:
        return stored * (128 * AF_KIB / 4);
    default:
        return UINT64_MAX;
    }
}

annfeed_status af_step_check_ratio(const af_step *step, af_codec_kind kind, size_t stored,
                                   uint64_t size, annfeed_error *error)
{
    if (size > largest_output(kind, stored))
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: %zu bytes cannot decode to %" PRIu64,
                       step->name, stored, size);
    return ANNFEED_OK;
}

annfeed_status af_scratch_resize(af_buffer *scratch, size_t size, annfeed_error *error)
{
    if (size > scratch->capacity)
        af_buffer_free(scratch);
    return af_buffer_resize(scratch, size, error);
}

annfeed_status af_step_reserve(const af_step *step, uint64_t size, annfeed_error *error)
{
    AF_TRY(af_step_check_size(step, size, error));
    return af_scratch_resize(step->output, (size_t)size, error);
}

static annfeed_status fail_expanding(const af_step *step, af_expand_result result,
                                     annfeed_error *error)
{
    return result == AF_EXPAND_NO_MEMORY ? af_fail_memory(error)
                                         : af_step_fail(step, error, AF_DAMAGED_STREAM);
}

annfeed_status af_step_expand(const af_step *step, af_expand *expand, af_bytes *bytes,
                              annfeed_error *error)
{
    size_t limit = step->size.limit;
    if (step->size.exact)
        AF_TRY(af_step_check_ratio(step, step->codec.kind, bytes->size, limit, error));
    size_t guess = af_max_size(step->output->capacity, 4 * bytes->size + 4 * AF_KIB);
    for (size_t room = step->size.exact ? limit : guess;; room *= 2) {
        room = af_min_size(room, limit);
        AF_TRY(af_scratch_resize(step->output, room, error));
        size_t size = room;
        af_expand_result result = expand(step->contexts, *bytes, step->output->data, &size);
        if (result == AF_EXPANDED) {
            *bytes = (af_bytes){step->output->data, size};
            return af_step_check_size(step, size, error);
        }
        if (result != AF_EXPAND_NEEDS_ROOM)
            return fail_expanding(step, result, error);
        if (room == limit)
            return fail_too_large(step, error);
        AF_TRY(af_step_check_ratio(step, step->codec.kind, bytes->size, room, error));
    }
}

annfeed_status af_step_expand_into(const af_step *step, af_expand *expand, af_bytes stream,
                                   uint8_t *target, size_t size, annfeed_error *error)
{
    size_t written = size;
    af_expand_result result = expand(step->contexts, stream, target, &written);
    return result == AF_EXPANDED && written == size ? ANNFEED_OK
                                                    : fail_expanding(step, result, error);
}
