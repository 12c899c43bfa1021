#include "shuffle/inputs/var.h"

#include "base/option_names.h"
#include "parallel/parallel.h"

/* A column of the first input that has it, aligned to the joined genes. */
typedef struct {
    annfeed_column about;
    af_values categories;
    af_nullable_values entries;
    size_t holders; /* inputs that have it */
    bool differs;   /* between them */
    bool stays;     /* whatever the way to merge */
} var_column;

struct af_var {
    annfeed_values genes; /* borrowed */
    char *index_name;
    af_names met;      /* every column of every input */
    af_buffer columns; /* a var_column for each */
    af_names kept;
    bool moves_base_genes;
};

static var_column *column_at(const af_var *var, int64_t number)
{
    return (var_column *)var->columns.data + number;
}

static void free_column(var_column *column)
{
    af_values_free(&column->categories);
    af_nullable_free(&column->entries);
}

/* `origins` has each joined gene's row in `own`, or -1. */
static annfeed_status align_entries(const af_nullable_values *own, const int64_t *origins,
                                    int64_t count, var_column *column, annfeed_error *error)
{
    static const int32_t no_code[4] = {-1};
    static const uint8_t zero[AF_MAX_ITEM_SIZE];
    annfeed_values from = af_nullable_view(own);
    af_nullable_values *to = &column->entries;
    bool has_codes = column->about.kind == ANNFEED_COLUMN_CATEGORICAL;
    af_bytes blank = {has_codes ? (const uint8_t *)no_code : zero, annfeed_dtype_size(from.dtype)};
    bool has_gaps = false;
    to->values.dtype = column->about.dtype = from.dtype;
    for (int64_t gene = 0; gene < count; gene++) {
        int64_t row = origins[gene];
        uint8_t missing = row < 0 || (from.missing && from.missing[row]);
        AF_TRY(af_values_append(&to->values, missing ? blank : af_item(&from, row), error));
        AF_TRY(af_buffer_append(&to->missing, &missing, 1, error));
        has_gaps |= missing;
    }
    if (af_dtype_has_nan(from.dtype)) {
        column->about.kind = ANNFEED_COLUMN_PLAIN;
        af_nullable_missing_to_nan(to);
    } else if (has_gaps && column->about.kind == ANNFEED_COLUMN_PLAIN) {
        column->about.kind = ANNFEED_COLUMN_NULLABLE;
        column->about.missing_is_nan = true;
    }
    if (column->about.kind != ANNFEED_COLUMN_NULLABLE)
        to->missing.size = 0;
    return ANNFEED_OK;
}

static annfeed_status read_column(const af_var_input *input, const char *name,
                                  const int64_t *origins, int64_t count, var_column *column,
                                  annfeed_error *error)
{
    af_dataframe *frame;
    AF_TRY(af_dataframe_open(input->tree, input->parent, input->name,
                             (annfeed_selection){true, &name, 1}, &frame, error));
    af_column *stored = &frame->columns[0];
    af_reader reader = {0};
    af_nullable_values own = {0};
    column->about = (annfeed_column){
        .kind = stored->kind, .missing_is_nan = stored->missing_is_nan, .ordered = stored->ordered};
    column->categories.dtype = stored->categories.dtype;
    annfeed_values categories = af_values_view(&stored->categories);
    annfeed_status status;
    AF_CHECK(af_values_extend(&column->categories, &categories, error));
    AF_CHECK(af_column_read(&reader, stored, NULL, 0, &own, error));
    AF_CHECK(align_entries(&own, origins, count, column, error));
done:
    af_nullable_free(&own);
    af_reader_free(&reader);
    af_dataframe_release(frame);
    return status;
}

/* Its values in a given type, whatever its encoding, with every missing one marked. */
static annfeed_status plain_copy(const var_column *column, annfeed_dtype dtype,
                                 af_nullable_values *copy, annfeed_error *error)
{
    annfeed_values values = af_nullable_view(&column->entries);
    annfeed_values categories = af_values_view(&column->categories);
    copy->values.dtype = values.dtype;
    AF_TRY(af_values_extend(&copy->values, &values, error));
    AF_TRY(af_buffer_append(&copy->missing, values.missing, column->entries.missing.size, error));
    if (column->about.kind == ANNFEED_COLUMN_CATEGORICAL)
        AF_TRY(af_nullable_expand(copy, &categories, error));
    AF_TRY(af_nullable_convert(copy, dtype, error));
    if (af_dtype_has_nan(dtype))
        af_nullable_missing_to_nan(copy);
    return af_nullable_mark(copy, false, error);
}

