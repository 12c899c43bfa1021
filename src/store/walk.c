#include "store/walk.h"

annfeed_status af_visit_files(af_store *store, const char *parent, const char *name,
                              af_file_visitor *visit, void *context, annfeed_error *error)
{
    annfeed_status status;
    af_object file;
    af_names children = {0};
    char *key;
    AF_TRY(AF_KEEP(key, af_path_join(parent, name), error));
    AF_CHECK(af_store_find(store, key, &file, error));
    AF_CHECK(file.exists ? visit(context, &file, error)
                         : af_store_list(store, key, &children, error));
    for (size_t i = 0; i < children.count; i++)
        AF_CHECK(af_visit_files(store, key, children.items[i], visit, context, error));
done:
    af_names_free(&children);
    free(key);
    return status;
}
