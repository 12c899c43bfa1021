#include "load/batch.h"

annfeed_status af_annotations_create(int64_t capacity, af_annotations **annotations,
                                     annfeed_error *error)
{
    AF_TRY(AF_NEW(*annotations, 1, error));
    return AF_NEW((*annotations)->rows, capacity, error);
}

void af_annotations_release(af_annotations *annotations)
{
    if (annotations && af_release(&annotations->references)) {
        annfeed_frame_free(annotations->obs);
        free(annotations->rows);
        free(annotations->codes);
        free(annotations);
    }
}

static size_t array_bytes(int64_t count, annfeed_dtype dtype)
{
    return af_round_up((size_t)count * annfeed_dtype_size(dtype), AF_BATCH_ALIGNMENT);
}

size_t af_batch_value_bytes(const annfeed_matrix *matrix)
{
    return array_bytes(matrix->nnz, matrix->dtype);
}

size_t af_batch_bytes(const annfeed_matrix *matrix)
{
    size_t values = af_batch_value_bytes(matrix);
    if (matrix->layout == ANNFEED_DENSE)
        return values;
    return values + array_bytes(matrix->nnz, matrix->indices_dtype) +
           array_bytes(matrix->shape[0] + 1, matrix->indptr_dtype);
}

void af_batch_place(annfeed_matrix *matrix, uint8_t *memory, af_row_slot *slots,
                    const int64_t *slot_of_row)
{
    uint8_t *values = matrix->values = memory;
    uint8_t *indices = memory + af_batch_value_bytes(matrix);
    size_t value_size = annfeed_dtype_size(matrix->dtype);
    size_t index_size = 0;
    if (matrix->layout != ANNFEED_DENSE) {
        index_size = annfeed_dtype_size(matrix->indices_dtype);
        matrix->indices = indices;
        matrix->indptr = indices + array_bytes(matrix->nnz, matrix->indices_dtype);
    }
    for (int64_t row = 0; row < matrix->shape[0]; row++) {
        af_row_slot *slot = &slots[slot_of_row[row]];
        slot->values = values;
        slot->indices = indices;
        values += (size_t)slot->length * value_size;
        indices += (size_t)slot->length * index_size;
    }
}

static void set_pointer(annfeed_matrix *matrix, int64_t row, int64_t value)
{
    if (matrix->indptr_dtype == ANNFEED_INT32)
        ((int32_t *)matrix->indptr)[row] = (int32_t)value;
    else
        ((int64_t *)matrix->indptr)[row] = value;
}

void af_batch_seal(annfeed_matrix *matrix, af_row_slot *slots, const int64_t *slot_of_row)
{
    size_t value_size = annfeed_dtype_size(matrix->dtype);
    size_t index_size = annfeed_dtype_size(matrix->indices_dtype);
    size_t nnz = 0;
    matrix->canonical = true;
    set_pointer(matrix, 0, 0);
    for (int64_t row = 0; row < matrix->shape[0]; row++) {
        af_row_slot *slot = &slots[slot_of_row[row]];
        uint8_t *values = (uint8_t *)matrix->values + nnz * value_size;
        size_t length = (size_t)slot->length;
        uint8_t *indices = (uint8_t *)matrix->indices + nnz * index_size;
        if (values != slot->values)
            slot->values = memmove(values, slot->values, length * value_size);
        if (indices != slot->indices)
            slot->indices = memmove(indices, slot->indices, length * index_size);
        nnz += length;
        set_pointer(matrix, row + 1, (int64_t)nnz);
        matrix->canonical &= !slot->unsorted;
    }
    matrix->nnz = (int64_t)nnz;
}

const annfeed_matrix *annfeed_batch_output(const annfeed_batch *batch, size_t index)
{
    return index < batch->output_count ? &batch->matrices[index] : NULL;
}

const annfeed_matrix *annfeed_batch_matrix(const annfeed_batch *batch)
{
    return batch->matrices;
}

const annfeed_matrix *annfeed_batch_array(const annfeed_batch *batch, size_t index)
{
    return index < batch->input_count - 1 ? &batch->matrices[index + 1] : NULL;
}

const int64_t *annfeed_batch_codes(const annfeed_batch *batch, size_t column)
{
    bool exists = column < batch->annotations->code_columns;
    return exists ? batch->matrices[batch->input_count + column].values : NULL;
}

const int64_t *annfeed_batch_rows(const annfeed_batch *batch)
{
    return batch->annotations->rows + batch->offset;
}

const annfeed_batch *annfeed_batch_control(const annfeed_batch *batch)
{
    return batch->control;
}

annfeed_window annfeed_batch_window(const annfeed_batch *batch)
{
    const af_annotations *annotations = batch->annotations;
    return (annfeed_window){batch->offset, annotations->row_count, annotations->rows,
                            annotations->obs};
}

void annfeed_batch_free(annfeed_batch *batch)
{
    for (annfeed_batch *control; batch; batch = control) {
        control = batch->control;
        af_slab_release(batch->slab);
        af_slab_release(batch->transformed);
        af_annotations_release(batch->annotations);
        free(batch);
    }
}