static annfeed_dtype value_dtype(const var_column *column)
{
    return column->about.kind == ANNFEED_COLUMN_CATEGORICAL ? column->categories.dtype
                                                            : column->about.dtype;
}

static annfeed_status compare(var_column *first, const var_column *other, annfeed_error *error)
{
    annfeed_dtype dtype = af_dtype_promote(value_dtype(first), value_dtype(other));
    af_nullable_values copies[2] = {0};
    annfeed_status status;
    AF_CHECK(plain_copy(first, dtype, &copies[0], error));
    AF_CHECK(plain_copy(other, dtype, &copies[1], error));
    annfeed_values a = af_nullable_view(&copies[0]);
    annfeed_values b = af_nullable_view(&copies[1]);
    for (int64_t i = 0; i < a.length && !first->differs; i++)
        first->differs = a.missing[i] != b.missing[i] ||
                         (!a.missing[i] && af_compare_bytes(af_item(&a, i), af_item(&b, i)) != 0);
done:
    af_nullable_free(&copies[0]);
    af_nullable_free(&copies[1]);
    return status;
}

typedef struct {
    af_var *var;
    annfeed_merge merge;
    bool keep_first;
    int64_t *origins;
    af_names unusable;
} merging;

/* Reads the first of that name, and compares later ones with it. */
static annfeed_status take_column(const merging *work, const af_var_input *input, const char *name,
                                  var_column *column, bool is_new, annfeed_error *error)
{
    AF_TRY(af_check_column_name(name, error));
    var_column other = {0};
    annfeed_status status = read_column(input, name, work->origins, work->var->genes.length,
                                        is_new ? column : &other, error);
    if (status == ANNFEED_OK && !is_new)
        status = compare(column, &other, error);
    free_column(&other);
    return status;
}

static annfeed_status keep_column(const merging *work, const af_var_input *input, const char *name,
                                  var_column *column, annfeed_error *error)
{
    annfeed_status status = take_column(work, input, name, column, column->holders == 0, error);
    column->holders = 1;
    if (status != ANNFEED_ERROR_FORMAT && !column->differs)
        return status;
    return af_fail(error, ANNFEED_ERROR_REFUSED,
                   "%s: %s/%s/%s: an append cannot keep this column, since %s", input->tree->label,
                   input->parent, input->name, name,
                   column->differs ? "an earlier dataset has other values in it; make them agree, "
                                     "or give each its own name"
                                   : "its type or name is not supported; move it to varm or uns");
}

static annfeed_status meet_column(merging *work, const af_var_input *input, bool is_first,
                                  const char *name, annfeed_error *error)
{
    af_var *var = work->var;
    if (af_names_find(&var->met, name) < 0) {
        var_column fresh = {.stays = input->is_base || (is_first && work->keep_first)};
        AF_TRY(af_buffer_append(&var->columns, &fresh, sizeof fresh, error));
        AF_TRY(af_names_add(&var->met, name, error));
    }
    var_column *column = column_at(var, af_names_find(&var->met, name));
    if (input->is_base)
        return keep_column(work, input, name, column, error);
    bool is_new = column->holders++ == 0;
    bool compares = work->merge == ANNFEED_MERGE_SAME || work->merge == ANNFEED_MERGE_UNIQUE;
    bool matters = is_new ? work->merge != ANNFEED_MERGE_NONE || column->stays
                          : compares && !column->differs && !column->stays;
    if (!matters || af_names_find(&work->unusable, name) >= 0)
        return ANNFEED_OK;
    annfeed_status status = take_column(work, input, name, column, is_new, error);
    return status == ANNFEED_ERROR_FORMAT ? af_names_add(&work->unusable, name, error) : status;
}

static annfeed_status meet_input(merging *work, const af_var_input *input, bool is_first,
                                 annfeed_error *error)
{
    af_var *var = work->var;
    af_dataframe *frame;
    AF_TRY(
        af_dataframe_open(input->tree, input->parent, input->name, AF_NO_COLUMNS, &frame, error));
    for (int64_t gene = 0; frame->available.count && gene < var->genes.length; gene++)
        work->origins[gene] = input->map ? -1 : gene;
    for (int64_t row = 0; frame->available.count && input->map && row < frame->row_count; row++) {
        if (input->map->targets[row] >= 0)
            work->origins[input->map->targets[row]] = row;
    }
    var->moves_base_genes |= input->is_base && input->map;
    annfeed_status status = ANNFEED_OK;
    if (is_first && frame->index_name)
        AF_CHECK(AF_KEEP(var->index_name, af_copy_string(frame->index_name), error));
    for (size_t i = 0; i < frame->available.count; i++)
        AF_CHECK(meet_column(work, input, is_first, frame->available.items[i], error));
done:
    af_dataframe_release(frame);
    return status;
}

