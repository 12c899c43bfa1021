#include "join/matrices/source.h"

annfeed_status annfeed_source_create(annfeed_dataset *const *datasets, size_t count,
                                     const annfeed_source_options *options, annfeed_source **source,
                                     annfeed_error *error)
{
    *source = NULL;
    annfeed_join *join;
    AF_TRY(annfeed_join_create(options, (annfeed_selection){0}, &join, error));
    annfeed_status status = ANNFEED_OK;
    for (size_t i = 0; i < count; i++)
        AF_CHECK(annfeed_join_add(join, &datasets[i], error));
    status = annfeed_join_sources(join, source, error);
done:
    annfeed_join_free(join);
    return status;
}

static annfeed_status open_path(const char *path, annfeed_store *store,
                                const annfeed_dataset_options *options, annfeed_join *join,
                                annfeed_error *error)
{
    annfeed_file *file;
    AF_TRY(af_file_open(store, path, options ? options->allow_files : (annfeed_folders){0}, &file,
                        error));
    annfeed_status status = ANNFEED_OK;
    if (file->names.count == 0)
        status = af_fail(error, ANNFEED_ERROR_FORMAT,
                         "%s: this collection has no datasets; add data to it first", path);
    for (size_t i = 0; i < file->names.count && status == ANNFEED_OK; i++) {
        annfeed_dataset *dataset;
        AF_CHECK(annfeed_dataset_open(file, i, options, &dataset, error));
        status = annfeed_join_add(join, &dataset, error);
        annfeed_dataset_free(dataset);
    }
done:
    annfeed_file_free(file);
    return status;
}

annfeed_status annfeed_source_open(const char *const *paths, size_t count,
                                   const annfeed_dataset_options *dataset_options,
                                   const annfeed_source_options *options, annfeed_source **source,
                                   annfeed_error *error)
{
    *source = NULL;
    annfeed_join *join;
    annfeed_status status = annfeed_join_create(options, (annfeed_selection){0}, &join, error);
    for (size_t i = 0; i < count && status == ANNFEED_OK; i++)
        status = open_path(paths[i],
                           dataset_options && dataset_options->stores ? dataset_options->stores[i]
                                                                      : NULL,
                           dataset_options, join, error);
    if (status == ANNFEED_OK)
        status = annfeed_join_sources(join, source, error);
    annfeed_join_free(join);
    return status;
}

void annfeed_source_free(annfeed_source *source)
{
    if (!source || !af_release(&source->references))
        return;
    annfeed_table_free(source->obs);
    annfeed_table_free(source->codes);
    af_stack_free(&source->x);
    af_genes_release(source->genes);
    af_names_free(&source->warnings);
    for (size_t i = 0; i < source->dataset_count; i++)
        annfeed_dataset_free(source->datasets[i]);
    free(source->datasets);
    free(source->starts);
    free(source);
}

annfeed_matrix annfeed_source_matrix(const annfeed_source *source)
{
    return source->x.about;
}

const annfeed_values *annfeed_source_genes(const annfeed_source *source)
{
    return source->genes->named ? &source->gene_names : NULL;
}

const annfeed_table *annfeed_source_obs(const annfeed_source *source)
{
    return source->obs;
}

const annfeed_table *annfeed_source_codes(const annfeed_source *source)
{
    return source->codes;
}

size_t annfeed_source_warning_count(const annfeed_source *source)
{
    return source->warnings.count;
}

const char *annfeed_source_warning(const annfeed_source *source, size_t index)
{
    return index < source->warnings.count ? source->warnings.items[index] : NULL;
}
