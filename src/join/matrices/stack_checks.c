#include "join/matrices/stack_checks.h"

#include <inttypes.h>
#include <math.h>

#include "base/option_names.h"

bool af_stack_narrows(const af_stack *stack, const af_stack_part *part)
{
    annfeed_dtype own = part->matrix->about.dtype;
    return stack->has_chosen_dtype && own != stack->about.dtype &&
           (af_dtype_promote(own, stack->about.dtype) != stack->about.dtype ||
            annfeed_dtype_size(own) == sizeof(int64_t));
}

/* Only 64-bit integers can be joined as a type that does not hold all their values. */
static annfeed_status check_exact(const af_stack *stack, const af_row_request *request,
                                  annfeed_error *error)
{
    const af_matrix *matrix = stack->parts[request->part].matrix;
    bool is_wide = matrix->about.dtype == ANNFEED_INT64 || matrix->about.dtype == ANNFEED_UINT64;
    if (!is_wide || matrix->about.dtype == stack->about.dtype)
        return ANNFEED_OK;
    int64_t doubles = (int64_t)(annfeed_dtype_size(stack->about.dtype) / sizeof(double));
    for (int64_t row = 0; row < request->count; row++) {
        const double *values = request->slots[row].values;
        bool is_large = false;
        for (int64_t i = 0; i < request->slots[row].length * doubles; i++)
            is_large |= fabs(values[i]) >= 0x1p53;
        if (is_large)
            return af_fail(error, ANNFEED_ERROR_MISMATCH,
                           "%s: row %" PRId64 " has a whole number of 2^53 or more, which would be "
                           "rounded, since the inputs are joined as %s; give every input this "
                           "array, with one type and the same columns, or leave it out",
                           matrix->label, request->rows[row],
                           annfeed_dtype_name(stack->about.dtype));
    }
    return ANNFEED_OK;
}

annfeed_status af_stack_check_values(const af_stack *stack, const af_row_request *request,
                                     const af_cast_check *found, annfeed_error *error)
{
    if (!stack->has_chosen_dtype)
        return check_exact(stack, request, error);
    if (!found->failed)
        return ANNFEED_OK;
    const af_matrix *matrix = stack->parts[request->part].matrix;
    return af_fail(error, ANNFEED_ERROR_MISMATCH,
                   "%s: it has the value %.*g, which %s cannot hold%s; give a type that does as %s",
                   matrix->label, matrix->about.dtype == ANNFEED_FLOAT32 ? 9 : 17, found->misfit,
                   annfeed_dtype_name(stack->about.dtype),
                   found->may_round ? "" : ", and an append changes no value of the collection",
                   af_option_name(AF_OPTION_DTYPE));
}

annfeed_status af_stack_check_overflow(const af_stack *stack, const af_stack_part *part,
                                       annfeed_error *error)
{
    if (!stack->has_chosen_dtype && !(part->genes && part->genes->summed.size > 0))
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_MISMATCH,
                   "%s: the values of a repeated gene add up to more than %s can hold; give X and "
                   "the layers a wider type with %s, or choose another way with %s",
                   part->matrix->label, annfeed_dtype_name(stack->about.dtype),
                   af_option_name(AF_OPTION_DTYPE), af_option_name(AF_OPTION_REPEATED_GENES));
}

annfeed_status af_stack_check_genes(const af_stack_part *part, const af_sparse_row *row,
                                    annfeed_error *error)
{
    if (af_count_positive(row->values, row->dtype, row->length, part->least_genes) >=
        part->least_genes)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_FORMAT,
                   "%s: a row reaches %" PRId64 " genes only because it lists some of them twice; "
                   "add up the repeated entries first, as with X.sum_duplicates()",
                   part->matrix->label, part->least_genes);
}
