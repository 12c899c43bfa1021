#include "dataset/gene_list.h"

#include <inttypes.h>

#include "array/gather.h"
#include "base/lock.h"
#include "base/option_names.h"
#include "base/random.h"

static void take_fingerprint(af_gene_list *list, const af_values *names)
{
    annfeed_values view = af_values_view(names);
    af_bytes offsets = {(const uint8_t *)view.offsets, (size_t)(view.length + 1) * sizeof(int64_t)};
    for (uint64_t i = 0; i < 2; i++)
        list->fingerprint[i] = af_hash(af_hash(i, offsets), af_all_bytes(&view));
    list->length = view.length;
    list->named = true;
}

static annfeed_status read_stored(const af_gene_list *list, af_values *names, af_buffer *genes,
                                  int64_t *unnamed, annfeed_error *error)
{
    AF_TRY(af_gene_names_read(list->var, names, unnamed, error));
    return af_gene_names_settle(names, list->repeats, genes, error);
}

static annfeed_status recognise_stored(af_gene_list *list, size_t room, annfeed_error *error)
{
    af_values *names = &list->held;
    af_buffer *genes = &list->held_columns;
    annfeed_status status = read_stored(list, names, genes, &list->unnamed, error);
    if (status == ANNFEED_OK)
        take_fingerprint(list, names);
    list->fingerprint[2] = genes->size > 0 ? af_hash(0, af_buffer_bytes(genes)) : 0;
    if (status != ANNFEED_OK ||
        names->data.capacity + names->offsets.capacity + genes->capacity > room)
        af_gene_list_forget(list);
    return status;
}

/* Thousands of streams may share one var. */
static annfeed_status recognise(af_gene_list *list, af_tree *tree, const char *var,
                                const char *column, size_t room, annfeed_error *error)
{
    list->width = list->var->row_count;
    if (!tree->var_holder || strcmp(var, "var") != 0)
        return recognise_stored(list, room, error);
    af_known_genes *shared = &tree->var_holder->known_genes[column || list->repeats];
    uint64_t naming = af_hash(list->repeats, af_text_bytes(column ? column : "")) | 1;
    af_lock(AF_LOCK_LISTS);
    af_known_genes known = *shared;
    af_unlock(AF_LOCK_LISTS);
    if (known.naming == naming) {
        memcpy(list->fingerprint, known.fingerprint, sizeof known.fingerprint);
        list->named = true;
        list->length = known.length;
        list->unnamed = known.unnamed;
        return ANNFEED_OK;
    }
    AF_TRY(recognise_stored(list, room, error));
    af_lock(AF_LOCK_LISTS);
    *shared = (af_known_genes){naming, .length = list->length, list->unnamed};
    memcpy(shared->fingerprint, list->fingerprint, sizeof list->fingerprint);
    af_unlock(AF_LOCK_LISTS);
    return ANNFEED_OK;
}

annfeed_status af_gene_list_open(af_tree *tree, const char *parent, const char *var, int64_t width,
                                 af_gene_list *list, annfeed_error *error)
{
    *list = (af_gene_list){0};
    AF_TRY(af_dataframe_open(tree, parent, var, AF_NO_COLUMNS, &list->var, error));
    if (width >= 0 && list->var->row_count != width)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "%s: it has %" PRId64 " rows but the matrix has %" PRId64 " columns",
                       list->var->label, list->var->row_count, width);
    af_reader reader = {0};
    annfeed_status status = af_check_list(&reader, list->var->index.values, error);
    af_reader_free(&reader);
    AF_TRY(status);
    return recognise(list, tree, var, NULL, 0, error);
}

annfeed_status af_gene_list_rename(af_gene_list *list, af_tree *tree, const char *parent,
                                   const char *var, const char *column,
                                   annfeed_repeated_genes repeats, size_t room,
                                   annfeed_error *error)
{
    af_dataframe *frame = list->var;
    char text[1024];
    if (column && af_names_find(&frame->available, column) >= 0) {
        af_dataframe_release(frame);
        list->var = NULL;
        AF_TRY(af_dataframe_open(tree, parent, var, (annfeed_selection){true, &column, 1},
                                 &list->var, error));
    } else if (column && (!frame->index_name || strcmp(frame->index_name, column) != 0)) {
        return af_fail(error, ANNFEED_ERROR_MISMATCH,
                       "%s: there is no column \"%s\" to name the genes by (it has: %s); change %s "
                       "for this input, or leave out the matrices of this var with %s",
                       frame->label, column, af_names_join(&frame->available, text, sizeof text),
                       af_option_name(AF_OPTION_VAR_NAMES), af_option_name(AF_OPTION_ARRAYS));
    }
    list->repeats = repeats;
    return column || repeats ? recognise(list, tree, var, column, room, error) : ANNFEED_OK;
}

void af_gene_list_forget(af_gene_list *list)
{
    if (list->var)
        af_values_free(&list->held);
    af_buffer_free(&list->held_columns);
}

annfeed_status af_gene_list_copy(const annfeed_values *names, int64_t width, af_gene_list *list,
                                 annfeed_error *error)
{
    *list = (af_gene_list){.width = width, .held = AF_STRINGS};
    if (names->dtype != ANNFEED_STRING || names->length != width)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "there are %" PRId64 " gene names for %" PRId64
                       " columns; give one string for each",
                       names->length, width);
    AF_TRY(af_values_extend(&list->held, names, error));
    take_fingerprint(list, &list->held);
    return ANNFEED_OK;
}

annfeed_status af_gene_list_read(const af_gene_list *list, af_values *names, annfeed_error *error)
{
    af_values_reset(names, ANNFEED_STRING);
    if (!list->var || list->held.length > 0) {
        annfeed_values held = af_values_view(&list->held);
        return af_values_extend(names, &held, error);
    }
    af_buffer genes = {0};
    annfeed_status status = read_stored(list, names, &genes, &(int64_t){0}, error);
    af_buffer_free(&genes);
    return status;
}

annfeed_status af_gene_list_read_columns(const af_gene_list *list, af_buffer *genes,
                                         annfeed_error *error)
{
    genes->size = 0;
    if (list->held.length > 0)
        return af_buffer_append(genes, list->held_columns.data, list->held_columns.size, error);
    af_values names = AF_STRINGS;
    annfeed_status status = read_stored(list, &names, genes, &(int64_t){0}, error);
    af_values_free(&names);
    return status;
}

bool af_gene_lists_equal(const af_gene_list *a, const af_gene_list *b)
{
    return a->named == b->named && a->fingerprint[0] == b->fingerprint[0] &&
           a->fingerprint[1] == b->fingerprint[1];
}

void af_gene_list_free(af_gene_list *list)
{
    af_dataframe_release(list->var);
    af_values_free(&list->held);
    af_buffer_free(&list->held_columns);
    *list = (af_gene_list){0};
}
