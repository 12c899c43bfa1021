#include "shuffle/mtx/mtx_inputs.h"

#include "shuffle/mtx/sample.h"

/* One path that holds samples. */
typedef struct {
    annfeed_shuffle_input given;
    af_names matrices;
    bool is_folder;
    char *folder;
    char *shown_folder; /* in messages */
    af_reach *reach;
} mtx_place;

/* With its last slash; NULL when out of memory. */
static char *folder_of(const char *path, bool is_folder)
{
    size_t size = strlen(path);
    if (is_folder)
        return af_format("%s%s", path, size > 0 && path[size - 1] == '/' ? "" : "/");
    return strndup(path, strrchr(path, '/') ? (size_t)(strrchr(path, '/') - path) + 1 : 0);
}

static annfeed_status describe_sample(const mtx_place *place, const char *matrix,
                                      af_mtx_sample *sample, annfeed_error *error)
{
    af_names files = {0};
    annfeed_status status;
    AF_CHECK(af_mtx_find_files(place->folder, matrix, &files, error));
    for (size_t i = 0; i < files.count; i++) {
        if (place->is_folder || i != AF_MTX_MATRIX) /* else the user has named it */
            AF_CHECK(af_in_context(af_reach_check_key(place->reach, files.items[i], error), error,
                                   "%s", place->given.label));
        AF_CHECK(af_names_print(&sample->paths, error, "%s%s", place->folder, files.items[i]));
        AF_CHECK(
            af_names_print(&sample->names, error, "%s%s", place->shown_folder, files.items[i]));
    }
    sample->x = place->given.x ? place->given.x : "X";
    AF_CHECK(AF_KEEP(sample->label,
                     af_copy_string(place->matrices.count > 1 ? sample->names.items[AF_MTX_MATRIX]
                                                              : place->given.label),
                     error));
    status = af_mtx_sample_finish(sample, error);
done:
    af_names_free(&files);
    return status;
}

static annfeed_status add_sample(af_mtx_inputs *inputs, const mtx_place *place, const char *matrix,
                                 annfeed_error *error)
{
    af_mtx_sample *sample;
    AF_TRY(AF_NEW(sample, 1, error));
    annfeed_status status = describe_sample(place, matrix, sample, error);
    annfeed_shuffle_input input = place->given;
    input.path = input.x = NULL;
    input.label = sample->label;
    input.stream = &sample->stream;
    if (status == ANNFEED_OK)
        status = af_buffer_append(&inputs->memory, &input, sizeof input, error);
    if (status != ANNFEED_OK)
        af_mtx_sample_free(sample);
    return status;
}

static annfeed_status add_samples(af_mtx_inputs *inputs, mtx_place *place, const char *path,
                                  annfeed_folders allowed, annfeed_error *error)
{
    place->given.label = place->given.label ? place->given.label : place->given.path;
    AF_TRY(AF_KEEP(place->shown_folder, folder_of(place->given.label, place->is_folder), error));
    AF_TRY(AF_KEEP(place->folder, folder_of(path, place->is_folder), error));
    af_reach *reach;
    AF_TRY(af_reach_create(place->folder, allowed, &reach, error));
    place->reach = reach;
    for (size_t i = 0; i < place->matrices.count; i++)
        AF_TRY(add_sample(inputs, place, place->matrices.items[i], error));
    return ANNFEED_OK;
}

static annfeed_status add_input(af_mtx_inputs *inputs, annfeed_shuffle_input given,
                                const char *folder, annfeed_folders allowed, annfeed_error *error)
{
    mtx_place place = {.given = given};
    char *path = NULL;
    annfeed_status status;
    if (given.path && *given.path && !given.store && !given.stream) {
        AF_CHECK(AF_KEEP(path, af_path_join(*given.path == '/' ? "" : folder, given.path), error));
        AF_CHECK(af_mtx_list(path, &place.matrices, &place.is_folder, error));
    }
    status = place.matrices.count > 0
                 ? add_samples(inputs, &place, path, allowed, error)
                 : af_buffer_append(&inputs->memory, &given, sizeof given, error);
done:
    af_reach_release(place.reach);
    af_names_free(&place.matrices);
    free(place.shown_folder);
    free(place.folder);
    free(path);
    return status;
}

annfeed_status af_mtx_inputs_find(const annfeed_shuffle_input *given, size_t count,
                                  const char *folder, annfeed_folders allowed,
                                  af_mtx_inputs *inputs, annfeed_error *error)
{
    *inputs = (af_mtx_inputs){0};
    annfeed_status status = ANNFEED_OK;
    for (size_t i = 0; i < count && status == ANNFEED_OK; i++)
        status = add_input(inputs, given[i], folder, allowed, error);
    inputs->items = (const annfeed_shuffle_input *)inputs->memory.data;
    inputs->count = inputs->memory.size / sizeof *inputs->items;
    return status;
}

void af_mtx_inputs_free(af_mtx_inputs *inputs)
{
    for (const annfeed_shuffle_input *input = inputs->items; inputs->count-- > 0; input++)
        af_mtx_sample_free(input->stream ? af_mtx_sample_of(input->stream) : NULL);
    af_buffer_free(&inputs->memory);
    *inputs = (af_mtx_inputs){0};
}
