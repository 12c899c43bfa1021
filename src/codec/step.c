#include "codec/step.h"

#include <inttypes.h>

static annfeed_status fail_too_large(const af_step *step, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: the chunk decodes to more than %zu bytes",
                   af_codec_name(step->codec.kind), step->size.limit);
}

annfeed_status af_step_check_size(const af_step *step, uint64_t size, annfeed_error *error)
{
    if (step->size.exact && size != step->size.limit)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "%s: the chunk decodes to %" PRIu64 " bytes, but should have %zu",
                       af_codec_name(step->codec.kind), size, step->size.limit);
    return size <= step->size.limit ? ANNFEED_OK : fail_too_large(step, error);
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
