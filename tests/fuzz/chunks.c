/* What the targets of the codecs share. Each decoding has a new decoder, so that its buffers have
 * no room to spare in which an overrun could hide. */
#include "base/random.h"
#include "codec/encoder.h"
#include "fuzz/fuzz.h"
#include "kernel/set.h"
#include "support/packed_chunks.h"

af_buffer fuzz_numbers(annfeed_dtype dtype, size_t count, bool ascending)
{
    af_buffer items = {0};
    fuzz_succeeds(af_buffer_resize(&items, count * annfeed_dtype_size(dtype), NULL));
    int64_t number = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t bound = i % 97 == 0 ? 5000 : i % 13 == 0 ? 40 : 2;
        number = (ascending ? number : 0) + 1 + af_random_below(1, i, bound);
        set_number(dtype, items.data, i, number);
    }
    return items;
}

af_buffer fuzz_encode(af_codec_kind codec, af_bytes items, annfeed_dtype dtype)
{
    af_encoding encoding = {{AF_BLOSC_LZ4}, 1};
    encoding.steps[0].kind = codec;
    af_encoder *encoder;
    af_buffer stored = {0};
    fuzz_succeeds(af_encoder_create(&encoder, NULL));
    fuzz_succeeds(af_encode(encoder, &encoding, items, dtype, &stored, NULL));
    af_encoder_free(encoder);
    return stored;
}

bool fuzz_decode(af_codec_kind codec, af_bytes stored, size_t size, af_buffer *decoded)
{
    af_codec_chain chain = {{{.kind = codec}}, 1};
    af_decoder *decoder;
    af_bytes bytes;
    fuzz_succeeds(af_decoder_create(&decoder, NULL));
    bool taken =
        af_decode(decoder, &(af_encoded){&chain, 0, stored, size}, &bytes, NULL) == ANNFEED_OK;
    if (taken) {
        fuzz_require(size == AF_SIZE_UNKNOWN || bytes.size == size);
        fuzz_append(decoded, bytes);
    }
    af_decoder_free(decoder);
    return taken;
}

typedef struct {
    af_encoded chunk;
    annfeed_dtype dtype;
    int64_t end;
} request;

/* With a `check`, the items are column indices, and become int32. */
static bool decode_spans(const request *wanted, af_index_check *check, af_buffer *items)
{
    af_output output = {.dtype = check ? ANNFEED_INT32 : wanted->dtype};
    size_t size = annfeed_dtype_size(output.dtype);
    af_decoder *decoder;
    fuzz_succeeds(af_buffer_resize_items(items, wanted->end, size, NULL));
    fuzz_succeeds(af_decoder_create(&decoder, NULL));
    annfeed_status status =
        af_decode_begin(decoder, &wanted->chunk, wanted->dtype, wanted->end, NULL);
    for (int64_t item = 0, count; status == ANNFEED_OK && item < wanted->end; item += count) {
        af_span span;
        status = (check ? af_decode_index_span : af_decode_span)(decoder, item, &span, NULL);
        if (status != ANNFEED_OK)
            break;
        fuzz_require(span.first <= item && item < span.first + span.count);
        count = af_min(span.first + span.count, wanted->end) - item;
        if (check)
            af_copy_indices(&span, item, count, items->data + (size_t)item * size, output, check);
        else
            af_copy_items(&span, item, count, items->data + (size_t)item * size, output);
    }
    af_decoder_free(decoder);
    return status == ANNFEED_OK;
}

static void compare_indices(const request *wanted, const af_buffer *items)
{
    af_index_check check = {.width = 1 << 20, .previous = -1};
    af_buffer indices = {0};
    af_buffer expected = {0};
    fuzz_require(decode_spans(wanted, &check, &indices));
    fuzz_succeeds(af_buffer_resize_items(&expected, wanted->end, sizeof(int64_t), NULL));
    af_cast(items->data, wanted->dtype, expected.data, ANNFEED_INT64, wanted->end);
    const int64_t *numbers = (const int64_t *)expected.data;
    bool out_of_range = false;
    for (int64_t i = 0; i < wanted->end && !out_of_range; i++) {
        out_of_range = numbers[i] < 0 || numbers[i] >= check.width;
        fuzz_require(check.out_of_range || ((const int32_t *)indices.data)[i] == numbers[i]);
    }
    fuzz_require(check.out_of_range == out_of_range);
    af_buffer_free(&indices);
    af_buffer_free(&expected);
}

/* Decoders differ in which damage they notice, but never in what they make of a chunk. */
bool fuzz_compare_decoders(af_codec_kind codec, af_bytes stored, annfeed_dtype dtype, size_t size,
                           int64_t end)
{
    af_codec_chain chain = {{{.kind = codec}}, 1};
    int64_t count = (int64_t)(size / annfeed_dtype_size(dtype));
    request wanted = {{&chain, 0, stored, size}, dtype, af_min(end, count)};
    af_buffer spans = {0};
    af_buffer portable = {0};
    af_buffer whole = {0};
    bool taken = decode_spans(&wanted, NULL, &spans);
    if (taken && af_dtype_is_integer(dtype))
        compare_indices(&wanted, &spans);
    const char *kernels = annfeed_kernels();
    af_use_kernels("portable");
    if (decode_spans(&wanted, NULL, &portable) && taken)
        fuzz_require(memcmp(spans.data, portable.data, spans.size) == 0);
    af_use_kernels(kernels);
    if (fuzz_decode(codec, stored, size, &whole) && taken)
        fuzz_require(memcmp(spans.data, whole.data, spans.size) == 0);
    af_buffer_free(&spans);
    af_buffer_free(&portable);
    af_buffer_free(&whole);
    return taken;
}
