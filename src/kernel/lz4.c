#include <lz4.h>

#include "kernel/set.h"

bool af_decode_lz4_portable(af_bytes stream, uint8_t *target, size_t size, bool whole)
{
    const char *source = (const char *)stream.data;
    int wanted = (int)size;
    if (whole)
        return LZ4_decompress_safe(source, (char *)target, (int)stream.size, wanted) == wanted;
    return LZ4_decompress_safe_partial(source, (char *)target, (int)stream.size, wanted, wanted) ==
           wanted;
}
