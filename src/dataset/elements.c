#include "dataset/elements.h"

#include "anndata/matrix.h"
#include "base/option_names.h"
#include "collection/record/member_manifest.h"
#include "mudata/names.h"

static annfeed_status is_matrix(af_location location, const char *name, bool *found,
                                annfeed_error *error)
{
    af_node node;
    AF_TRY(af_tree_node(location.tree, location.root, name, &node, error));
    *found = af_node_is_matrix(&node);
    af_node_free(&node);
    return ANNFEED_OK;
}

annfeed_status af_list_children(af_location location, const char *prefix, const char *group,
                                af_names *names, annfeed_error *error)
{
    char *path = NULL;
    af_node_kind kind;
    af_names children = {0};
    annfeed_status status;
    AF_CHECK(AF_KEEP(path, af_path_join(prefix, group), error));
    AF_CHECK(af_tree_kind(location.tree, location.root, path, &kind, error));
    if (kind == AF_NODE_GROUP || kind == AF_NODE_RECORDS)
        AF_CHECK(af_tree_list(location.tree, location.root, path, &children, error));
    for (size_t i = 0; i < children.count; i++)
        AF_CHECK(af_names_adopt(names, af_path_join(path, children.items[i]), error));
done:
    af_names_free(&children);
    free(path);
    return status;
}

static annfeed_status add_candidates(af_location location, const char *prefix, af_names *names,
                                     annfeed_error *error)
{
    static const char *const fixed[] = {"X", "raw/X", "raw.X"};
    for (size_t i = 0; i < AF_COUNT(fixed); i++)
        AF_TRY(af_names_adopt(names, af_path_join(prefix, fixed[i]), error));
    AF_TRY(af_list_children(location, prefix, "layers", names, error));
    return af_list_children(location, prefix, "obsm", names, error);
}

annfeed_status af_list_matrices(af_location location, af_names *names, annfeed_error *error)
{
    af_names modalities = {0};
    af_names candidates = {0};
    annfeed_status status;
    AF_CHECK(add_candidates(location, "", &candidates, error));
    AF_CHECK(af_list_children(location, "", "mod", &modalities, error));
    for (size_t i = 0; i < modalities.count; i++)
        AF_CHECK(add_candidates(location, modalities.items[i], &candidates, error));
    for (size_t i = 0; i < candidates.count; i++) {
        const char *name = candidates.items[i];
        bool found;
        AF_CHECK(is_matrix(location, name, &found, error));
        if (found)
            AF_CHECK(af_names_add(names, strcmp(name, "raw.X") == 0 ? "raw/X" : name, error));
    }
done:
    af_names_free(&modalities);
    af_names_free(&candidates);
    return status;
}

annfeed_status af_lacks_numbers(af_location location, const char *name, bool *lacks,
                                annfeed_error *error)
{
    af_node node;
    AF_TRY(af_tree_node(location.tree, location.root, name, &node, error));
    af_array *array = NULL;
    annfeed_status status = ANNFEED_OK;
    *lacks =
        node.has_foreign_type || strcmp(af_node_text(&node, "encoding-type"), "string-array") == 0;
    if (node.kind == AF_NODE_ARRAY && !*lacks)
        status = af_tree_array(location.tree, location.root, name, &array, error);
    *lacks |= array && array->dtype == ANNFEED_STRING;
    af_array_free(array);
    af_node_free(&node);
    return status;
}

annfeed_status af_list_shown(af_location location, af_names *names, annfeed_error *error)
{
    af_names stored = {0};
    annfeed_status status = af_list_matrices(location, &stored, error);
    for (size_t i = 0; i < stored.count && status == ANNFEED_OK; i++)
        status = af_names_adopt(names, af_shown_name(stored.items[i]), error);
    af_names_free(&stored);
    return status;
}

static annfeed_status fail_missing(af_location location, const char *name, annfeed_error *error)
{
    af_names names = {0};
    char text[1024];
    const char *cause = strcmp(name, "X") == 0 ? location.tree->why_no_x : NULL;
    annfeed_status status = location.tree->cannot_list
                                ? af_names_add(&names, "what the store does not list", error)
                                : af_list_shown(location, &names, error);
    if (status == ANNFEED_OK)
        status =
            af_fail(error, ANNFEED_ERROR_FORMAT, "%s: %s%s%s: %s; choose one with %s (it has: %s)",
                    location.tree->label, location.root, *location.root ? "/" : "", name,
                    cause ? cause : "there is no such matrix", af_option_name(AF_OPTION_X),
                    af_names_join(&names, text, sizeof text));
    af_names_free(&names);
    return status;
}

/* Takes over `candidate`, and makes it the result if there is none yet and `witness` exists. */
static annfeed_status try_name(af_location location, char *candidate, const char *witness,
                               char **stored, annfeed_error *error)
{
    af_node_kind kind = AF_NODE_ABSENT;
    annfeed_status status = candidate && witness ? ANNFEED_OK : af_fail_memory(error);
    if (status == ANNFEED_OK && !*stored)
        status = af_tree_kind(location.tree, location.root, witness, &kind, error);
    if (kind == AF_NODE_ABSENT)
        free(candidate);
    else
        *stored = candidate;
    return status;
}

/* A 10x file has its modalities under their own names. */
static annfeed_status find_in_modality(af_location location, const char *name, char **stored,
                                       annfeed_error *error)
{
    char *moved = af_stored_name(name), *mark = af_x_mark(name);
    annfeed_status status;
    AF_CHECK(try_name(location, af_stored_name(name), moved, stored, error));
    AF_CHECK(try_name(location, af_copy_string(af_within_modality(name)), mark, stored, error));
    AF_CHECK(try_name(location, af_copy_string(name), name, stored, error));
    if (!*stored)
        status = AF_KEEP(*stored, af_copy_string(moved), error);
done:
    free(moved);
    free(mark);
    return status;
}

