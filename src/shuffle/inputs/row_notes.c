#include "shuffle/inputs/row_notes.h"

#include "array/gather.h"
#include "array/zarr/document.h"
#include "mudata/names.h"
#include "shuffle/inputs/joined.h"

static annfeed_status add_note(af_row_notes *notes, af_row_note note, annfeed_error *error)
{
    notes->items[notes->count++] = note;
    return note.path ? ANNFEED_OK : af_fail_memory(error);
}

/* Whether some row's values will not add up to what they did in its input. */
static bool loses_totals(const af_joined_matrix *joined)
{
    const annfeed_matrix *about = &joined->stack->about;
    bool loses = false;
    for (size_t i = 0; i < joined->stack->part_count; i++) {
        const af_stack_part *part = &joined->stack->parts[i];
        loses |= joined->shares[i].totals.total != NULL;
        if (part->genes)
            loses |= part->genes->placed < af_column_count(&part->matrix->about) ||
                     (about->layout == ANNFEED_DENSE && part->genes->kept < about->shape[1]);
    }
    return loses && !af_starts_with(joined->path, "obsm/") && af_dtype_kind(about->dtype) != 'c';
}

static annfeed_status plan_totals(af_joined *join, annfeed_error *error)
{
    for (size_t i = 0; i < join->matrix_paths.count; i++) {
        af_joined_matrix *joined = &join->matrices[i];
        joined->keeps_totals = join->notes.keeps_totals && loses_totals(joined);
        for (int kept = 0; joined->keeps_totals && kept < 2; kept++)
            AF_TRY(add_note(&join->notes,
                            (af_row_note){kept ? AF_NOTE_KEPT : AF_NOTE_TOTAL, ANNFEED_FLOAT64,
                                          af_totals_path(joined->path, kept), .matrix = i},
                            error));
    }
    return ANNFEED_OK;
}

static bool has_sets_by_row(const af_measured *measured)
{
    bool has = false;
    for (size_t part = 0; part < measured->part_count; part++)
        has |= measured->parts[part].has_cell || measured->parts[part].stored.of_row;
    return has;
}

static void free_measured(af_measured *measured)
{
    af_measured_free(measured);
    free(measured);
}

/* The matrices of other modalities have sets of their own. So has raw, where cells lack it. */
static annfeed_status plan_further_sets(const af_inputs *inputs, af_joined *join, size_t matrix,
                                        af_reader *reader, annfeed_error *error)
{
    const char *path = join->matrices[matrix].path;
    bool is_modality = af_has_modality_genes(path);
    if (!is_modality && strcmp(path, "raw/X") != 0)
        return ANNFEED_OK;
    af_measured *measured;
    AF_TRY(AF_NEW(measured, 1, error));
    annfeed_status status = af_measured_plan(inputs, join->sources[matrix + !af_joined_x(join)],
                                             reader, measured, error);
    if (status == ANNFEED_OK && measured->varies && (is_modality || has_sets_by_row(measured)))
        return add_note(&join->notes,
                        (af_row_note){AF_NOTE_GENE_SET, ANNFEED_INT32,
                                      af_gene_sets_path(path, AF_GENE_SET), matrix, measured},
                        error);
    free_measured(measured);
    return status;
}

static bool has_further_sets(const af_row_notes *notes, const af_row_note *note)
{
    return note->measured && note->measured != &notes->measured;
}

static annfeed_status plan_generations(const af_inputs *inputs, af_row_notes *notes,
                                       annfeed_error *error)
{
    AF_TRY(AF_NEW(notes->generations, inputs->part_count, error));
    notes->base_parts = inputs->base_parts;
    notes->base_rows = inputs->base_rows;
    bool varies = notes->base_rows > 0;
    for (const af_input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        size_t end = input->first_part + (input->file->is_collection ? input->part_count : 0);
        for (size_t i = input->first_part; i < end; i++) {
            AF_TRY(af_generation_open(inputs->parts[i].owner, inputs->parts[i].obs->row_count,
                                      &notes->generations[i], error));
            varies |= notes->generations[i] != NULL;
            /* A split follows the old rows through an append by their positions. */
            if (i < notes->base_parts && !notes->generations[i])
                AF_TRY(af_check_row_order(inputs->parts[i].owner, error));
        }
    }
    if (!varies)
        return ANNFEED_OK;
    return add_note(
        notes,
        (af_row_note){AF_NOTE_GENERATION, ANNFEED_INT64, .path = af_copy_string(AF_GENERATION)},
        error);
}

static void close_source_rows(af_source_rows *numbers)
{
    af_array_free(numbers->stored);
    af_array_free(numbers->suffix_lengths);
    numbers->stored = numbers->suffix_lengths = NULL;
}

