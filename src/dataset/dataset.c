#include "dataset/dataset.h"

#include "anndata/transpose.h"
#include "dataset/frame_matrix.h"
#include "mudata/names.h"
#include "mudata/view.h"

/* The last step of opening, since the loader reads rows. */
static annfeed_status make_rows(annfeed_dataset **dataset, annfeed_status status, uint64_t limit,
                                annfeed_error *error)
{
    if (status == ANNFEED_OK) {
        (*dataset)->stored = (*dataset)->matrix.about;
        if ((*dataset)->stored.layout == ANNFEED_CSC)
            status = af_transpose_in_memory(&(*dataset)->matrix, limit, error);
    }
    if (status != ANNFEED_OK) {
        annfeed_dataset_free(*dataset);
        *dataset = NULL;
    }
    return status;
}

annfeed_status af_dataset_open_obs(const annfeed_dataset *dataset, annfeed_selection columns,
                                   af_dataframe **obs, annfeed_error *error)
{
    if (!dataset->tree) {
        *obs = af_dataframe_retain(dataset->obs);
        return ANNFEED_OK;
    }
    AF_TRY(af_dataframe_open(dataset->tree, dataset->element.owner, "obs", columns, obs, error));
    return af_dataframe_check_rows(*obs, dataset->element.path, dataset->matrix.about.shape[0],
                                   error);
}

annfeed_status af_dataset_open_stored(const annfeed_file *file, af_location location,
                                      const char *name, annfeed_dataset **dataset,
                                      annfeed_error *error)
{
    AF_TRY(AF_NEW(*dataset, 1, error));
    annfeed_dataset *self = *dataset;
    af_element *element = &self->element;
    self->tree = af_tree_retain(location.tree);
    if (file->is_collection) {
        AF_TRY(AF_KEEP(self->first_root, af_copy_string(file->datasets[0].root), error));
        self->first_tree = af_tree_retain(file->datasets[0].tree);
    }
    AF_TRY(af_element_find(location, name, element, error));
    AF_TRY(element->is_frame ? af_frame_matrix_open(location.tree, element->path, &self->matrix,
                                                    &self->genes, error)
                             : af_matrix_open(location.tree, element->path, &self->matrix, error));
    AF_TRY(
        af_check_recorded_rows(file, location, element->path, self->matrix.about.shape[0], error));
    if (!element->var || self->matrix.about.ndim < 2)
        return ANNFEED_OK;
    return af_gene_list_open(location.tree, element->owner, element->var,
                             self->matrix.about.shape[1], &self->genes, error);
}

/* Messages call a modality's matrix as the user does. */
static annfeed_status relabel(annfeed_dataset *dataset, const char *root, const char *name,
                              annfeed_error *error)
{
    if (*root || !af_within_modality(name))
        return ANNFEED_OK;
    free(dataset->matrix.label);
    return AF_KEEP(dataset->matrix.label, af_format("%s: %s", dataset->tree->label, name), error);
}

annfeed_status annfeed_dataset_open(const annfeed_file *file, size_t index,
                                    const annfeed_dataset_options *options,
                                    annfeed_dataset **dataset, annfeed_error *error)
{
    static const annfeed_dataset_options defaults;
    options = options ? options : &defaults;
    *dataset = NULL;
    af_location location;
    AF_TRY(af_file_locate(file, index, &location, error));
    annfeed_selection columns = options->obs;
    annfeed_status status;
    const char *given = options->x ? options->x : "X", *name = given;
    af_mudata_choose(&location, &name);
    AF_CHECK(af_dataset_open_stored(file, location, name, dataset, error));
    AF_CHECK(relabel(*dataset, location.root, given, error));
    for (size_t i = 0; columns.only && i < columns.count; i++)
        AF_CHECK(af_names_add(&(*dataset)->wanted_obs, columns.names[i], error));
    if (!columns.only || columns.count > 0)
        status = af_dataset_open_obs(*dataset, columns, &(*dataset)->obs, error);
done:
    return make_rows(dataset, status, AF_TRANSPOSE_LIMIT, error);
}

static annfeed_status name_columns(annfeed_dataset *dataset, const annfeed_values *genes,
                                   annfeed_error *error)
{
    const af_matrix *matrix = &dataset->matrix;
    if (!genes || matrix->about.ndim < 2)
        return ANNFEED_OK;
    return af_in_context(af_gene_list_copy(genes, matrix->about.shape[1], &dataset->genes, error),
                         error, "%s", matrix->label);
}

