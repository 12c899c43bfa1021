/* The tree backend: from paths to groups, datasets and the fields of records. */
#include "array/hdf5/backend/backend.h"
#include "array/hdf5/linked/named.h"

enum {
    MAX_LINKS = 8 /* to other files, on the way to one element */
};

typedef struct {
    af_hdf5_file *file;
    af_node_kind kind;
    hid_t id;
    int field; /* of the records in dataset `id`, or -1 */
    af_names attributes;
} element;

typedef annfeed_status element_job(af_hdf5_session *session, const element *found, void *result,
                                   annfeed_error *error);

typedef struct {
    af_hdf5_file *file;
    const char *path;
    size_t optional; /* bytes at the path's end. The rest is a link's target, and must be there */
    element_job *job;
    void *result;
    int links_followed;
    char *linked_file; /* these two are set, in place of running the job, if the path leads there */
    char *linked_path;
} element_request;

/* The library asks only about a link that a soft link leads to. */
static herr_t refuse_link(const char *parent_file, const char *parent_group, const char *file,
                          const char *object, unsigned *flags, hid_t access, void *context)
{
    (void)parent_file, (void)parent_group, (void)object, (void)flags, (void)access;
    af_hdf5_session *session = context;
    af_error_set(&session->failure, ANNFEED_ERROR_FORMAT,
                 "it is a soft link to a link to another file, %s, which annfeed does not "
                 "follow; " AF_HDF5_WRITE_WHOLE,
                 file);
    return -1;
}

static af_node_kind classify(af_hdf5_session *session, hid_t id)
{
    H5I_type_t kind = H5Iget_type(id);
    if (kind != H5I_DATASET)
        return kind == H5I_GROUP ? AF_NODE_GROUP : AF_NODE_ABSENT;
    hid_t type = af_hdf5_hold(session, H5Dget_type(id));
    return af_hdf5_is_record(session, type) ? AF_NODE_RECORDS : AF_NODE_ARRAY;
}

/* A reference gives an object's address, and leaves its header unread. */
static annfeed_status enter_object(af_hdf5_session *session, const char *name, hid_t links,
                                   element *found, annfeed_error *error)
{
    hobj_ref_t address;
    if (H5Rcreate(&address, found->id, name, H5R_OBJECT, H5I_INVALID_HID) < 0)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "HDF5 cannot read it");
    af_names_free(&found->attributes);
    AF_TRY(af_hdf5_check_header(session->file, session->file->base + address, &found->attributes,
                                error));
    found->id = af_hdf5_hold(session, H5Oopen(found->id, name, links));
    found->kind = classify(session, found->id);
    return ANNFEED_OK;
}

static annfeed_status list_fields(af_hdf5_session *session, hid_t dataset, af_names *fields,
                                  annfeed_error *error)
{
    hid_t type = af_hdf5_hold(session, H5Dget_type(dataset));
    int count = H5Tget_nmembers(type);
    for (int field = 0; field < count; field++) {
        char *name = H5Tget_member_name(type, (unsigned)field);
        annfeed_status status = af_names_add(fields, name ? name : "", error);
        H5free_memory(name);
        AF_TRY(status);
    }
    return ANNFEED_OK;
}

static annfeed_status enter_field(af_hdf5_session *session, const char *name, element *found,
                                  annfeed_error *error)
{
    af_names fields = {0};
    annfeed_status status = list_fields(session, found->id, &fields, error);
    found->field = (int)af_names_find(&fields, name);
    found->kind = found->field < 0 ? AF_NODE_ABSENT : AF_NODE_ARRAY;
    af_names_free(&fields);
    return status;
}

static bool has_child(af_hdf5_session *session, hid_t group, const char *name, hid_t links)
{
    bool exists = H5Lexists(group, name, links) > 0 && H5Oexists_by_name(group, name, links) > 0;
    af_hdf5_excuse(session, "component not found"); /* a soft link into a missing group */
    return exists;
}

/* Notes where the path goes on, if the group's child is an external link. */
static annfeed_status read_link(hid_t group, const char *name, hid_t links, const char *rest,
                                element_request *request, annfeed_error *error)
{
    H5L_info_t facts;
    if (strcmp(name, ".") == 0 || H5Lexists(group, name, links) <= 0 ||
        H5Lget_info(group, name, &facts, links) < 0 || facts.type != H5L_TYPE_EXTERNAL)
        return ANNFEED_OK;
    annfeed_status status;
    char *value;
    AF_TRY(AF_NEW(value, facts.u.val_size + 1, error));
    const char *file;
    const char *target;
    if (H5Lget_val(group, name, value, facts.u.val_size, links) < 0 ||
        H5Lunpack_elink_val(value, facts.u.val_size, NULL, &file, &target) < 0)
        AF_CHECK(af_fail(error, ANNFEED_ERROR_CORRUPT, "its link is damaged"));
    AF_CHECK(AF_KEEP(request->linked_path, af_format("%s%s", target, rest), error));
    AF_CHECK(AF_KEEP(request->linked_file, af_copy_string(file), error));
    request->optional = af_min_size(request->optional, strlen(rest));
done:
    free(value);
    return status;
}

