#include "shuffle/inputs/var.h"

#include "base/option_names.h"
#include "parallel/parallel.h"
#include "shuffle/inputs/var_column.h"

#define ORIGINAL "original_"

struct af_var {
    annfeed_values genes; /* borrowed */
    char *index_name;
    af_names met;      /* every column of every input */
    af_buffer columns; /* a af_var_column for each */
    af_names kept;
    bool moves_base_genes;
};

static af_var_column *column_at(const af_var *var, int64_t number)
{
    return (af_var_column *)var->columns.data + number;
}

typedef struct {
    af_var *var;
    annfeed_merge merge;
    bool keep_first;
    int64_t *origins;
    int64_t base_genes; /* which come first */
    af_names unusable;
} merging;

/* Without a name, reads the index. */
static annfeed_status read_column(const merging *work, const af_var_input *input, const char *name,
                                  af_var_column *column, annfeed_error *error)
{
    af_dataframe *frame;
    AF_TRY(af_dataframe_open(input->tree, input->parent, input->name,
                             (annfeed_selection){true, &name, name != NULL}, &frame, error));
    annfeed_status status = af_var_column_read(name ? frame->columns : &frame->index, work->origins,
                                               work->var->genes.length, column, error);
    af_dataframe_release(frame);
    return status;
}

/* Reads only if the input has some gene, from `first` on, that lacks a value. */
static annfeed_status fill_column(const merging *work, const af_var_input *input, const char *name,
                                  int64_t first, af_var_column *column, annfeed_error *error)
{
    int64_t count = work->var->genes.length;
    while (first < count && (work->origins[first] < 0 || !af_var_column_lacks(column, first)))
        first++;
    if (first == count)
        return ANNFEED_OK;
    af_var_column other = {0};
    annfeed_status status = read_column(work, input, name, &other, error);
    if (status == ANNFEED_OK)
        status = af_var_column_fill(column, &other, first, error);
    af_var_column_free(&other);
    return status == ANNFEED_ERROR_FORMAT ? ANNFEED_OK : status;
}

/* Reads the first of that name, and compares later ones with it. */
static annfeed_status take_column(const merging *work, const af_var_input *input, const char *name,
                                  af_var_column *column, bool is_new, annfeed_error *error)
{
    AF_TRY(af_check_column_name(name, error));
    af_var_column other = {0};
    annfeed_status status = read_column(work, input, name, is_new ? column : &other, error);
    if (status == ANNFEED_OK && !is_new)
        status = af_var_column_compare(column, &other, error);
    af_var_column_free(&other);
    return status;
}

static annfeed_status keep_column(const merging *work, const af_var_input *input, const char *name,
                                  af_var_column *column, annfeed_error *error)
{
    annfeed_status status = take_column(work, input, name, column, column->holders == 0, error);
    column->holders = 1;
    column->is_of_base = true;
    if (status != ANNFEED_ERROR_FORMAT && !column->differs)
        return status;
    return af_fail(error, ANNFEED_ERROR_REFUSED,
                   "%s: %s/%s/%s: an append cannot keep this column, since %s", input->tree->label,
                   input->parent, input->name, name,
                   column->differs ? "an earlier dataset has other values in it; make them agree, "
                                     "or give each its own name"
                                   : "its type or name is not supported; move it to varm or uns");
}

/* Adds one without values, unless there is one of that name. */
static annfeed_status find_column(af_var *var, const char *name, af_var_column **column,
                                  annfeed_error *error)
{
    if (af_names_find(&var->met, name) < 0) {
        AF_TRY(af_buffer_append(&var->columns, &(af_var_column){0}, sizeof **column, error));
        AF_TRY(af_names_add(&var->met, name, error));
    }
    *column = column_at(var, af_names_find(&var->met, name));
    return ANNFEED_OK;
}

