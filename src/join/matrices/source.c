#include "join/matrices/source.h"

#include "parallel/parallel.h"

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

typedef struct {
    const char *const *paths;
    annfeed_dataset_options options;
    af_buffer *datasets; /* those of each path */
} opening;

static annfeed_status open_path(void *context, int64_t number, af_thread_tools *tools,
                                annfeed_error *error)
{
    (void)tools;
    const opening *work = context;
    const char *path = work->paths[number];
    annfeed_store *store = work->options.stores ? work->options.stores[number] : NULL;
    annfeed_file *file;
    AF_TRY(af_file_open(store, path, work->options.allow_files, &file, error));
    annfeed_status status = ANNFEED_OK;
    if (file->names.count == 0)
        status = af_fail(error, ANNFEED_ERROR_FORMAT,
                         "%s: this collection has no datasets; add data to it first", path);
    for (size_t i = 0; i < file->names.count && status == ANNFEED_OK; i++) {
        annfeed_dataset *dataset;
        AF_CHECK(annfeed_dataset_open(file, i, &work->options, &dataset, error));
        status = af_buffer_append(&work->datasets[number], &dataset, sizeof(void *), error);
        if (status != ANNFEED_OK)
            annfeed_dataset_free(dataset);
    }
done:
    annfeed_file_free(file);
    return status;
}

static annfeed_status open_paths(opening *work, size_t count, annfeed_error *error)
{
    bool has_remote = false;
    int useful = 1;
    for (size_t i = 0; i < count; i++) {
        bool is_remote = work->options.stores && work->options.stores[i];
        has_remote |= is_remote;
        useful = (int)af_max(useful, annfeed_useful_openers(work->paths[i], is_remote));
    }
    int threads = has_remote ? AF_REMOTE_THREADS : annfeed_default_threads();
    af_parallel *parallel;
    AF_TRY(af_parallel_create(af_opening_threads(count, threads, useful), NULL, &parallel, error));
    annfeed_status status =
        af_parallel_run_ordered(parallel, (int64_t)count, open_path, work, error);
    af_parallel_free(parallel);
    return status;
}

annfeed_status annfeed_source_open(const char *const *paths, size_t count,
                                   const annfeed_dataset_options *dataset_options,
                                   const annfeed_source_options *options, annfeed_source **source,
                                   annfeed_error *error)
{
    *source = NULL;
    opening work = {paths,
                    .options = dataset_options ? *dataset_options : (annfeed_dataset_options){0}};
    AF_TRY(AF_NEW(work.datasets, count, error));
    af_buffer all = {0};
    annfeed_status status;
    AF_CHECK(open_paths(&work, count, error));
    for (size_t i = 0; i < count; i++)
        AF_CHECK(af_buffer_append(&all, work.datasets[i].data, work.datasets[i].size, error));
    status = annfeed_source_create((annfeed_dataset **)all.data, all.size / sizeof(void *), options,
                                   source, error);
done:
    for (af_buffer *own = work.datasets; own < work.datasets + count; own++) {
        for (size_t i = 0; i < own->size / sizeof(void *); i++)
            annfeed_dataset_free(((annfeed_dataset **)own->data)[i]);
        af_buffer_free(own);
    }
    free(work.datasets);
    af_buffer_free(&all);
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