/* Goes a step at a time, because the library takes a missing parent for a failure. */
static annfeed_status find_element(af_hdf5_session *session, element_request *request,
                                   element *found, annfeed_error *error)
{
    const char *path = request->path;
    hid_t links = af_hdf5_hold(session, H5Pcreate(H5P_LINK_ACCESS));
    H5Pset_elink_cb(links, refuse_link, session);
    AF_TRY(enter_object(session, "/", links, found, error));
    for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
        if (found->kind == AF_NODE_RECORDS)
            return enter_field(session, path, found, error);
        size_t length = strcspn(path, "/");
        char *name;
        AF_TRY(AF_KEEP(name, strndup(path, length), error));
        annfeed_status status = ANNFEED_OK;
        if (found->kind == AF_NODE_GROUP)
            status = read_link(found->id, name, links, path + length, request, error);
        if (status == ANNFEED_OK && !request->linked_file && found->kind == AF_NODE_GROUP &&
            has_child(session, found->id, name, links))
            status = enter_object(session, name, links, found, error);
        else
            found->kind = AF_NODE_ABSENT;
        free(name);
        AF_TRY(status);
        if (request->linked_file)
            return ANNFEED_OK;
        if (found->kind == AF_NODE_ABSENT && strlen(path) > request->optional)
            return af_fail(error, ANNFEED_ERROR_FORMAT,
                           "the link's target is missing; check that this is the right file");
        path += length;
    }
    return ANNFEED_OK;
}

static annfeed_status find_and_run(af_hdf5_session *session, void *context, annfeed_error *error)
{
    element_request *request = context;
    free(request->linked_file);
    free(request->linked_path);
    request->linked_file = request->linked_path = NULL;
    element found = {.file = request->file, .id = session->id, .field = -1};
    annfeed_status status = find_element(session, request, &found, error);
    if (status == ANNFEED_OK && !request->linked_file)
        status = request->job(session, &found, request->result, error);
    af_names_free(&found.attributes);
    return status;
}

static annfeed_status run_request(element_request request, annfeed_error *error)
{
    annfeed_status status;
    AF_CHECK(af_hdf5_run(request.file, find_and_run, &request, error));
    if (!request.linked_file)
        goto done;
    if (++request.links_followed > MAX_LINKS)
        AF_CHECK(af_fail(error, ANNFEED_ERROR_FORMAT,
                         "its links go round, or through more than %d files; " AF_HDF5_WRITE_WHOLE,
                         MAX_LINKS));
    element_request next = request;
    next.path = request.linked_path;
    next.linked_file = next.linked_path = NULL;
    status = af_hdf5_open_linked(request.file, request.linked_file, &next.file, error);
    if (status == ANNFEED_OK)
        status = run_request(next, error);
    status = af_in_context(status, error, "in a linked file");
done:
    free(request.linked_file);
    free(request.linked_path);
    return af_in_context(status, error, "%s%s%s", request.file->tree.label,
                         *request.path ? ": " : "", request.path);
}

static annfeed_status with_element(af_tree *tree, const char *path, element_job *job, void *result,
                                   annfeed_error *error)
{
    return run_request((element_request){.file = (af_hdf5_file *)tree,
                                         .path = path,
                                         .optional = SIZE_MAX,
                                         .job = job,
                                         .result = result},
                       error);
}

static const char *find_excess(af_hdf5_session *session, hid_t dataset)
{
    if (af_hdf5_is_long_double(session, af_hdf5_hold(session, H5Dget_type(dataset))))
        return "long doubles";
    int ndim = H5Sget_simple_extent_ndims(af_hdf5_hold(session, H5Dget_space(dataset)));
    return ndim > ANNFEED_MAX_DIMS ? AF_EXCESS_DIMENSIONS : NULL;
}

static annfeed_status read_node(af_hdf5_session *session, const element *found, void *result,
                                annfeed_error *error)
{
    af_node *node = result;
    af_node_free(node);
    node->kind = found->kind;
    if (found->kind == AF_NODE_ABSENT || found->field >= 0)
        return ANNFEED_OK;
    if (found->kind == AF_NODE_ARRAY)
        node->excess = find_excess(session, found->id);
    return af_hdf5_attributes(session, found->id, &found->attributes, &node->attributes, error);
}

static annfeed_status get_node(af_tree *tree, const char *path, af_node *node, annfeed_error *error)
{
    return with_element(tree, path, read_node, node, error);
}

static herr_t add_child(hid_t group, const char *name, const H5L_info_t *facts, void *children)
{
    (void)group, (void)facts;
    return af_names_add(children, name, NULL) != ANNFEED_OK;
}

