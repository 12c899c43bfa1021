#include "shuffle/repeats/origins.h"

#include "base/random.h"

/* Rows without a src_path have the empty name, which is that of the whole. */
static uint64_t tag_of(const af_inputs *inputs, const af_input *input, af_bytes name)
{
    return af_hash((uint64_t)(input - inputs->items), name) & ~AF_BLOCK_BITS;
}

static const af_input *input_of_part(const af_inputs *inputs, size_t part)
{
    const af_input *input = inputs->items;
    while (part >= input->first_part + input->part_count)
        input++;
    return input;
}

/* Leaves `names` empty if the rows have no src_path of an earlier shuffle. */
static annfeed_status read_tags(const af_inputs *inputs, af_reader *reader, size_t part,
                                const int64_t *rows, int64_t count, uint64_t *tags,
                                af_nullable_values *names, annfeed_error *error)
{
    const af_input *input = input_of_part(inputs, part);
    const af_column *column = input->file->is_collection
                                  ? af_dataframe_column(inputs->parts[part].obs, AF_SOURCE_COLUMN)
                                  : NULL;
    bool has_names = column && af_column_dtype(column) == ANNFEED_STRING;
    if (has_names)
        AF_TRY(af_column_read_as(reader, column, rows, count, ANNFEED_STRING, names, error));
    annfeed_values view = af_nullable_view(names);
    uint64_t whole = tag_of(inputs, input, af_text_bytes(""));
    for (int64_t i = 0; i < count; i++)
        tags[i] = has_names ? tag_of(inputs, input, af_item(&view, i)) : whole;
    return ANNFEED_OK;
}

annfeed_status af_read_origin_tags(const af_inputs *inputs, af_reader *reader, size_t part,
                                   const int64_t *rows, int64_t count, uint64_t *tags,
                                   annfeed_error *error)
{
    af_nullable_values names = {0};
    annfeed_status status = read_tags(inputs, reader, part, rows, count, tags, &names, error);
    af_nullable_free(&names);
    return status;
}

static annfeed_status visit_input(const af_origins *origins, const af_input *input,
                                  af_rows_visitor *visit, void *context, annfeed_error *error)
{
    const af_inputs *inputs = origins->inputs;
    for (size_t part = input->first_part; part < input->first_part + input->part_count; part++) {
        int64_t end = inputs->starts[part + 1];
        for (int64_t first = inputs->starts[part]; first < end; first += AF_SCANNED_ROWS) {
            int64_t rows[AF_SCANNED_ROWS], count = af_min(AF_SCANNED_ROWS, end - first);
            af_list_stored_rows(inputs, part, first, count, rows);
            AF_TRY(af_parallel_report(origins->parallel, error));
            AF_TRY(visit(context, part, rows, count, error));
        }
    }
    return ANNFEED_OK;
}

static annfeed_status add_rows(af_origins *origins, af_origin more, af_bytes name,
                               annfeed_error *error)
{
    int32_t number;
    AF_TRY(af_dictionary_add(&origins->tags, AF_BYTES_OF(more.tag), &number, error));
    if (number < origins->names.length) {
        af_origin_at(origins, number)->rows += more.rows;
        return ANNFEED_OK;
    }
    AF_TRY(af_buffer_append(&origins->items, &more, sizeof more, error));
    return af_values_append(&origins->names, name, error);
}

static annfeed_status count_named(void *context, size_t part, const int64_t *rows, int64_t count,
                                  annfeed_error *error)
{
    af_origins *origins = context;
    const af_input *input = input_of_part(origins->inputs, part);
    uint64_t tags[AF_SCANNED_ROWS];
    af_nullable_values names = {0};
    annfeed_status status =
        read_tags(origins->inputs, &af_parallel_leader(origins->parallel)->reader, part, rows,
                  count, tags, &names, error);
    annfeed_values view = af_nullable_view(&names);
    for (int64_t i = 0; status == ANNFEED_OK && i < view.length; i++) {
        if (af_item(&view, i).size > 0)
            status =
                add_rows(origins, (af_origin){input, tags[i], .rows = 1}, af_item(&view, i), error);
    }
    af_nullable_free(&names);
    return status;
}

annfeed_status af_origins_list(const af_inputs *inputs, af_parallel *parallel, af_origins *origins,
                               annfeed_error *error)
{
    *origins =
        (af_origins){inputs, parallel, .tags.keys.dtype = ANNFEED_UINT64, .names = AF_STRINGS};
    for (const af_input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        int32_t number = (int32_t)origins->names.length;
        if (input->file->is_collection)
            AF_TRY(visit_input(origins, input, count_named, origins, error));
        af_origin whole = {input, tag_of(inputs, input, af_text_bytes("")),
                           .rows = af_input_kept_rows(inputs, input)};
        AF_TRY(add_rows(origins, whole, af_text_bytes(input->given.label), error));
        for (; number < origins->names.length; number++)
            af_origin_at(origins, number)->whole = (int32_t)origins->names.length - 1;
    }
    return ANNFEED_OK;
}

int32_t af_origin_named(const af_origins *origins, const af_input *input, const char *name)
{
    uint64_t tag = tag_of(origins->inputs, input, af_text_bytes(name ? name : ""));
    return af_dictionary_find(&origins->tags, AF_BYTES_OF(tag));
}

typedef struct {
    const af_origins *origins;
    uint64_t tag;
    af_rows_visitor *visit;
    void *context;
} filtering;

static annfeed_status visit_tagged(void *context, size_t part, const int64_t *rows, int64_t count,
                                   annfeed_error *error)
{
    const filtering *work = context;
    uint64_t tags[AF_SCANNED_ROWS];
    int64_t own[AF_SCANNED_ROWS], found = 0;
    AF_TRY(af_read_origin_tags(work->origins->inputs,
                               &af_parallel_leader(work->origins->parallel)->reader, part, rows,
                               count, tags, error));
    for (int64_t i = 0; i < count; i++) {
        if (tags[i] == work->tag)
            own[found++] = rows[i];
    }
    return found > 0 ? work->visit(work->context, part, own, found, error) : ANNFEED_OK;
}

annfeed_status af_origin_visit(const af_origins *origins, int32_t number, af_rows_visitor *visit,
                               void *context, annfeed_error *error)
{
    const af_origin *origin = af_origin_at(origins, number);
    if (origin->whole == number)
        return visit_input(origins, origin->input, visit, context, error);
    return visit_input(origins, origin->input, visit_tagged,
                       &(filtering){origins, origin->tag, visit, context}, error);
}

void af_origins_free(af_origins *origins)
{
    af_buffer_free(&origins->items);
    af_dictionary_free(&origins->tags);
    af_values_free(&origins->names);
}