static bool is_kept(const merging *work, const var_column *column, size_t input_count)
{
    if (column->stays)
        return true;
    switch (work->merge) {
    case ANNFEED_MERGE_SAME:
        return !column->differs && column->holders == input_count;
    case ANNFEED_MERGE_UNIQUE:
        return !column->differs;
    case ANNFEED_MERGE_ONLY:
        return column->holders == 1;
    default:
        return work->merge == ANNFEED_MERGE_FIRST;
    }
}

annfeed_status af_var_merge(const annfeed_values *genes, const af_var_input *inputs, size_t count,
                            annfeed_merge merge, bool keep_first, const annfeed_observer *observer,
                            af_var **var, annfeed_error *error)
{
    AF_TRY(AF_NEW(*var, 1, error));
    af_var *self = *var;
    self->genes = *genes;
    merging work = {.var = self, .merge = merge, .keep_first = keep_first};
    af_names dropped = {0};
    annfeed_status status;
    AF_CHECK(AF_NEW(work.origins, genes->length, error));
    for (size_t i = 0; i < count; i++)
        AF_CHECK(meet_input(&work, &inputs[i], i == 0, error));
    for (size_t i = 0; i < self->met.count; i++) {
        const char *name = self->met.items[i];
        if (af_names_find(&work.unusable, name) < 0)
            AF_CHECK(af_names_add(is_kept(&work, column_at(self, (int64_t)i), count) ? &self->kept
                                                                                     : &dropped,
                                  name, error));
    }
    char text[1024];
    if (dropped.count > 0)
        af_notify(observer, false, "columns of %s that are left out, which %s can change: %s",
                  inputs->name, af_option_name(AF_OPTION_MERGE),
                  af_names_join(&dropped, text, sizeof text));
    if (work.unusable.count > 0)
        af_notify(observer, true,
                  "columns of %s that cannot be read or stored, and are left out: %s", inputs->name,
                  af_names_join(&work.unusable, text, sizeof text));
done:
    af_names_free(&dropped);
    af_names_free(&work.unusable);
    free(work.origins);
    return status;
}

bool af_var_suits_base(const af_var *var)
{
    return !var->moves_base_genes;
}

static annfeed_status write_column(af_destination to, const char *frame, const char *name,
                                   const var_column *column, annfeed_error *error)
{
    annfeed_column about = column->about;
    about.name = name;
    about.categories = af_values_view(&column->categories);
    annfeed_values values = af_values_view(&column->entries.values);
    AF_TRY(af_write_column_group(to, frame, &about, error));
    AF_TRY(af_write_array(to, af_column_path(frame, name, af_column_values_child(&about)), values,
                          error));
    if (about.kind != ANNFEED_COLUMN_NULLABLE)
        return ANNFEED_OK;
    annfeed_values mask = {ANNFEED_BOOL, values.length, .data = column->entries.missing.data};
    return af_write_array(to, af_column_path(frame, name, "mask"), mask, error);
}

/* anndata lets a column have the index's name if it has its values, and stores them once. */
static bool index_is_column(const af_var *var)
{
    if (!var->index_name || af_names_find(&var->kept, var->index_name) < 0)
        return false;
    const var_column *column = column_at(var, af_names_find(&var->met, var->index_name));
    annfeed_values values = af_nullable_view(&column->entries);
    bool is_same = values.dtype == ANNFEED_STRING;
    for (int64_t i = 0; is_same && i < values.length; i++)
        is_same = af_compare_bytes(af_item(&values, i), af_item(&var->genes, i)) == 0;
    return is_same;
}

annfeed_status af_var_write(const af_var *var, af_destination to, const char *path,
                            annfeed_error *error)
{
    bool is_column = index_is_column(var);
    const char *index = is_column ? var->index_name : af_index_child(var->index_name, &var->kept);
    AF_TRY(af_write_frame_group(to, path, index, &var->kept, error));
    if (!is_column)
        AF_TRY(af_write_array(to, af_column_path(path, index, ""), var->genes, error));
    for (size_t i = 0; i < var->kept.count; i++) {
        const char *name = var->kept.items[i];
        AF_TRY(write_column(to, path, name, column_at(var, af_names_find(&var->met, name)), error));
    }
    return ANNFEED_OK;
}

void af_var_free(af_var *var)
{
    if (!var)
        return;
    for (size_t i = 0; i < var->met.count; i++)
        free_column(column_at(var, (int64_t)i));
    af_buffer_free(&var->columns);
    af_names_free(&var->met);
    af_names_free(&var->kept);
    free(var->index_name);
    free(var);
}