annfeed_status af_find_stored(af_location location, const char *name, char **stored,
                              annfeed_error *error)
{
    *stored = NULL;
    if (af_within_modality(name))
        return find_in_modality(location, name, stored, error);
    if (strcmp(name, "raw/X") == 0) { /* anndata wrote the second before 0.7 */
        AF_TRY(try_name(location, af_copy_string(name), name, stored, error));
        AF_TRY(try_name(location, af_copy_string("raw.X"), "raw.X", stored, error));
    }
    return *stored ? ANNFEED_OK : AF_KEEP(*stored, af_copy_string(name), error);
}

static annfeed_status is_readable(af_location location, const char *stored, bool *found,
                                  bool *is_frame, annfeed_error *error)
{
    af_node node;
    AF_TRY(af_tree_node(location.tree, location.root, stored, &node, error));
    *is_frame = af_starts_with(stored, "obsm/") &&
                strcmp(af_node_text(&node, "encoding-type"), "dataframe") == 0;
    *found = *is_frame || af_node_is_matrix(&node);
    af_node_free(&node);
    return ANNFEED_OK;
}

annfeed_status annfeed_file_has_element(const annfeed_file *file, size_t dataset,
                                        const char *element, bool *found, annfeed_error *error)
{
    af_location location;
    AF_TRY(af_file_locate(file, dataset, &location, error));
    char *stored;
    annfeed_status status;
    AF_CHECK(af_find_stored(location, element, &stored, error));
    AF_CHECK(is_readable(location, stored, found, &(bool){false}, error));
    if (!*found)
        status = af_check_not_lost(location, stored, error);
done:
    free(stored);
    return status;
}

/* `own` is the end of the element's path, within its AnnData object. */
static annfeed_status set_owner(af_element *element, const char *own, annfeed_error *error)
{
    size_t length = strlen(element->path) - strlen(own);
    element->own = element->path + length;
    return AF_KEEP(element->owner, af_format("%.*s", (int)(length - (length > 0)), element->path),
                   error);
}

static annfeed_status describe_element(af_location location, const char *name, const char *stored,
                                       af_element *element, annfeed_error *error)
{
    bool found;
    AF_TRY(is_readable(location, stored, &found, &element->is_frame, error));
    const char *own = af_within_modality(stored) ? af_within_modality(stored) : stored;
    if (strcmp(own, "X") == 0 || af_starts_with(own, "layers/"))
        element->var = "var";
    else if (strcmp(own, "raw/X") == 0 || strcmp(own, "raw.X") == 0)
        element->var = own[3] == '/' ? "raw/var" : "raw.var";
    else
        found &= af_starts_with(own, "obsm/");
    if (!found)
        return fail_missing(location, name, error);
    if (af_has_modality_genes(own)) {
        AF_TRY(AF_KEEP(element->modality_var, af_modality_var(own), error));
        element->var = element->modality_var;
    }
    AF_TRY(AF_KEEP(element->path, af_path_join(location.root, stored), error));
    return set_owner(element, own, error);
}

annfeed_status af_element_find(af_location location, const char *name, af_element *element,
                               annfeed_error *error)
{
    *element = (af_element){0};
    char *stored;
    name += strspn(name, "/");
    annfeed_status status = af_find_stored(location, name, &stored, error);
    if (status == ANNFEED_OK)
        status = describe_element(location, name, stored, element, error);
    free(stored);
    return status;
}

annfeed_status af_element_at(const char *path, af_element *element, annfeed_error *error)
{
    *element = (af_element){0};
    for (const char *own = path; own; own = strchr(own, '/') ? strchr(own, '/') + 1 : NULL) {
        if (strcmp(own, "X") == 0 || strcmp(own, "raw/X") == 0 || af_starts_with(own, "layers/")) {
            AF_TRY(AF_KEEP(element->path, af_copy_string(path), error));
            return set_owner(element, own, error);
        }
    }
    return ANNFEED_OK;
}

void af_element_free(af_element *element)
{
    free(element->path);
    free(element->owner);
    free(element->modality_var);
    *element = (af_element){0};
}

static void describe_chunks(const af_array *values, annfeed_element *element)
{
    if (values->codecs.count == 0)
        return;
    element->chunk_length = values->chunk_shape[0];
    element->chunk_values = values->chunk_items;
    element->is_packed = values->codecs.steps[0].kind == AF_CODEC_PACKED;
}

annfeed_status annfeed_file_visit_elements(const annfeed_file *file, size_t dataset,
                                           void (*visit)(void *context,
                                                         const annfeed_element *element),
                                           void *context, annfeed_error *error)
{
    af_location location;
    AF_TRY(af_file_locate(file, dataset, &location, error));
    af_names names = {0};
    annfeed_status status = af_list_shown(location, &names, error);
    for (size_t i = 0; i < names.count && status == ANNFEED_OK; i++) {
        annfeed_element description = {.element = names.items[i]};
        annfeed_error problem;
        af_element element;
        af_matrix matrix = {0};
        char storage[256];
        if (af_element_find(location, names.items[i], &element, &problem) == ANNFEED_OK &&
            af_matrix_open(location.tree, element.path, &matrix, &problem) == ANNFEED_OK) {
            af_array_describe_storage(matrix.values, storage, sizeof storage);
            description.matrix = matrix.about;
            description.storage = storage;
            description.shares_values = matrix.view.places != NULL;
            describe_chunks(matrix.values, &description);
        } else {
            description.problem = problem.message;
        }
        visit(context, &description);
        af_matrix_free(&matrix);
        af_element_free(&element);
    }
    af_names_free(&names);
    return status;
}
