/* The steps that rearrange, convert or check bytes. */
#ifndef AF_CODEC_FILTERS_FILTERS_H
#define AF_CODEC_FILTERS_FILTERS_H

#include "codec/step/step.h"

af_undo af_undo_byte_shuffle;
af_undo af_undo_bitshuffle;
af_undo af_undo_scaleoffset;
af_undo af_undo_astype;
af_undo af_undo_delta;
af_undo af_undo_scale;
af_undo af_undo_checksum; /* CRC-32C or Fletcher-32 */

/* From the first ten of the HDF5 filter's settings. False if they are not for numbers of that type.
 */
bool af_scaleoffset_codec(const unsigned *settings, annfeed_dtype dtype, af_codec *codec);

/* Sets the planes of a span, which has its dtype, to those of `count` shuffled items. */
void af_point_at_planes(af_span *span, const uint8_t *shuffled, size_t count);

/* Undo the shuffle of bytes or of bits into other memory of the same size. Whatever follows the
 * last item, or for bits the last eight, was not shuffled. The second overwrites `scratch`, also of
 * that size. */
void af_unshuffle_bytes(af_bytes shuffled, size_t item_size, uint8_t *target);
void af_unshuffle_bits(af_bytes shuffled, size_t item_size, uint8_t *scratch, uint8_t *target);

#endif
