#include "join/matrices/measured.h"

#include "array/gather.h"
#include "base/random.h"
#include "base/sort.h"
#include "mudata/view.h"

#define MOST_KEPT_BYTES (64 * AF_MIB)

enum {
    BLOCK_ROWS = 4096
};

/* The sets of a part without a table. */
enum {
    OWN_GENES,
    NO_GENES, /* of a cell that lacks the modality */
};

typedef struct {
    size_t part;
    int64_t stored; /* the row of its collection's table, or one of those; -1 is like OWN_GENES */
} set_origin;

static annfeed_status make_set(af_reader *reader, const af_measured *measured, set_origin origin,
                               af_buffer *own, af_buffer *genes, annfeed_error *error)
{
    const af_gene_sets *stored = &measured->parts[origin.part].stored;
    const af_stack_part *part = &measured->x->x.parts[origin.part];
    bool is_stored = stored->measured && origin.stored >= 0;
    if (is_stored)
        AF_TRY(af_gene_set_read(reader, stored, origin.stored, own, error));
    AF_TRY(af_buffer_resize(genes, (size_t)measured->x->x.about.shape[1], error));
    memset(genes->data, 0, genes->size);
    if (!is_stored && origin.stored == NO_GENES)
        return ANNFEED_OK;
    for (int64_t i = 0; i < part->matrix->about.shape[1]; i++) {
        int64_t target = part->genes ? part->genes->targets[i] : i;
        if (target >= 0)
            genes->data[target] |= !is_stored || own->data[i];
    }
    return ANNFEED_OK;
}

int32_t af_measured_set_count(const af_measured *measured)
{
    return (int32_t)(measured->origins.size / sizeof(set_origin));
}

static annfeed_status number_set(af_reader *reader, af_measured *measured, set_origin origin,
                                 int32_t *number, annfeed_error *error)
{
    AF_TRY(make_set(reader, measured, origin, &measured->own, &measured->joined, error));
    af_bytes set = af_buffer_bytes(&measured->joined);
    const uint64_t fingerprint[] = {af_hash(0, set), af_hash(1, set)};
    AF_TRY(af_dictionary_add(&measured->fingerprints,
                             (af_bytes){(const uint8_t *)fingerprint, sizeof fingerprint}, number,
                             error));
    if (*number < af_measured_set_count(measured))
        return ANNFEED_OK;
    return af_buffer_append(&measured->origins, &origin, sizeof origin, error);
}

/* As the datasets of one collection do, and plain inputs with one list of genes. */
static bool has_sets_of_previous(const af_measured *measured, size_t part)
{
    const annfeed_source *x = measured->x;
    bool has_table =
        measured->parts[part].stored.measured || measured->parts[part - 1].stored.measured;
    const annfeed_dataset *own = x->datasets[part], *previous = x->datasets[part - 1];
    return x->x.parts[part].genes == x->x.parts[part - 1].genes &&
           own->first_tree == previous->first_tree &&
           (own->first_tree ? strcmp(own->first_root, previous->first_root) == 0 : !has_table);
}

static int64_t count_sets(const annfeed_dataset *dataset, const af_part_sets *sets)
{
    if (sets->stored.measured)
        return sets->stored.measured->shape[0];
    if (sets->has_cell || dataset->is_absent_modality)
        return NO_GENES + 1;
    /* A collection's genes are a union, of which it alone could say who measured what. Of a
     * modality it says nothing only if all rows measured all. */
    return !dataset->first_tree || dataset->element.modality_var;
}

