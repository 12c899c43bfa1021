/* Decodes every chunk of an array in full. The threads take a round of chunks at a time, whose
 * findings are then reported in order. */
#include <inttypes.h>

#include "base/dictionary.h"
#include "verify/verify.h"

enum {
    ROUND_CHUNKS = 1024,
    INDEX_STEP = 4096,
};

typedef struct {
    bool is_stored;
    uint64_t bytes;
    char *problem;
    bool is_unlocated; /* then all chunks of its shard may have the same problem */
} finding;

typedef struct {
    af_inspection *inspection;
    const af_subject *subject;
    af_array *array;
    af_dictionary unlocated; /* the problems of that kind that have been reported */
    int64_t first;           /* of the round */
    finding *findings;
    bool has_absent;
} scan;

static annfeed_status check_indices(const af_span *span, int64_t end, int64_t width,
                                    annfeed_error *error)
{
    int64_t indices[INDEX_STEP];
    af_index_check check = {.width = width, .previous = -1};
    end = af_min(end, span->first + span->count);
    for (int64_t item = span->first; item < end && !check.out_of_range; item += INDEX_STEP)
        af_copy_indices(span, item, af_min(INDEX_STEP, end - item), indices,
                        (af_output){.dtype = ANNFEED_INT64}, &check);
    if (check.out_of_range)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "it holds an index outside 0 to %" PRId64,
                       width - 1);
    return ANNFEED_OK;
}

static annfeed_status read_chunk(const scan *self, int64_t chunk, af_reader *reader,
                                 annfeed_error *error)
{
    const af_array *array = self->array;
    if (array->dtype == ANNFEED_STRING) {
        af_values_reset(&reader->gathered, ANNFEED_STRING);
        int64_t strings =
            array->ndim == 1 ? af_chunk_length(array, chunk) : af_stored_items(array, chunk);
        return af_reader_strings(reader, array, chunk, strings, &reader->gathered, error);
    }
    int64_t count = af_stored_items(array, chunk);
    AF_TRY(af_reader_open(reader, array, chunk, count, error));
    for (int64_t item = 0; item < count && reader->place.kind != AF_CHUNK_ABSENT;
         item = reader->span.first + reader->span.count) {
        AF_TRY(af_parallel_check(self->inspection->parallel, error));
        AF_TRY(af_reader_seek(reader, item, count, error));
        if (self->subject->index_width >= 0)
            AF_TRY(check_indices(&reader->span, af_chunk_length(array, chunk),
                                 self->subject->index_width, error));
    }
    return ANNFEED_OK;
}

static annfeed_status check_chunk(void *context, int64_t task, af_thread_tools *tools,
                                  annfeed_error *error)
{
    const scan *self = context;
    const af_array *array = self->array;
    af_reader *reader = &tools->reader;
    int64_t chunk = self->first + task;
    finding *found = &self->findings[task];
    annfeed_status status = read_chunk(self, chunk, reader, error);
    af_parallel_advance(self->inspection->parallel, 1);
    if (!af_is_damage(status)) {
        found->is_stored = reader->place.kind != AF_CHUNK_ABSENT;
        found->bytes =
            reader->place.kind == AF_CHUNK_FETCHED ? reader->stored.size : reader->place.size;
        return status;
    }
    found->is_unlocated =
        array->backend->locate(array, chunk, &reader->tally, &reader->place, NULL) != ANNFEED_OK;
    if (!found->is_unlocated)
        af_error_prepend(error, "chunk %" PRId64, chunk);
    return AF_KEEP(found->problem, af_format("%s: %s", array->label, error->message), error);
}

static bool has_checksum(const af_array *array)
{
    for (int i = 0; i < array->codecs.count; i++) {
        af_codec_kind kind = array->codecs.steps[i].kind;
        if (kind == AF_CODEC_CRC32C || kind == AF_CODEC_FLETCHER32 || kind == AF_CODEC_GZIP ||
            kind == AF_CODEC_ZLIB)
            return true;
    }
    return false;
}

static annfeed_status record(scan *self, const finding *found, annfeed_error *error)
{
    annfeed_verify_summary *summary = self->inspection->summary;
    if (found->is_stored) {
        summary->chunks++;
        summary->chunks_without_checksum += !has_checksum(self->array);
        summary->bytes += (int64_t)found->bytes;
    }
    self->has_absent |= !found->is_stored && !found->problem;
    if (!found->problem)
        return ANNFEED_OK;
    if (found->is_unlocated) {
        af_bytes text = af_text_bytes(found->problem);
        if (af_dictionary_find(&self->unlocated, text) >= 0)
            return ANNFEED_OK;
        AF_TRY(af_dictionary_add(&self->unlocated, text, NULL, error));
    }
    return af_verify_report(self->inspection, self->subject->path, found->problem, error);
}

static annfeed_status run_round(scan *self, int64_t count, annfeed_error *error)
{
    annfeed_status status;
    AF_TRY(AF_NEW(self->findings, count, error));
    AF_CHECK(af_parallel_run(self->inspection->parallel, count, check_chunk, self, error));
    for (int64_t i = 0; i < count; i++)
        AF_CHECK(record(self, &self->findings[i], error));
done:
    for (int64_t i = 0; i < count; i++)
        free(self->findings[i].problem);
    free(self->findings);
    return status;
}

annfeed_status af_verify_chunks(af_inspection *inspection, const af_subject *subject,
                                annfeed_error *error)
{
    annfeed_status status;
    scan self = {inspection, subject, .unlocated = {.keys = AF_STRINGS}};
    AF_CHECK(af_tree_array(inspection->location.tree, subject->path, "", &self.array, error));
    inspection->summary->arrays++;
    for (int64_t count = af_chunk_count(self.array); self.first < count; self.first += ROUND_CHUNKS)
        AF_CHECK(run_round(&self, af_min(ROUND_CHUNKS, count - self.first), error));
    if (self.has_absent && subject->index_width >= 0)
        status = af_names_add(&inspection->incomplete, self.array->label, error);
done:
    af_dictionary_free(&self.unlocated);
    af_array_free(self.array);
    return af_verify_judge(inspection, subject->path, status, error);
}