/* A collection whose rows another tool has moved can still be copied, but no longer knows them. */
static annfeed_status open_source_rows(const af_input_part *part, af_source_rows *numbers,
                                       annfeed_error *error)
{
    numbers->first = -1;
    annfeed_status status =
        af_source_rows_open(part->owner, part->obs->row_count, &numbers->stored, error);
    if (status == ANNFEED_OK)
        status = af_suffix_lengths_open(part->owner, part->obs->row_count, &numbers->suffix_lengths,
                                        error);
    if (status != ANNFEED_ERROR_CORRUPT || part->is_base)
        return status;
    close_source_rows(numbers);
    return ANNFEED_OK;
}

static annfeed_status plan_source_rows(const af_inputs *inputs, af_row_notes *notes,
                                       annfeed_error *error)
{
    AF_TRY(AF_NEW(notes->source_rows, inputs->part_count, error));
    size_t first_part = 0;
    for (const af_input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        /* Rows are numbered on through the inputs that one stream has become under one label. */
        if (input == inputs->items || !input->given.stream ||
            input->given.stream != input[-1].given.stream ||
            strcmp(input->given.label, input[-1].given.label) != 0)
            first_part = input->first_part;
        for (size_t i = input->first_part; i < input->first_part + input->part_count; i++) {
            const af_input_part *part = &inputs->parts[i];
            notes->source_rows[i].first =
                part->first_stored - inputs->parts[first_part].first_stored;
            if (af_keeps_sources(input, part->obs))
                AF_TRY(open_source_rows(part, &notes->source_rows[i], error));
        }
    }
    AF_TRY(add_note(notes,
                    (af_row_note){AF_NOTE_SUFFIX_LENGTH, ANNFEED_INT32,
                                  .path = af_copy_string(AF_SUFFIX_LENGTH)},
                    error));
    return add_note(
        notes,
        (af_row_note){AF_NOTE_SOURCE_ROW, ANNFEED_INT64, .path = af_copy_string(AF_SOURCE_ROW)},
        error);
}

annfeed_status af_row_notes_plan(const af_inputs *inputs, af_joined *join, af_thread_tools *tools,
                                 annfeed_error *error)
{
    af_row_notes *notes = &join->notes;
    AF_TRY(AF_NEW(notes->items, 3 * join->matrix_paths.count + 4, error));
    /* An older collection may have been cut to some genes. Its new rows must be summed as its own
     * are. */
    notes->keeps_totals = inputs->base_rows == 0 ||
                          json_object_get_boolean(af_json_member(inputs->items[0].file->record,
                                                                 AF_RECORD_KEEPS_TOTALS));
    AF_TRY(plan_totals(join, error));
    if (af_joined_x(join))
        AF_TRY(af_measured_plan(inputs, join->sources[0], &tools->reader, &notes->measured, error));
    if (notes->measured.varies)
        AF_TRY(add_note(notes,
                        (af_row_note){AF_NOTE_GENE_SET, ANNFEED_INT32, af_copy_string(AF_GENE_SET),
                                      0, &notes->measured},
                        error));
    for (size_t i = 0; i < join->matrix_paths.count; i++)
        AF_TRY(plan_further_sets(inputs, join, i, &tools->reader, error));
    AF_TRY(plan_generations(inputs, notes, error));
    return plan_source_rows(inputs, notes, error);
}

static annfeed_status fill_generations(af_reader *reader, const af_row_notes *notes,
                                       const af_row_request *request, int64_t *target,
                                       annfeed_error *error)
{
    af_array *stored = notes->generations[request->part];
    if (stored)
        AF_TRY(af_gather(reader, stored, request->rows, request->count, &reader->gathered, error));
    uint64_t earlier = request->part < notes->base_parts ? 0 : (uint64_t)notes->base_rows;
    for (int64_t i = 0; i < request->count; i++)
        target[i] = (int64_t)(earlier + (stored ? ((uint64_t *)reader->gathered.data.data)[i] : 0));
    return ANNFEED_OK;
}

annfeed_status af_source_rows_read(af_reader *reader, const af_row_notes *notes, size_t part,
                                   const int64_t *rows, int64_t count, int64_t *numbers,
                                   annfeed_error *error)
{
    const af_source_rows *source = &notes->source_rows[part];
    if (source->stored)
        AF_TRY(af_gather(reader, source->stored, rows, count, &reader->gathered, error));
    for (int64_t i = 0; i < count; i++)
        numbers[i] = source->stored      ? ((const int64_t *)reader->gathered.data.data)[i]
                     : source->first < 0 ? -1
                                         : source->first + rows[i];
    return ANNFEED_OK;
}