static annfeed_status add_part(af_reader *reader, af_measured *measured, size_t part,
                               annfeed_error *error)
{
    const annfeed_dataset *dataset = measured->x->datasets[part];
    af_part_sets *sets = &measured->parts[part];
    AF_TRY(af_gene_sets_find(dataset, &sets->stored, error));
    AF_TRY(af_mudata_cells(dataset->tree, dataset->element.path, &sets->has_cell, error));
    int64_t count = count_sets(dataset, sets);
    sets->number_count = (size_t)count;
    measured->varies |= count != 1 || sets->stored.of_row;
    if (count > 1 && sets->stored.measured && !sets->stored.of_row)
        AF_TRY(af_input_sets_open(dataset, &sets->by_input, error));
    if (part > 0 && sets[-1].number_count == sets->number_count &&
        has_sets_of_previous(measured, part)) {
        sets->first_number = sets[-1].first_number;
        return ANNFEED_OK;
    }
    sets->first_number = measured->numbers.size / sizeof(int32_t);
    for (set_origin origin = {part, 0}; origin.stored < count; origin.stored++) {
        int32_t number;
        AF_TRY(number_set(reader, measured, origin, &number, error));
        AF_TRY(af_buffer_append(&measured->numbers, &number, sizeof number, error));
    }
    return ANNFEED_OK;
}

annfeed_status af_measured_find(const annfeed_source *x, af_reader *reader, af_measured *measured,
                                annfeed_error *error)
{
    *measured = (af_measured){x, .fingerprints.keys = AF_STRINGS, .kept_numbers.keys = AF_STRINGS};
    AF_TRY(AF_NEW(measured->parts, x->dataset_count, error));
    measured->part_count = x->dataset_count;
    for (size_t part = 0; part < x->dataset_count; part++) {
        measured->parts[part].unknown = -1;
        if (x->gene_names.length > 0)
            AF_TRY(add_part(reader, measured, part, error));
    }
    measured->varies = af_measured_set_count(measured) > (measured->varies ? 0 : 1);
    return ANNFEED_OK;
}

annfeed_status af_measured_assume(af_reader *reader, af_measured *measured, size_t part,
                                  annfeed_error *error)
{
    return number_set(reader, measured, (set_origin){part, -1}, &measured->parts[part].unknown,
                      error);
}

annfeed_status af_measured_assume_all(af_reader *reader, af_measured *measured,
                                      annfeed_error *error)
{
    const af_stack_part *parts = measured->x->x.parts;
    for (size_t i = 0; i < measured->part_count; i++) {
        af_part_sets *sets = &measured->parts[i];
        if (i > 0 && sets[-1].unknown >= 0 && parts[i].genes == parts[i - 1].genes)
            sets->unknown = sets[-1].unknown;
        else if (sets->number_count != 1 || sets->stored.of_row)
            AF_TRY(af_measured_assume(reader, measured, i, error));
    }
    return ANNFEED_OK;
}

int32_t af_measured_number(const af_measured *measured, size_t part, int64_t stored)
{
    const af_part_sets *sets = measured->parts ? &measured->parts[part] : NULL;
    if (!sets || stored < 0 || (size_t)stored >= sets->number_count)
        return -1;
    return ((const int32_t *)measured->numbers.data)[sets->first_number + (size_t)stored];
}

annfeed_status af_measured_read(af_reader *reader, const af_measured *measured, size_t part,
                                const int64_t *rows, int64_t count, int32_t *numbers,
                                annfeed_error *error)
{
    const af_part_sets *sets = &measured->parts[part];
    if (sets->stored.of_row) {
        AF_TRY(af_gene_sets_read(reader, &sets->stored, rows, count, &reader->gathered, error));
        memcpy(numbers, reader->gathered.data.data, (size_t)count * sizeof *numbers);
    } else if (sets->has_cell) {
        AF_TRY(af_gather(reader, sets->has_cell, rows, count, &reader->gathered, error));
        for (int64_t i = 0; i < count; i++)
            numbers[i] = reader->gathered.data.data[i] ? OWN_GENES : NO_GENES;
    } else if (sets->stored.measured && sets->number_count > 1) {
        AF_TRY(af_input_sets_read(reader, &sets->by_input, rows, count, numbers, error));
    } else {
        for (int64_t i = 0; i < count; i++)
            numbers[i] = measured->x->datasets[part]->is_absent_modality ? NO_GENES : OWN_GENES;
    }
    for (int64_t i = 0; i < count; i++) {
        int32_t number = af_measured_number(measured, part, numbers[i]);
        numbers[i] = number < 0 ? sets->unknown : number;
    }
    return ANNFEED_OK;
}

