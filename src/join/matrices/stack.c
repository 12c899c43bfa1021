#include "join/matrices/stack.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/option_names.h"

static const char *format_row_shape(const annfeed_matrix *matrix, char *text, size_t size)
{
    size_t used = (size_t)snprintf(text, size, "%s", matrix->ndim == 1 ? "a single number" : "");
    for (int axis = 1; axis < matrix->ndim && used < size; axis++)
        used += (size_t)snprintf(text + used, size - used, "%s%" PRId64, axis > 1 ? " x " : "",
                                 matrix->shape[axis]);
    return text;
}

annfeed_matrix af_joined_form(const af_stack_part *part, int64_t width)
{
    annfeed_matrix form = part->matrix->about;
    if (part->genes) {
        form.ndim = (int)af_max(form.ndim, 2);
        form.shape[1] = width;
    }
    return form;
}

static annfeed_status check_row_shape(const af_stack *stack, const af_stack_part *part,
                                      int64_t width, annfeed_error *error)
{
    annfeed_matrix form = af_joined_form(part, width);
    bool fits = af_max(form.ndim, 2) == af_max(stack->about.ndim, 2) &&
                af_column_count(&form) == af_column_count(&stack->about);
    for (int axis = 2; fits && axis < form.ndim; axis++)
        fits = form.shape[axis] == stack->about.shape[axis];
    if (fits)
        return ANNFEED_OK;
    char found[128];
    char expected[128];
    return af_fail(error, ANNFEED_ERROR_MISMATCH,
                   "%s: its rows have shape %s, but those of %s have %s; choose matrices with "
                   "the same columns",
                   part->matrix->label, format_row_shape(&form, found, sizeof found),
                   stack->parts[0].matrix->label,
                   format_row_shape(&stack->about, expected, sizeof expected));
}

annfeed_status af_stack_join(af_stack *stack, int64_t width, annfeed_error *error)
{
    annfeed_matrix *about = &stack->about;
    *about = af_joined_form(&stack->parts[0], width);
    about->shape[0] = about->nnz = 0;
    bool has_gaps = false;
    for (const af_stack_part *part = stack->parts; part < stack->parts + stack->part_count;
         part++) {
        const annfeed_matrix *own = &part->matrix->about;
        AF_TRY(check_row_shape(stack, part, width, error));
        if (about->ndim < own->ndim) { /* a vector joins a column as one */
            about->ndim = 2;
            about->shape[1] = 1;
        }
        about->layout = own->layout == ANNFEED_DENSE ? about->layout : ANNFEED_CSR;
        about->dtype = af_dtype_promote(about->dtype, own->dtype);
        has_gaps |= part->genes && part->genes->kept < width;
        int64_t stored =
            own->layout == ANNFEED_DENSE ? own->shape[0] * af_row_items(own) : own->nnz;
        if (!af_add_fits(about->shape[0], own->shape[0], &about->shape[0]) ||
            !af_add_fits(about->nnz, stored, &about->nnz))
            return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: its shape is impossibly large",
                           part->matrix->label);
    }
    about->indices_dtype = about->indptr_dtype =
        about->layout == ANNFEED_CSR && about->shape[1] > INT32_MAX ? ANNFEED_INT64 : ANNFEED_INT32;
    /* As in anndata.concat, an unmeasured gene is NaN in a dense result and 0 in a sparse one. */
    if (about->layout == ANNFEED_DENSE && has_gaps && !stack->fills_zeros) {
        double missing = NAN;
        about->dtype = af_dtype_has_nan(about->dtype) ? about->dtype : ANNFEED_FLOAT64;
        af_cast(&missing, ANNFEED_FLOAT64, stack->fill, about->dtype, 1);
    }
    return ANNFEED_OK;
}