static annfeed_status read_children(af_hdf5_session *session, const element *found, void *children,
                                    annfeed_error *error)
{
    af_names_free(children);
    if (found->kind == AF_NODE_RECORDS)
        return list_fields(session, found->id, children, error);
    /* To sort a damaged group's links, libhdf5 makes a table, and frees entries it never filled. */
    if (found->kind == AF_NODE_GROUP &&
        H5Literate(found->id, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, add_child, children) > 0)
        return af_fail_memory(error);
    af_names_sort(children);
    return ANNFEED_OK;
}

static annfeed_status list_children(af_tree *tree, const char *path, af_names *children,
                                    annfeed_error *error)
{
    af_names found = {0};
    annfeed_status status = with_element(tree, path, read_children, &found, error);
    for (size_t i = 0; i < found.count && status == ANNFEED_OK; i++)
        status = af_names_add(children, found.items[i], error);
    af_names_free(&found);
    return status;
}

static annfeed_status read_dataset(af_hdf5_session *session, const element *found, void *result,
                                   annfeed_error *error)
{
    if (found->kind == AF_NODE_ABSENT || found->kind == AF_NODE_GROUP)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "an array is expected, but %s; check that the file is complete AnnData",
                       found->kind == AF_NODE_GROUP ? "it is a group" : "it is missing");
    af_hdf5_dataset *dataset;
    AF_TRY(AF_NEW(dataset, 1, error));
    af_array_free(*(af_array **)result);
    *(af_array **)result = &dataset->array;
    dataset->array.backend = &AF_HDF5_BACKEND;
    dataset->array.is_remote = found->file->object.store->is_remote;
    dataset->file = (af_hdf5_file *)af_tree_retain(&found->file->tree);
    return af_hdf5_describe_dataset(session, found->id, found->field, dataset, error);
}

static annfeed_status open_dataset(af_hdf5_file *file, const char *path,
                                   const af_hdf5_lineage *outer, af_hdf5_dataset **opened,
                                   annfeed_error *error)
{
    af_tree *tree = &file->tree;
    annfeed_status status;
    af_array *array = NULL;
    AF_CHECK(with_element(tree, path, read_dataset, (void *)&array, error));
    af_hdf5_dataset *dataset = (af_hdf5_dataset *)array;
    AF_CHECK(AF_KEEP(dataset->array.label,
                     dataset->file == file ? af_format("%s: %s", tree->label, path)
                                           : af_format("%s: %s, linked to %s", tree->label, path,
                                                       dataset->file->tree.label),
                     error));
    AF_CHECK(af_array_prepare(&dataset->array, error));
    if (dataset->storage == AF_HDF5_VIRTUAL)
        AF_CHECK(af_hdf5_open_sources(dataset, outer, open_dataset, error));
    *opened = dataset;
done:
    if (status != ANNFEED_OK)
        af_array_free(array);
    return status;
}

static annfeed_status open_array(af_tree *tree, const char *path, af_array **array,
                                 annfeed_error *error)
{
    af_hdf5_dataset *dataset;
    AF_TRY(open_dataset((af_hdf5_file *)tree, path, NULL, &dataset, error));
    *array = &dataset->array;
    return ANNFEED_OK;
}

static void destroy(af_tree *tree)
{
    af_hdf5_file *file = (af_hdf5_file *)tree;
    af_hdf5_forget(file);
    af_hdf5_close_linked(file);
    af_store_release(file->object.store);
    free(file);
}

static const af_tree_backend BACKEND = {
    .node = get_node,
    .list = list_children,
    .array = open_array,
    .destroy = destroy,
};

/* Runs once the library has accepted the superblock. */
static annfeed_status check_sizes(af_hdf5_session *session, void *context, annfeed_error *error)
{
    (void)context;
    const af_hdf5_file *file = session->file;
    if (af_max_size(file->address_size, file->length_size) > sizeof(uint64_t))
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "its addresses are wider than 64 bits; write it again with anndata");
    return ANNFEED_OK;
}

annfeed_status af_tree_open_hdf5(af_store *store, const char *path, af_tree **tree,
                                 annfeed_error *error)
{
    annfeed_status status;
    af_hdf5_file *file;
    *tree = NULL;
    AF_TRY(AF_NEW(file, 1, error));
    file->tree.backend = &BACKEND;
    file->tree.format = "h5ad";
    status = af_store_find(store, "", &file->object, error);
    file->object.store = af_store_retain(store);
    AF_CHECK(status);
    AF_CHECK(AF_KEEP(file->tree.label, af_copy_string(path), error));
    AF_CHECK(af_hdf5_read_superblock(file, error));
    AF_CHECK(af_hdf5_run(file, check_sizes, NULL, error));
    *tree = &file->tree;
done:
    if (status != ANNFEED_OK) {
        af_error_prepend(error, "%s", path);
        af_tree_release(&file->tree);
    }
    return status;
}