/* Each gene gets the name that it had in the first input that was renamed. */
static annfeed_status keep_old_names(merging *work, const af_var_input *input,
                                     const af_names *own_columns, annfeed_error *error)
{
    char *name;
    AF_TRY(AF_KEEP(name, af_copy_string(ORIGINAL "name"), error));
    while (af_names_find(own_columns, name) >= 0 || af_names_find(&work->unusable, name) >= 0) {
        char *longer = af_format(ORIGINAL "%s", name);
        free(name);
        AF_TRY(AF_KEEP(name, longer, error));
    }
    af_var_column *column;
    annfeed_status status = find_column(work->var, name, &column, error);
    free(name);
    AF_TRY(status);
    if (column->stays)
        return fill_column(work, input, NULL, 0, column, error);
    af_var_column_free(column);
    *column = (af_var_column){.holders = 1, .stays = true};
    return read_column(work, input, NULL, column, error);
}

static annfeed_status meet_column(merging *work, const af_var_input *input, bool is_first,
                                  const char *name, annfeed_error *error)
{
    af_var_column *column;
    AF_TRY(find_column(work->var, name, &column, error));
    column->stays |= input->is_base || (is_first && work->keep_first);
    if (input->is_base)
        return keep_column(work, input, name, column, error);
    if (column->is_of_base)
        return fill_column(work, input, name, work->base_genes, column, error);
    bool is_new = column->holders++ == 0;
    bool compares = work->merge == ANNFEED_MERGE_SAME || work->merge == ANNFEED_MERGE_UNIQUE;
    bool matters = is_new ? work->merge != ANNFEED_MERGE_NONE || column->stays
                          : compares && !column->differs && !column->stays;
    if (!matters || af_names_find(&work->unusable, name) >= 0)
        return ANNFEED_OK;
    annfeed_status status = take_column(work, input, name, column, is_new, error);
    return status == ANNFEED_ERROR_FORMAT ? af_names_add(&work->unusable, name, error) : status;
}

/* Of rows that make one gene, the first stands for it. */
static void find_origins(merging *work, const af_var_input *input, int64_t rows)
{
    for (int64_t gene = 0; gene < work->var->genes.length; gene++)
        work->origins[gene] = -1;
    for (int64_t row = rows; row-- > 0;) {
        int64_t gene = input->map ? input->map->targets[row] : row;
        if (gene >= 0 && gene < work->var->genes.length)
            work->origins[gene] = row;
        if (input->is_base)
            work->base_genes = af_max(work->base_genes, gene + 1);
    }
}

static annfeed_status meet_input(merging *work, const af_var_input *input, bool is_first,
                                 annfeed_error *error)
{
    af_var *var = work->var;
    const af_dataframe *frame = input->frame;
    if (frame->available.count > 0)
        find_origins(work, input, frame->row_count);
    var->moves_base_genes |= input->is_base && input->map;
    if (is_first && frame->index_name && !input->is_renamed)
        AF_TRY(AF_KEEP(var->index_name, af_copy_string(frame->index_name), error));
    for (size_t i = 0; i < frame->available.count; i++)
        AF_TRY(meet_column(work, input, is_first, frame->available.items[i], error));
    if (input->is_renamed)
        AF_TRY(keep_old_names(work, input, &frame->available, error));
    return ANNFEED_OK;
}

static bool is_kept(const merging *work, const af_var_column *column, size_t input_count)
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

/* anndata lets a column have the index's name if it has its values, and stores them once. */
static bool index_is_column(const af_var *var)
{
    if (!var->index_name || af_names_find(&var->kept, var->index_name) < 0)
        return false;
    const af_var_column *column = column_at(var, af_names_find(&var->met, var->index_name));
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
        AF_TRY(af_var_column_write(to, path, name, column_at(var, af_names_find(&var->met, name)),
                                   error));
    }
    return ANNFEED_OK;
}

void af_var_free(af_var *var)
{
    if (!var)
        return;
    for (size_t i = 0; i < var->met.count; i++)
        af_var_column_free(column_at(var, (int64_t)i));
    af_buffer_free(&var->columns);
    af_names_free(&var->met);
    af_names_free(&var->kept);
    free(var->index_name);
    free(var);
}
