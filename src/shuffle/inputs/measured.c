#include "shuffle/inputs/measured.h"

#include "base/random.h"

typedef struct {
    size_t part;
    int64_t stored; /* the row of its collection's table, if it has one; or -1 for all the part's
                       genes */
} set_origin;

typedef struct {
    const af_measured *measured;
    af_reader *reader;
    af_buffer own;
    af_buffer joined; /* a boolean for each gene */
} set_maker;

static annfeed_status make_set(set_maker *maker, set_origin origin, annfeed_error *error)
{
    const annfeed_source *x = maker->measured->x;
    const af_gene_sets *stored = &maker->measured->parts[origin.part].stored;
    const af_stack_part *part = &x->x.parts[origin.part];
    bool is_stored = stored->measured && origin.stored >= 0;
    if (is_stored)
        AF_TRY(af_gene_set_read(maker->reader, stored, origin.stored, &maker->own, error));
    AF_TRY(af_buffer_resize(&maker->joined, (size_t)x->gene_names.length, error));
    memset(maker->joined.data, 0, maker->joined.size);
    for (int64_t i = 0; i < part->matrix->about.shape[1]; i++) {
        int64_t target = part->genes ? part->genes->targets[i] : i;
        if (target >= 0)
            maker->joined.data[target] |= !is_stored || maker->own.data[i];
    }
    return ANNFEED_OK;
}

static void free_maker(set_maker *maker)
{
    af_buffer_free(&maker->own);
    af_buffer_free(&maker->joined);
}

static int64_t set_count(const af_measured *measured)
{
    return (int64_t)(measured->origins.size / sizeof(set_origin));
}

static annfeed_status number_set(af_measured *measured, set_maker *maker, af_dictionary *seen,
                                 set_origin origin, annfeed_error *error)
{
    AF_TRY(make_set(maker, origin, error));
    af_bytes set = af_buffer_bytes(&maker->joined);
    const uint64_t fingerprint[] = {af_hash(0, set), af_hash(1, set)};
    int32_t number;
    AF_TRY(af_dictionary_add(seen, (af_bytes){(const uint8_t *)fingerprint, sizeof fingerprint},
                             &number, error));
    if (number == set_count(measured))
        AF_TRY(af_buffer_append(&measured->origins, &origin, sizeof origin, error));
    return af_buffer_append(&measured->numbers, &number, sizeof number, error);
}

/* Whatever old rows may have measured, it was not the genes that an append adds. */
static annfeed_status limit_unknown(af_measured *measured, set_maker *maker, af_dictionary *seen,
                                    size_t number, annfeed_error *error)
{
    af_part_sets *sets = &measured->parts[number];
    const af_gene_map *genes = measured->x->x.parts[number].genes;
    if (!genes || genes->kept == measured->x->gene_names.length ||
        (sets->number_count == 1 && !sets->stored.of_row))
        return ANNFEED_OK;
    AF_TRY(number_set(measured, maker, seen, (set_origin){number, -1}, error));
    sets->unknown = ((const int32_t *)(measured->numbers.data + measured->numbers.size))[-1];
    return ANNFEED_OK;
}

static annfeed_status add_input(af_measured *measured, set_maker *maker, af_dictionary *seen,
                                const af_input *input, annfeed_error *error)
{
    af_part_sets *parts = measured->parts + input->first_part;
    for (size_t i = 0; i < input->part_count; i++)
        AF_TRY(af_gene_sets_open(measured->x->datasets[input->first_part + i], &parts[i].stored,
                                 error));
    /* A collection's genes are a union, of which it alone could say who measured what. */
    int64_t count = !input->file->is_collection;
    if (input->part_count > 0 && parts->stored.measured)
        count = parts->stored.measured->shape[0];
    for (af_part_sets *part = parts; part < parts + input->part_count; part++) {
        part->first_number = measured->numbers.size / sizeof(int32_t);
        part->number_count = (size_t)count;
        part->unknown = -1;
        measured->varies |= count != 1 || part->stored.of_row;
    }
    for (set_origin origin = {input->first_part, 0}; origin.stored < count; origin.stored++)
        AF_TRY(number_set(measured, maker, seen, origin, error));
    return ANNFEED_OK;
}

annfeed_status af_measured_find(const af_inputs *inputs, const annfeed_source *x, af_reader *reader,
                                af_measured *measured, annfeed_error *error)
{
    *measured = (af_measured){.x = x};
    AF_TRY(AF_NEW(measured->parts, inputs->part_count, error));
    set_maker maker = {measured, reader, {0}, {0}};
    af_dictionary seen = {.keys = AF_STRINGS};
    annfeed_status status = ANNFEED_OK;
    for (size_t i = 0; i < inputs->count && x->gene_names.length > 0; i++)
        AF_CHECK(add_input(measured, &maker, &seen, &inputs->items[i], error));
    for (size_t i = 0; i < inputs->base_parts; i++)
        AF_CHECK(limit_unknown(measured, &maker, &seen, i, error));
    measured->varies = set_count(measured) > (measured->varies ? 0 : 1);
done:
    af_dictionary_free(&seen);
    free_maker(&maker);
    return status;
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
    const af_values *stored = &reader->gathered;
    if (sets->stored.of_row)
        AF_TRY(af_gene_sets_read(reader, &sets->stored, rows, count, &reader->gathered, error));
    int32_t only = sets->number_count == 1 ? 0 : -1;
    for (int64_t i = 0; i < count; i++) {
        int32_t number = af_measured_number(
            measured, part, sets->stored.of_row ? ((const int32_t *)stored->data.data)[i] : only);
        numbers[i] = number < 0 ? sets->unknown : number;
    }
    return ANNFEED_OK;
}

annfeed_status af_measured_write(const af_measured *measured, af_destination to, af_names *nodes,
                                 annfeed_error *error)
{
    int64_t count = set_count(measured);
    if (count == 0)
        return ANNFEED_OK;
    af_array_format format = af_column_format(ANNFEED_BOOL, count);
    format.ndim = 2;
    format.shape[1] = measured->x->gene_names.length;
    format.shard_chunks = format.chunk_rows;
    format.chunk_rows = 1;
    af_reader reader = {0};
    set_maker maker = {measured, &reader, {0}, {0}};
    af_array_writer *writer = NULL;
    annfeed_status status;
    AF_CHECK(af_names_add(nodes, AF_MEASURED, error));
    AF_CHECK(af_array_writer_open(to.folder, AF_MEASURED, &format, &writer, error));
    for (int64_t i = 0; i < count; i++) {
        AF_CHECK(make_set(&maker, ((const set_origin *)measured->origins.data)[i], error));
        annfeed_values set = {ANNFEED_BOOL, format.shape[1], .data = maker.joined.data};
        AF_CHECK(af_array_writer_put(writer, to.encoder, i, &set, error));
    }
    status = af_finish_array(to, writer, ANNFEED_BOOL, count, error);
done:
    af_array_writer_free(writer);
    af_reader_free(&reader);
    free_maker(&maker);
    return status;
}

void af_measured_free(af_measured *measured, size_t part_count)
{
    for (size_t i = 0; measured->parts && i < part_count; i++)
        af_gene_sets_free(&measured->parts[i].stored);
    free(measured->parts);
    af_buffer_free(&measured->numbers);
    af_buffer_free(&measured->origins);
    *measured = (af_measured){0};
}
