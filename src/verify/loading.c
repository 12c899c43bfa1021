/* Opens and joins the datasets as the loader does, for what only that finds: datasets that are
 * sound but do not fit together, and a matrix of a kind that cannot be loaded. */
#include "annfeed/source.h"
#include "verify/verify.h"

static annfeed_status join(const annfeed_file *file, const af_inspection *datasets,
                           const char *element, annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    annfeed_dataset_options options = {.x = element, .obs.only = strcmp(element, "X") != 0};
    annfeed_source *source = NULL;
    annfeed_dataset **opened;
    size_t count = 0;
    AF_TRY(AF_NEW(opened, file->names.count, error));
    for (size_t i = 0; i < file->names.count; i++) {
        AF_CHECK(af_parallel_report(datasets[i].parallel, error));
        if (af_names_find(&datasets[i].matrices, element) >= 0)
            AF_CHECK(annfeed_dataset_open(file, i, &options, &opened[count++], error));
    }
    status = annfeed_source_create(opened, count, NULL, &source, error);
done:
    annfeed_source_free(source);
    for (size_t i = 0; i < count; i++)
        annfeed_dataset_free(opened[i]);
    free(opened);
    return status;
}

annfeed_status af_verify_loading(af_inspection *root, const annfeed_file *file,
                                 const af_inspection *datasets, annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    af_names elements = {0};
    for (size_t i = 0; i < file->names.count; i++) {
        for (size_t j = 0; j < datasets[i].matrices.count; j++)
            AF_CHECK(af_names_include(&elements, datasets[i].matrices.items[j], error));
    }
    /* Layers would only repeat what is wrong with the genes of X. */
    for (size_t i = 0; i < elements.count && root->summary->problems == 0; i++) {
        if (file->is_collection || strcmp(elements.items[i], "X") == 0)
            status = join(file, datasets, elements.items[i], error);
        if (af_is_damage(status) || status == ANNFEED_ERROR_MISMATCH)
            status = af_verify_report(root, elements.items[i], error->message, error);
        AF_CHECK(status);
    }
done:
    af_names_free(&elements);
    return status;
}