static annfeed_status fill_suffix_lengths(af_reader *reader, const af_source_rows *source,
                                          const af_row_request *request, const uint32_t *suffixes,
                                          int32_t *target, annfeed_error *error)
{
    af_array *stored = source->suffix_lengths;
    if (stored)
        AF_TRY(af_gather(reader, stored, request->rows, request->count, &reader->gathered, error));
    for (int64_t i = 0; i < request->count; i++) {
        int64_t length = stored              ? ((const int32_t *)reader->gathered.data.data)[i]
                         : source->first < 0 ? -1
                                             : 0;
        if (length >= 0 && suffixes && suffixes[i]) {
            length++; /* the hyphen */
            for (uint32_t rest = suffixes[i]; rest > 0; rest /= 10)
                length++;
        }
        target[i] = (int32_t)length;
    }
    return ANNFEED_OK;
}

annfeed_status af_row_note_fill(af_reader *reader, const af_row_notes *notes,
                                const af_row_note *note, const af_row_request *request,
                                const uint32_t *suffixes, void *target, annfeed_error *error)
{
    if (note->kind == AF_NOTE_GENE_SET)
        return af_measured_read(reader, note->measured, request->part, request->rows,
                                request->count, target, error);
    if (note->kind == AF_NOTE_SOURCE_ROW)
        return af_source_rows_read(reader, notes, request->part, request->rows, request->count,
                                   target, error);
    if (note->kind == AF_NOTE_SUFFIX_LENGTH)
        return fill_suffix_lengths(reader, &notes->source_rows[request->part], request, suffixes,
                                   target, error);
    if (note->kind == AF_NOTE_GENERATION)
        return fill_generations(reader, notes, request, target, error);
    for (int64_t i = 0; i < request->count; i++)
        ((double *)target)[i] =
            note->kind == AF_NOTE_TOTAL ? request->slots[i].total : request->slots[i].kept;
    return ANNFEED_OK;
}

static annfeed_status write_shared(const af_gene_space *space, const char *path, af_destination to,
                                   af_names *nodes, annfeed_error *error)
{
    annfeed_values ranks = af_values_view(&space->shared);
    if (ranks.length == 0)
        return ANNFEED_OK;
    AF_TRY(af_names_add(nodes, path, error));
    return af_write_array(to, af_copy_string(path), ranks, error);
}

static annfeed_status write_order(const af_gene_space *space, const char *path, af_destination to,
                                  af_names *nodes, annfeed_error *error)
{
    uint64_t hash = af_hash_names(0, af_values_view(&space->genes->names));
    AF_TRY(af_names_add(nodes, path, error));
    return af_write_array(to, af_copy_string(path),
                          (annfeed_values){ANNFEED_UINT64, 1, .data = &hash}, error);
}

annfeed_status af_row_notes_write(const af_joined *join, bool is_first_dataset, af_destination to,
                                  af_names *nodes, annfeed_error *error)
{
    AF_TRY(af_names_add(nodes, AF_ROW_ORDER, error));
    for (size_t i = 0; i < join->notes.count; i++) {
        const af_row_note *note = &join->notes.items[i];
        AF_TRY(af_names_add(nodes, note->path, error));
        if (has_further_sets(&join->notes, note))
            AF_TRY(af_measured_write(note->measured, join->matrices[note->matrix].path, to, nodes,
                                     error));
    }
    /* Genes that all inputs measured alike may be moved or renamed freely. */
    if (af_joined_x(join) && (join->notes.measured.varies || join->main.shared.length > 0))
        AF_TRY(write_order(&join->main, AF_GENE_ORDER, to, nodes, error));
    if (join->raw.shared.length > 0)
        AF_TRY(write_order(&join->raw, AF_RAW_GENE_ORDER, to, nodes, error));
    /* A dataset whose rows have sets of genes can then be an input on its own. */
    if ((is_first_dataset || join->notes.measured.varies) && af_joined_x(join)) {
        AF_TRY(af_measured_write(&join->notes.measured, "X", to, nodes, error));
        AF_TRY(write_shared(&join->main, AF_SHARED_GENES, to, nodes, error));
    }
    if (is_first_dataset)
        AF_TRY(write_shared(&join->raw, AF_SHARED_RAW_GENES, to, nodes, error));
    AF_TRY(af_names_add(nodes, AF_PROVENANCE, error));
    return af_write_group(to, AF_PROVENANCE, "dict", nodes, error);
}

void af_row_notes_free(af_row_notes *notes, size_t part_count)
{
    for (size_t i = 0; i < notes->count; i++) {
        free(notes->items[i].path);
        if (has_further_sets(notes, &notes->items[i]))
            free_measured(notes->items[i].measured);
    }
    for (size_t i = 0; notes->generations && i < part_count; i++)
        af_array_free(notes->generations[i]);
    af_measured_free(&notes->measured);
    for (size_t i = 0; notes->source_rows && i < part_count; i++)
        close_source_rows(&notes->source_rows[i]);
    free(notes->source_rows);
    free(notes->generations);
    free(notes->items);
    *notes = (af_row_notes){0};
}
