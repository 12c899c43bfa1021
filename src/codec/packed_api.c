#include "annfeed/packed.h"

#include "codec/encoder.h"

_Static_assert(ANNFEED_ANY_SIZE == AF_SIZE_UNKNOWN, "sizes are passed on as they are");

static const af_encoding PACKED = {{{.kind = AF_CODEC_PACKED}}, 1};

struct annfeed_packer {
    af_encoder *encoder;
    af_decoder *decoder;
    af_buffer chunk;
};

annfeed_status annfeed_packer_create(annfeed_packer **packer, annfeed_error *error)
{
    AF_TRY(AF_NEW(*packer, 1, error));
    annfeed_status status;
    AF_CHECK(af_encoder_create(&(*packer)->encoder, error));
    AF_CHECK(af_decoder_create(&(*packer)->decoder, error));
    return ANNFEED_OK;
done:
    annfeed_packer_free(*packer);
    *packer = NULL;
    return status;
}

void annfeed_packer_free(annfeed_packer *packer)
{
    if (!packer)
        return;
    af_encoder_free(packer->encoder);
    af_decoder_free(packer->decoder);
    af_buffer_free(&packer->chunk);
    free(packer);
}

/* An empty input may come without a pointer. */
static af_bytes internal(annfeed_bytes bytes)
{
    return (af_bytes){bytes.size > 0 ? bytes.data : (const void *)"", bytes.size};
}

annfeed_status annfeed_pack(annfeed_packer *packer, annfeed_bytes items, annfeed_dtype dtype,
                            annfeed_bytes *chunk, annfeed_error *error)
{
    *chunk = (annfeed_bytes){0};
    if ((unsigned)dtype >= ANNFEED_STRING)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "only numbers can be packed; give other data as uint8");
    if (items.size % annfeed_dtype_size(dtype) != 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%zu bytes are not a whole number of %s values", items.size,
                       annfeed_dtype_name(dtype));
    packer->chunk.size = 0;
    AF_TRY(af_encode(packer->encoder, &PACKED, internal(items), dtype, &packer->chunk, error));
    *chunk = (annfeed_bytes){packer->chunk.data, packer->chunk.size};
    return ANNFEED_OK;
}

annfeed_status annfeed_unpack(annfeed_packer *packer, annfeed_bytes chunk, size_t size,
                              annfeed_bytes *items, annfeed_error *error)
{
    *items = (annfeed_bytes){0};
    af_codec_chain chain = af_encoding_chain(&PACKED);
    af_encoded encoded = {.chain = &chain, .stored = internal(chunk), .decoded_size = size};
    af_bytes decoded;
    AF_TRY(af_decode(packer->decoder, &encoded, &decoded, error));
    *items = (annfeed_bytes){decoded.data, decoded.size};
    return ANNFEED_OK;
}