annfeed_status af_measured_of_rows(af_reader *reader, af_measured *measured, const int64_t *rows,
                                   int64_t count, int32_t *numbers, annfeed_error *error)
{
    const int64_t *starts = measured->x->starts;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        size_t part = (size_t)af_find_interval(starts, (int64_t)measured->part_count, rows[first]);
        int64_t own[BLOCK_ROWS];
        for (; end < af_min(count, first + BLOCK_ROWS) && rows[end] < starts[part + 1]; end++)
            own[end - first] = rows[end] - starts[part];
        AF_TRY(af_measured_read(reader, measured, part, own, end - first, numbers + first, error));
        for (int64_t i = first; i < end; i++) {
            if (numbers[i] < 0 && measured->parts[part].unknown < 0)
                AF_TRY(af_measured_assume(reader, measured, part, error));
            numbers[i] = numbers[i] < 0 ? measured->parts[part].unknown : numbers[i];
        }
    }
    return ANNFEED_OK;
}

annfeed_status af_measured_make_set(af_reader *reader, const af_measured *measured, int32_t number,
                                    af_buffer *own, af_buffer *genes, annfeed_error *error)
{
    const set_origin *origins = (const set_origin *)measured->origins.data;
    return make_set(reader, measured, origins[number], own, genes, error);
}

annfeed_status af_measured_genes(af_reader *reader, af_measured *measured, int32_t number,
                                 const uint8_t **genes, annfeed_error *error)
{
    af_bytes key = {(const uint8_t *)&number, sizeof number};
    af_buffer *set = &measured->joined;
    int32_t place = af_dictionary_find(&measured->kept_numbers, key);
    if (place >= 0) {
        *genes = measured->kept.data + (size_t)place * (size_t)measured->x->x.about.shape[1];
        return ANNFEED_OK;
    }
    AF_TRY(af_measured_make_set(reader, measured, number, &measured->own, set, error));
    *genes = set->data;
    if (measured->kept.size + set->size > MOST_KEPT_BYTES)
        return ANNFEED_OK;
    AF_TRY(af_buffer_append(&measured->kept, set->data, set->size, error));
    return af_dictionary_add(&measured->kept_numbers, key, NULL, error);
}

static annfeed_status mark_measuring_rows(af_reader *reader, af_measured *measured, bool *marks,
                                          annfeed_error *error)
{
    int64_t end = measured->x->x.about.shape[0];
    size_t genes = (size_t)measured->x->x.about.shape[1];
    memset(marks, true, (size_t)end);
    for (int64_t first = 0; measured->varies && first < end; first += BLOCK_ROWS) {
        int64_t rows[BLOCK_ROWS], count = af_min(BLOCK_ROWS, end - first);
        int32_t numbers[BLOCK_ROWS];
        af_count_from(first, count, rows);
        AF_TRY(af_measured_of_rows(reader, measured, rows, count, numbers, error));
        for (int64_t i = 0; i < count; i++) {
            const uint8_t *has;
            AF_TRY(af_measured_genes(reader, measured, numbers[i], &has, error));
            marks[first + i] = memchr(has, true, genes) != NULL;
        }
    }
    return ANNFEED_OK;
}

annfeed_status annfeed_source_measured_rows(const annfeed_source *source, bool *rows,
                                            annfeed_error *error)
{
    af_reader reader = {0};
    af_measured measured;
    annfeed_status status = af_measured_find(source, &reader, &measured, error);
    if (status == ANNFEED_OK)
        status = mark_measuring_rows(&reader, &measured, rows, error);
    af_measured_free(&measured);
    af_reader_free(&reader);
    return status;
}

void af_measured_free(af_measured *measured)
{
    for (size_t i = 0; i < measured->part_count; i++) {
        af_gene_sets_free(&measured->parts[i].stored);
        af_input_sets_free(&measured->parts[i].by_input);
        af_array_free(measured->parts[i].has_cell);
    }
    free(measured->parts);
    af_buffer_free(&measured->numbers);
    af_buffer_free(&measured->origins);
    af_dictionary_free(&measured->fingerprints);
    af_buffer_free(&measured->own);
    af_buffer_free(&measured->joined);
    af_dictionary_free(&measured->kept_numbers);
    af_buffer_free(&measured->kept);
    *measured = (af_measured){0};
}
