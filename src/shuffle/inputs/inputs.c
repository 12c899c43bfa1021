#include "shuffle/inputs/inputs.h"

#include "base/random.h"
#include "shuffle/inputs/contents.h"
#include "shuffle/inputs/input_files.h"
#include "shuffle/stream/read_stream.h"
#include "store/disk.h"

static void count_parts(af_inputs *inputs, af_input *input)
{
    input->first_part = inputs->part_count;
    input->part_count = input->file->names.count;
    inputs->part_count += input->part_count;
}

/* Its content is its version, so a run is resumed only if the stream gave the same again. The plan
 * also follows from the memory that it takes. */
static annfeed_status open_stream(af_inputs *inputs, annfeed_shuffle_input given,
                                  af_stream_tree *tree, annfeed_error *error)
{
    af_input *input = &inputs->items[inputs->count++];
    input->given = (annfeed_shuffle_input){.x = given.x,
                                           .label = tree->tree.label,
                                           .stream = given.stream,
                                           .var_names = given.var_names,
                                           .assign = given.assign};
    size_t held = af_stream_tree_bytes(tree);
    inputs->held_bytes += held;
    input->version.number = af_random(af_stream_tree_hash(tree), held);
    AF_TRY(af_stream_as_file(tree, &input->file, error));
    count_parts(inputs, input);
    return AF_KEEP(input->real_path, af_copy_string("(a stream)"), error);
}

static annfeed_status count_rows(af_inputs *inputs, annfeed_error *error)
{
    AF_TRY(AF_NEW(inputs->starts, inputs->part_count + 1, error));
    for (af_input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        for (size_t i = 0; i < input->part_count; i++) {
            size_t number = input->first_part + i;
            af_input_part *part = &inputs->parts[number];
            if (!af_add_fits(inputs->starts[number], part->obs->row_count,
                             &inputs->starts[number + 1]))
                return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: it is impossibly long",
                               part->obs->label);
            part->first_stored = inputs->starts[number];
            input->rows += part->obs->row_count;
        }
    }
    inputs->base_rows = inputs->starts[inputs->base_parts];
    if (af_inputs_rows(inputs) == inputs->base_rows)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: no input has any rows; give one that has",
                       inputs->items[inputs->count - 1].given.label);
    return ANNFEED_OK;
}

annfeed_status af_inputs_open(const annfeed_shuffle_input *given, size_t count,
                              const af_streams *streams, const annfeed_shuffle_input *base,
                              const annfeed_shuffle_options *options, af_inputs *inputs,
                              annfeed_error *error)
{
    *inputs = (af_inputs){.has_base = base != NULL};
    inputs->openers = af_input_openers(given, count, options);
    AF_TRY(AF_NEW(inputs->items, count + 1, error));
    af_parallel *parallel;
    annfeed_status status;
    AF_CHECK(af_parallel_create(inputs->openers, &options->observer, &parallel, error));
    AF_CHECK(af_open_input_files(given, count, base, options, parallel, inputs, error));
    if (base)
        count_parts(inputs, &inputs->items[inputs->count++]);
    for (size_t i = 0; i < count; i++) {
        if (given[i].stream)
            AF_CHECK(open_stream(inputs, given[i], streams->trees[i], error));
        else
            count_parts(inputs, &inputs->items[inputs->count++]);
    }
    inputs->base_parts = base ? inputs->items[0].part_count : 0;
    AF_CHECK(af_open_contents(inputs, options, parallel, error));
    status = count_rows(inputs, error);
done:
    inputs->count = inputs->has_base + count; /* also after a failure, so that all are freed */
    af_parallel_free(parallel);
    return status;
}

annfeed_status af_inputs_check_outside(const af_inputs *inputs, const char *folder,
                                       annfeed_error *error)
{
    char *resolved = NULL;
    if (folder)
        AF_TRY(af_disk_resolve(folder, &resolved, error));
    const char *place = resolved ? resolved : folder; /* a store has only its name */
    const af_input *holder = NULL;
    for (size_t i = inputs->has_base; place && i < inputs->count; i++) {
        /* A folder of h5ad files may hold other things. */
        if (inputs->items[i].file->tree && af_lies_in(place, inputs->items[i].real_path))
            holder = &inputs->items[i];
    }
    free(resolved);
    if (!holder)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_REFUSED,
                   "%s: it lies inside the input %s, which is only read; choose another place",
                   folder, holder->given.label);
}

void af_list_stored_rows(const af_inputs *inputs, size_t part, int64_t first, int64_t count,
                         int64_t *stored)
{
    for (int64_t row = af_stored_row(&inputs->kept, first), *end = stored + count; stored < end;
         row++) {
        if (af_is_kept(&inputs->kept, row))
            *stored++ = row - inputs->parts[part].first_stored;
    }
}

void af_inputs_free(af_inputs *inputs)
{
    for (size_t i = 0; inputs->parts && i < inputs->part_count; i++) {
        af_input_part *part = &inputs->parts[i];
        af_dataframe_release(part->obs);
        af_names_free(&part->matrices);
        af_names_free(&part->frames);
        af_names_free(&part->x_marks);
        af_element_free(&part->chosen);
    }
    for (size_t i = 0; i < inputs->count; i++) {
        annfeed_file_free(inputs->items[i].file);
        free(inputs->items[i].real_path);
    }
    af_kept_rows_free(&inputs->kept);
    free(inputs->parts);
    free(inputs->starts);
    free(inputs->items);
    *inputs = (af_inputs){0};
}
