#include "shuffle/plan/row_fields.h"

static void add(af_row_fields *fields, af_row_field field)
{
    field.item_size = annfeed_dtype_size(field.dtype);
    fields->varying_count += field.row_items == AF_VARYING;
    fields->items[fields->count++] = field;
}

static void add_matrix(af_row_fields *fields, size_t number, const annfeed_matrix *about)
{
    if (about->layout == ANNFEED_DENSE) {
        add(fields, (af_row_field){AF_FIELD_DENSE, number, .dtype = about->dtype,
                                   .row_items = af_row_items(about)});
        return;
    }
    add(fields,
        (af_row_field){AF_FIELD_VALUES, number, .dtype = about->dtype, .row_items = AF_VARYING});
    add(fields, (af_row_field){AF_FIELD_INDICES, number, .dtype = about->indices_dtype,
                               .row_items = AF_VARYING});
}

static void add_column(af_row_fields *fields, size_t table, size_t column,
                       const annfeed_column *about)
{
    if (about->dtype == ANNFEED_STRING)
        add(fields,
            (af_row_field){AF_FIELD_TEXT, table, column, ANNFEED_UINT8, .row_items = AF_VARYING});
    else
        add(fields, (af_row_field){AF_FIELD_COLUMN, table, column, about->dtype, .row_items = 1});
    if (about->kind == ANNFEED_COLUMN_NULLABLE)
        add(fields, (af_row_field){AF_FIELD_MASK, table, column, ANNFEED_BOOL, .row_items = 1});
}

annfeed_status af_row_fields_list(const af_joined *join, af_row_fields *fields,
                                  annfeed_error *error)
{
    *fields = (af_row_fields){0};
    size_t elements = join->matrix_paths.count + join->notes.count;
    for (size_t table = 0; table < join->table_paths.count; table++)
        elements += af_table_width(join->tables[table]);
    AF_TRY(AF_NEW(fields->items, 2 * elements, error));
    for (size_t i = 0; i < join->matrix_paths.count; i++)
        add_matrix(fields, i, &join->matrices[i].stack->about);
    for (size_t table = 0; table < join->table_paths.count; table++) {
        for (size_t column = 0; column < join->tables[table]->names.count; column++)
            add_column(fields, table, column, annfeed_table_column(join->tables[table], column));
    }
    for (size_t i = 0; i < join->notes.count; i++)
        add(fields,
            (af_row_field){AF_FIELD_NOTE, 0, i, join->notes.items[i].dtype, .row_items = 1});
    fields->names = fields->count;
    add_column(fields, 0, join->tables[0]->names.count, &(annfeed_column){.dtype = ANNFEED_STRING});
    return ANNFEED_OK;
}
