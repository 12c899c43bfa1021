#include "mudata/members.h"

#include "mudata/names.h"

static annfeed_status list_group(af_tree *file, const char *owner, const char *group,
                                 af_names *elements, annfeed_error *error)
{
    af_node_kind kind;
    af_names children = {0};
    annfeed_status status;
    AF_CHECK(af_tree_kind(file, owner, group, &kind, error));
    if (kind == AF_NODE_GROUP)
        AF_CHECK(af_tree_list(file, owner, group, &children, error));
    for (size_t i = 0; i < children.count; i++)
        AF_CHECK(af_names_adopt(elements, af_path_join(group, children.items[i]), error));
done:
    af_names_free(&children);
    return status;
}

/* Release `obs` also after a failure. */
static annfeed_status list_elements(af_tree *file, const char *owner, af_dataframe **obs,
                                    af_names *elements, annfeed_error *error)
{
    static const char *const matrices[] = {"X", "raw/X"};
    static const char *const groups[] = {"layers", "obsm", "obsp", "varm", "varp", "uns"};
    AF_TRY(af_dataframe_open(file, owner, "obs", AF_NO_COLUMNS, obs, error));
    for (size_t i = 0; i < (*obs)->available.count; i++)
        AF_TRY(af_names_adopt(elements, af_path_join("obs", (*obs)->available.items[i]), error));
    for (size_t i = 0; i < AF_COUNT(matrices); i++) {
        af_node_kind kind;
        AF_TRY(af_tree_kind(file, owner, matrices[i], &kind, error));
        if (kind != AF_NODE_ABSENT)
            AF_TRY(af_names_add(elements, matrices[i], error));
    }
    for (size_t i = 0; i < AF_COUNT(groups); i++)
        AF_TRY(list_group(file, owner, groups[i], elements, error));
    return ANNFEED_OK;
}

static annfeed_status read_modality(af_tree *file, const af_values *cells, af_modality *modality,
                                    annfeed_error *error)
{
    char *owner;
    AF_TRY(AF_KEEP(owner, af_path_join("mod", modality->name), error));
    af_dataframe *obs = NULL;
    annfeed_status status = list_elements(file, owner, &obs, &modality->elements, error);
    if (status == ANNFEED_OK)
        status = af_cell_map_create(file, modality->name, cells, obs, &modality->map, error);
    af_dataframe_release(obs);
    free(owner);
    return status;
}

annfeed_status af_mudata_read(af_tree *file, af_mudata **data, annfeed_error *error)
{
    AF_TRY(AF_NEW(*data, 1, error));
    af_mudata *self = *data;
    self->file = af_tree_retain(file);
    af_dataframe *obs = NULL;
    af_values cells = {0};
    annfeed_status status;
    AF_CHECK(list_elements(file, "", &obs, &self->elements, error));
    AF_CHECK(AF_KEEP(self->index, af_path_join("obs", obs->index_name ? obs->index_name : "_index"),
                     error));
    AF_CHECK(af_hash_cell_names(obs, &cells, error));
    AF_CHECK(af_tree_list(file, "mod", "", &self->names, error));
    AF_CHECK(AF_NEW(self->modalities, self->names.count, error));
    for (size_t i = 0; i < self->names.count; i++) {
        self->modalities[i].name = self->names.items[i];
        AF_CHECK(read_modality(file, &cells, &self->modalities[i], error));
    }
done:
    af_values_free(&cells);
    af_dataframe_release(obs);
    return status;
}

void af_mudata_release(af_mudata *data)
{
    if (!data || !af_release(&data->references))
        return;
    for (size_t i = 0; data->modalities && i < data->names.count; i++) {
        af_cell_map_release(data->modalities[i].map);
        af_names_free(&data->modalities[i].elements);
    }
    free(data->modalities);
    af_names_free(&data->names);
    af_names_free(&data->elements);
    free(data->index);
    af_tree_release(data->file);
    free(data);
}

typedef struct {
    const af_mudata *data;
    af_members *members;
} listing;

static bool is_taken(const listing *list, const char *path)
{
    return af_names_find(&list->members->paths, path) >= 0 || strcmp(path, list->data->index) == 0;
}

/* Takes over the path, the result of an allocation that may have failed. The first member of a
 * path stays: mudata itself copies a modality's column to the top level as "NAME:column". */
