/* Streams one shuffled epoch from h5ad files, Zarr stores or collections, and prints each batch's
 * size and first row.
 *
 *     cc stream.c -lannfeed -o stream && ./stream cells.h5ad */
#include <inttypes.h>
#include <stdio.h>

#include <annfeed/annfeed.h>

static annfeed_status consume(annfeed_epoch *epoch, annfeed_error *error)
{
    for (;;) {
        annfeed_batch *batch = NULL;
        annfeed_status status = annfeed_epoch_next(epoch, &batch, error);
        if (!batch)
            return status;
        /* A training step would read x->values, and for CSR also x->indices and x->indptr. */
        const annfeed_matrix *x = annfeed_batch_matrix(batch);
        printf("%" PRId64 " rows of %s, the first is row %" PRId64 "\n", x->shape[0],
               annfeed_dtype_name(x->dtype), annfeed_batch_rows(batch)[0]);
        annfeed_batch_free(batch);
    }
}

static annfeed_status stream(annfeed_source *source, annfeed_error *error)
{
    const annfeed_plan_options order = {
        .end_row = annfeed_source_matrix(source).shape[0],
        .batch_size = 256,
        .shuffle = true,
        .seed = 42,
    };
    annfeed_plan *plan = NULL;
    annfeed_loader *loader = NULL;
    annfeed_epoch *epoch = NULL;

    annfeed_status status = annfeed_plan_create(&order, &plan, error);
    if (status == ANNFEED_OK)
        status = annfeed_loader_create(source, NULL, &loader, error);
    if (status == ANNFEED_OK)
        status = annfeed_epoch_begin(loader, plan, &epoch, error);
    if (status == ANNFEED_OK)
        status = consume(epoch, error);

    annfeed_epoch_free(epoch);
    annfeed_loader_free(loader);
    annfeed_plan_free(plan);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs("usage: stream PATH...\n", stderr);
        return 2;
    }
    const char *const *paths = (const char *const *)argv + 1;
    annfeed_error error;
    annfeed_source *source = NULL;

    annfeed_status status =
        annfeed_source_open(paths, (size_t)argc - 1, NULL, NULL, &source, &error);
    if (status == ANNFEED_OK)
        status = stream(source, &error);
    annfeed_source_free(source);

    if (status != ANNFEED_OK)
        fprintf(stderr, "%s\n", error.message);
    return status == ANNFEED_OK ? 0 : 1;
}
