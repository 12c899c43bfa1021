#include "dataset/gene_names.h"

#include <stdio.h>

#include "base/dictionary.h"

static annfeed_status take_labels(af_reader *reader, const af_column *column, af_values *names,
                                  int64_t *unnamed, annfeed_error *error)
{
    af_nullable_values entries = {0};
    af_values stored = *names;
    *names = AF_STRINGS;
    annfeed_status status;
    AF_CHECK(af_column_read_as(reader, column, NULL, 0, af_column_dtype(column), &entries, error));
    if (entries.values.dtype != ANNFEED_STRING)
        AF_CHECK(af_nullable_to_labels(&entries, error));
    annfeed_values labels = af_nullable_view(&entries);
    annfeed_values index = af_values_view(&stored);
    for (int64_t i = 0; i < index.length; i++) {
        bool lacks = (labels.missing && labels.missing[i]) || af_item(&labels, i).size == 0;
        *unnamed += lacks;
        AF_CHECK(af_values_append(names, af_item(lacks ? &index : &labels, i), error));
    }
done:
    af_nullable_free(&entries);
    af_values_free(&stored);
    return status;
}

annfeed_status af_gene_names_read(const af_dataframe *var, af_values *names, int64_t *unnamed,
                                  annfeed_error *error)
{
    af_values_reset(names, ANNFEED_STRING);
    af_reader reader = {0};
    af_nullable_values entries = {.values = *names};
    annfeed_status status =
        af_column_read_as(&reader, &var->index, NULL, 0, ANNFEED_STRING, &entries, error);
    *names = entries.values;
    *unnamed = 0;
    if (status == ANNFEED_OK && var->names.count > 0)
        status = take_labels(&reader, var->columns, names, unnamed, error);
    af_buffer_free(&entries.missing);
    af_reader_free(&reader);
    return status;
}

/* Appends the name with the first suffix after `last` that makes it new to `taken`. */
static annfeed_status append_suffixed(af_bytes name, int32_t *last, af_dictionary *taken,
                                      af_values *names, annfeed_error *error)
{
    af_buffer text = {0};
    annfeed_status status;
    AF_CHECK(af_buffer_append(&text, name.data, name.size, error));
    for (int64_t known = taken->keys.length; taken->keys.length == known;) {
        char suffix[16];
        (void)snprintf(suffix, sizeof suffix, "-%d", ++*last);
        text.size = name.size;
        AF_CHECK(af_buffer_append(&text, suffix, strlen(suffix), error));
        AF_CHECK(af_dictionary_add(taken, af_buffer_bytes(&text), NULL, error));
    }
    status = af_values_append(names, af_buffer_bytes(&text), error);
done:
    af_buffer_free(&text);
    return status;
}

/* `numbers` has each name's number in `distinct`, and so counts up where a name first comes. */
static annfeed_status make_unique(af_values *names, const int32_t *numbers, af_dictionary *distinct,
                                  annfeed_error *error)
{
    int32_t *suffixes;
    AF_TRY(AF_NEW(suffixes, distinct->keys.length, error));
    af_values stored = *names;
    annfeed_values given = af_values_view(&stored);
    *names = AF_STRINGS;
    annfeed_status status = ANNFEED_OK;
    for (int64_t i = 0, met = 0; i < given.length && status == ANNFEED_OK; i++) {
        af_bytes name = af_item(&given, i);
        status = numbers[i] == met
                     ? af_values_append(names, name, error)
                     : append_suffixed(name, &suffixes[numbers[i]], distinct, names, error);
        met += numbers[i] == met;
    }
    af_values_free(&stored);
    free(suffixes);
    return status;
}

annfeed_status af_gene_names_settle(af_values *names, annfeed_repeated_genes rule, af_buffer *genes,
                                    annfeed_error *error)
{
    genes->size = 0;
    if (rule == ANNFEED_REPEATED_GENES_DEFAULT)
        return ANNFEED_OK;
    annfeed_values given = af_values_view(names);
    AF_TRY(af_buffer_resize_items(genes, given.length, sizeof(int32_t), error));
    int32_t *numbers = (int32_t *)genes->data;
    af_dictionary distinct = {.keys = AF_STRINGS};
    annfeed_status status = ANNFEED_OK;
    for (int64_t i = 0; i < given.length; i++) {
        int64_t known = distinct.keys.length;
        AF_CHECK(af_dictionary_add(&distinct, af_item(&given, i), &numbers[i], error));
        if (rule == ANNFEED_REPEATED_GENES_FIRST && numbers[i] < known)
            numbers[i] = -1;
    }
    if (distinct.keys.length == given.length) {
        genes->size = 0;
    } else if (rule == ANNFEED_REPEATED_GENES_UNIQUE) {
        status = make_unique(names, numbers, &distinct, error);
        genes->size = 0;
    } else {
        af_values_free(names);
        *names = distinct.keys;
        distinct.keys = AF_STRINGS;
    }
done:
    af_dictionary_free(&distinct);
    return status;
}