static annfeed_status add(const listing *list, char *path, af_member_kind kind,
                          const af_modality *modality, const char *element, annfeed_error *error)
{
    af_members *members = list->members;
    if (path && is_taken(list, path)) {
        free(path);
        return ANNFEED_OK;
    }
    AF_TRY(af_names_adopt(&members->paths, path, error));
    AF_TRY(modality ? af_names_print(&members->sources, error, "mod/%s/%s", modality->name, element)
                    : af_names_add(&members->sources, element, error));
    af_member member = {kind, modality ? modality->map : NULL};
    return af_buffer_append(&members->items, &member, sizeof member, error);
}

/* "obs/PREFIX:column" for "obs/column". */
static char *prefixed(const char *prefix, const char *element)
{
    int group = (int)strcspn(element, "/");
    return af_format("%.*s/%s:%s", group, element, prefix, element + group + 1);
}

static bool is_annotation(const char *element)
{
    return af_starts_with(element, "obs/") || af_starts_with(element, "obsm/");
}

static bool has_genes(const char *element)
{
    return strcmp(element, "X") == 0 || strcmp(element, "raw/X") == 0 ||
           af_starts_with(element, "layers/");
}

static annfeed_status add_top_level(const listing *list, const af_modality *chosen,
                                    annfeed_error *error)
{
    const af_mudata *data = list->data;
    for (size_t i = 0; i < data->elements.count; i++) {
        const char *element = data->elements.items[i];
        /* mudata's own marks of which modality a cell or a gene is in. */
        bool is_mark = (af_starts_with(element, "obsm/") || af_starts_with(element, "varm/")) &&
                       af_names_find(&data->names, strchr(element, '/') + 1) >= 0;
        bool yields =
            chosen && is_annotation(element) && af_names_find(&chosen->elements, element) >= 0;
        if (!is_mark)
            AF_TRY(add(list, yields ? prefixed("mudata", element) : af_copy_string(element),
                       AF_MEMBER_STORED, NULL, element, error));
    }
    return ANNFEED_OK;
}

static annfeed_status add_matrix(const listing *list, const af_modality *modality, bool is_main,
                                 const char *element, annfeed_error *error)
{
    const char *var = af_starts_with(element, "raw/") ? "raw/var" : "var";
    char *name;
    AF_TRY(AF_KEEP(name, af_format("mod/%s/%s", modality->name, element), error));
    annfeed_status status;
    AF_CHECK(add(list, is_main ? af_copy_string(element) : af_stored_name(name), AF_MEMBER_ROWS,
                 modality, element, error));
    AF_CHECK(add(list, is_main ? af_copy_string(var) : af_modality_var(name), AF_MEMBER_STORED,
                 modality, var, error));
    if (is_main)
        status = add(list, af_x_mark(name), AF_MEMBER_X_MARK, modality, "", error);
done:
    free(name);
    return status;
}

static annfeed_status add_modality(const listing *list, const af_modality *modality, bool is_main,
                                   annfeed_error *error)
{
    for (size_t i = 0; i < modality->elements.count; i++) {
        const char *element = modality->elements.items[i];
        bool keeps_name = is_main && is_annotation(element) && !is_taken(list, element);
        AF_TRY(has_genes(element)
                   ? add_matrix(list, modality, is_main, element, error)
                   : add(list,
                         keeps_name ? af_copy_string(element) : prefixed(modality->name, element),
                         is_annotation(element) ? AF_MEMBER_ROWS : AF_MEMBER_STORED, modality,
                         element, error));
    }
    return ANNFEED_OK;
}

annfeed_status af_members_list(const af_mudata *data, const af_modality *main, bool was_chosen,
                               af_members *members, annfeed_error *error)
{
    listing list = {data, members};
    const af_modality *end = data->modalities + data->names.count;
    AF_TRY(add_top_level(&list, was_chosen ? main : NULL, error));
    if (main) {
        AF_TRY(add(&list, af_copy_string("var"), AF_MEMBER_STORED, main, "var", error));
        AF_TRY(add_modality(&list, main, true, error));
    }
    for (const af_modality *other = data->modalities; other < end; other++) {
        if (other != main)
            AF_TRY(add_modality(&list, other, false, error));
    }
    for (const af_modality *each = data->modalities; each < end; each++)
        AF_TRY(add(&list, af_format("obs/has_%s", each->name),
                   each == main ? AF_MEMBER_HAS_X : AF_MEMBER_HAS, each, "obs", error));
    return ANNFEED_OK;
}

void af_members_free(af_members *members)
{
    af_names_free(&members->paths);
    af_names_free(&members->sources);
    af_buffer_free(&members->items);
}