static annfeed_status note_store(annfeed_dataset *dataset, const af_tree *tree, const char *path,
                                 annfeed_error *error)
{
    dataset->store = af_store_retain(tree->root->store);
    AF_TRY(AF_KEEP(dataset->store_label, af_copy_string(tree->label), error));
    return af_element_at(path, &dataset->element, error);
}

static annfeed_status open_matrix(annfeed_store *store, const char *path, annfeed_folders allowed,
                                  const char *element, const annfeed_values *genes,
                                  annfeed_dataset **dataset, annfeed_error *error)
{
    AF_TRY(AF_NEW(*dataset, 1, error));
    af_tree *tree = NULL;
    annfeed_status status;
    AF_CHECK(af_tree_open_allowing(store, path, allowed, &tree, error));
    element += strspn(element, "/");
    AF_CHECK(af_matrix_open(tree, element, &(*dataset)->matrix, error));
    if (tree->root)
        AF_CHECK(note_store(*dataset, tree, element, error));
    AF_CHECK(name_columns(*dataset, genes, error));
done:
    af_tree_release(tree);
    return make_rows(dataset, status, AF_TRANSPOSE_LIMIT, error);
}

annfeed_status annfeed_dataset_open_matrix(const char *path, const char *element,
                                           const annfeed_values *genes, annfeed_dataset **dataset,
                                           annfeed_error *error)
{
    return open_matrix(NULL, path, (annfeed_folders){0}, element, genes, dataset, error);
}

annfeed_status annfeed_dataset_open_matrix_allowing(const char *path, annfeed_folders allowed,
                                                    const char *element,
                                                    const annfeed_values *genes,
                                                    annfeed_dataset **dataset, annfeed_error *error)
{
    return open_matrix(NULL, path, allowed, element, genes, dataset, error);
}

annfeed_status annfeed_dataset_open_matrix_in(annfeed_store *store, const char *element,
                                              const annfeed_values *genes,
                                              annfeed_dataset **dataset, annfeed_error *error)
{
    return open_matrix(store, NULL, (annfeed_folders){0}, element, genes, dataset, error);
}

annfeed_status annfeed_dataset_wrap(const char *label, const annfeed_matrix *matrix,
                                    const annfeed_values *genes, annfeed_dataset **dataset,
                                    annfeed_error *error)
{
    *dataset = NULL;
    if ((unsigned)matrix->dtype >= ANNFEED_STRING || (unsigned)matrix->layout > ANNFEED_CSC)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "%s: it is not a matrix of numbers", label);
    AF_TRY(AF_NEW(*dataset, 1, error));
    annfeed_status status;
    AF_CHECK(af_matrix_wrap(label, matrix, false, &(*dataset)->matrix, error));
    AF_CHECK(name_columns(*dataset, genes, error));
done:
    return make_rows(dataset, status, UINT64_MAX, error);
}

annfeed_status af_dataset_blank(const char *label, annfeed_matrix like, int64_t rows,
                                annfeed_dataset **dataset, annfeed_error *error)
{
    AF_TRY(AF_NEW(*dataset, 1, error));
    return af_matrix_blank(label, like, rows, &(*dataset)->matrix, error);
}

annfeed_status annfeed_dataset_blank(const annfeed_dataset *like, int64_t rows,
                                     const annfeed_values *genes, annfeed_dataset **dataset,
                                     annfeed_error *error)
{
    *dataset = NULL;
    if (rows < 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "a dataset cannot have fewer than 0 rows");
    annfeed_matrix form = like->matrix.about;
    if (genes && form.ndim >= 2)
        form.shape[1] = genes->length;
    annfeed_status status;
    AF_CHECK(af_dataset_blank(like->matrix.label, form, rows, dataset, error));
    AF_CHECK(name_columns(*dataset, genes, error));
done:
    return make_rows(dataset, status, UINT64_MAX, error);
}

void annfeed_dataset_free(annfeed_dataset *dataset)
{
    if (!dataset || !af_release(&dataset->references))
        return;
    af_matrix_free(&dataset->matrix);
    af_gene_list_free(&dataset->genes);
    af_dataframe_release(dataset->obs);
    af_names_free(&dataset->wanted_obs);
    af_tree_release(dataset->tree);
    af_element_free(&dataset->element);
    af_tree_release(dataset->first_tree);
    free(dataset->first_root);
    af_store_release(dataset->store);
    free(dataset->store_label);
    free(dataset);
}

annfeed_matrix annfeed_dataset_matrix(const annfeed_dataset *dataset)
{
    return dataset->stored;
}