/* Why that type cannot hold the part's rows, whatever their values; or NULL. */
static const char *obstacle(const af_stack *stack, const af_stack_part *part, annfeed_dtype dtype)
{
    if (af_dtype_kind(part->matrix->about.dtype) == 'c')
        return "it has complex numbers";
    if (stack->about.layout != ANNFEED_DENSE)
        return dtype == ANNFEED_FLOAT16 ? "SciPy has no sparse matrices of that type" : NULL;
    if (part->matrix->is_blank && part->matrix->about.shape[0] > 0 && !af_dtype_has_nan(dtype))
        return "this input lacks it, for which a dense matrix has NaN";
    return part->genes && part->genes->kept < stack->about.shape[1] && !af_dtype_has_nan(dtype)
               ? "it lacks some of the genes, for which a dense matrix has NaN"
               : NULL;
}

annfeed_status af_stack_choose_dtype(af_stack *stack, annfeed_dtype dtype, size_t first_rounded,
                                     annfeed_error *error)
{
    for (size_t i = 0; i < stack->part_count; i++) {
        af_stack_part *part = &stack->parts[i];
        const char *cause = obstacle(stack, part, dtype);
        if (cause)
            return af_fail(error, ANNFEED_ERROR_MISMATCH,
                           "%s: it cannot be stored as %s, since %s; give another type as %s",
                           part->matrix->label, annfeed_dtype_name(dtype), cause,
                           af_option_name(AF_OPTION_DTYPE));
        part->may_round = i >= first_rounded;
    }
    stack->about.dtype = dtype;
    stack->has_chosen_dtype = true;
    af_cast(&(double){NAN}, ANNFEED_FLOAT64, stack->fill, dtype, 1);
    return ANNFEED_OK;
}

void af_stack_free(af_stack *stack)
{
    for (size_t i = 0; i < stack->part_count; i++)
        af_gene_sets_free(&stack->parts[i].gene_sets);
    free(stack->parts);
    *stack = (af_stack){0};
}

/* What the type stores for a mark, or 0 if it cannot hold it. */
static double mark_as(annfeed_dtype dtype, double mark)
{
    _Alignas(max_align_t) uint8_t item[AF_MAX_ITEM_SIZE];
    double stored;
    af_cast(&mark, ANNFEED_FLOAT64, item, dtype, 1);
    af_cast(item, dtype, &stored, ANNFEED_FLOAT64, 1);
    bool rounds = af_dtype_kind(dtype) == 'f' && !isinf(stored);
    return rounds || stored == mark ? stored : 0;
}

annfeed_status af_stack_stored_mark(const af_stack *stack, double *mark, annfeed_error *error)
{
    if (*mark == 0)
        return ANNFEED_OK;
    double found = 0;
    for (size_t i = 0; i < stack->part_count; i++) {
        const af_matrix *matrix = stack->parts[i].matrix;
        double stored = mark_as(matrix->about.dtype, *mark);
        if (found != 0 && islessgreater(stored, found) && stored != 0)
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "%s: as %s, the missing value %g is another number than in the inputs "
                           "before it; store them all in one type",
                           matrix->label, annfeed_dtype_name(matrix->about.dtype), *mark);
        found = stored != 0 ? stored : found;
    }
    const af_matrix *first = stack->parts[0].matrix;
    if (found == 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: its type, %s, cannot hold the missing value %g; give the number that "
                       "is stored for one, such as 255 where -1 was written as uint8",
                       first->label, annfeed_dtype_name(first->about.dtype), *mark);
    *mark = found;
    return ANNFEED_OK;
}

int64_t af_stack_mean_row_bytes(const af_stack *stack)
{
    const annfeed_matrix *about = &stack->about;
    int64_t size = (int64_t)annfeed_dtype_size(about->dtype);
    if (about->layout == ANNFEED_DENSE)
        return af_max(af_row_items(about) * size, 1);
    int64_t mean_length = af_min(about->nnz / af_max(about->shape[0], 1), INT32_MAX);
    return (mean_length + 1) * (size + (int64_t)annfeed_dtype_size(about->indices_dtype));
}
