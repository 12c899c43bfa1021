/* Settles what a loader's batches hold: the outputs in the order that annfeed/loader.h gives, and
 * after them the inputs that only stages see. */
#include "load/loader.h"

/* They run in this order. Of those that would replace an input, the first does. */
static af_stage_declare *const STAGE_KINDS[] = {af_declare_thinning_stage, af_declare_token_stage,
                                                af_declare_image_stage, af_declare_value_stage,
                                                af_declare_measured_stage};

static annfeed_transforms transforms_of(const annfeed_loader_options *options, size_t input)
{
    if (options->transforms && options->transforms[input])
        return *options->transforms[input];
    if (input > 0)
        return (annfeed_transforms){0};
    return (annfeed_transforms){.normalize_total = options->normalize_total,
                                .log1p = options->log1p,
                                .dtype = options->dtype,
                                .dense = options->dense};
}

static annfeed_status declare_stages_of(annfeed_loader *loader, size_t number, annfeed_error *error)
{
    af_loader_input *input = &loader->inputs[number];
    input->transforms = transforms_of(&loader->options, number);
    input->format.wants_totals = input->transforms.normalize_total > 0;
    bool is_replaced = false, needs_measured = false;
    for (size_t kind = 0; kind < AF_COUNT(STAGE_KINDS); kind++) {
        af_stage stage = {.options = &loader->options,
                          .transforms = &input->transforms,
                          .source = input->source,
                          .input = number,
                          .measured = &input->measured};
        annfeed_status status = STAGE_KINDS[kind](&stage, error);
        if (status == ANNFEED_OK && stage.run && !(is_replaced && stage.replaces_input)) {
            loader->stages[loader->stage_count++] = stage;
            loader->draws |= stage.draws;
            is_replaced |= stage.replaces_input;
            needs_measured |= stage.needs_measured;
        } else if (stage.free_state) {
            stage.free_state(stage.state);
        }
        AF_TRY(status);
    }
    return needs_measured ? af_measured_sets_open(input->source, &input->measured, error)
                          : ANNFEED_OK;
}

static annfeed_status declare_stages(annfeed_loader *loader, annfeed_error *error)
{
    AF_TRY(AF_NEW(loader->stages, loader->input_count * AF_COUNT(STAGE_KINDS), error));
    for (size_t i = 0; i < loader->input_count; i++)
        AF_TRY(declare_stages_of(loader, i, error));
    return ANNFEED_OK;
}

/* Takes over `name`. */
static annfeed_status add_output(annfeed_loader *loader, char *name, annfeed_matrix form,
                                 bool is_column, annfeed_error *error)
{
    AF_TRY(af_names_adopt(&loader->names, name, error));
    loader->outputs[loader->output_count++] = (annfeed_output){name, form, is_column};
    return ANNFEED_OK;
}

static char *input_name(const annfeed_loader_options *options, size_t input)
{
    if (input > 0 && !options->array_names)
        return af_format("arrays/%zu", input - 1);
    return af_format("%s", input > 0 ? options->array_names[input - 1] : "X");
}

static annfeed_status add_stage_outputs(annfeed_loader *loader, af_stage *stage,
                                        annfeed_error *error)
{
    for (size_t i = 0; i < stage->output_count; i++) {
        af_stage_output *output = &stage->outputs[i];
        bool replaces = i == 0 && stage->replaces_input;
        output->matrix = replaces ? stage->input : loader->output_count;
        if (!replaces)
            AF_TRY(add_output(loader, af_format("%s", output->name), output->form, false, error));
        annfeed_output *listed = &loader->outputs[output->matrix];
        listed->form = output->form;
        listed->name = replaces && output->name ? output->name : listed->name;
    }
    return ANNFEED_OK;
}

/* Works out where an input is read to, and in what format, from the stages that take it. */
static void settle_input(annfeed_loader *loader, size_t number)
{
    af_loader_input *input = &loader->inputs[number];
    bool is_replaced = false, lends_indices = false;
    if (loader->options.narrow)
        af_narrow_where_possible(&input->source->x.about, &input->narrowing);
    for (size_t s = 0; s < loader->stage_count; s++) {
        const af_stage *stage = &loader->stages[s];
        if (stage->input != number || stage->ignores_values)
            continue;
        is_replaced |= stage->replaces_input;
        input->format.canonical |= stage->needs.canonical;
        input->format.sums_repeats |= stage->needs.sums_repeats;
        /* A stage reads the values and, to make a dense output, the indices. */
        input->narrowing.values = false;
        for (size_t i = 0; i < stage->output_count; i++) {
            bool is_sparse = stage->outputs[i].form.layout != ANNFEED_DENSE;
            lends_indices |= is_sparse;
            input->narrowing.indices &= is_sparse;
        }
    }
    input->matrix = is_replaced ? loader->matrix_count++ : number;
    input->is_handed_out = !is_replaced || lends_indices;
    input->format.canonical |= loader->options.canonical && input->is_handed_out;
    input->format.index_dtype = input->source->x.about.indices_dtype;
}

annfeed_status af_loader_plan_outputs(annfeed_loader *loader, annfeed_error *error)
{
    AF_TRY(declare_stages(loader, error));
    const annfeed_table *codes = loader->source->codes;
    size_t columns = codes ? codes->names.count : 0;
    AF_TRY(AF_NEW(loader->outputs,
                  loader->input_count + columns + loader->stage_count * AF_MAX_STAGE_OUTPUTS,
                  error));
    for (size_t i = 0; i < loader->input_count; i++)
        AF_TRY(add_output(loader, input_name(&loader->options, i),
                          loader->inputs[i].source->x.about, false, error));
    annfeed_matrix column = {.dtype = ANNFEED_INT64, .ndim = 1};
    column.nnz = column.shape[0] = loader->source->x.about.shape[0];
    for (size_t i = 0; i < columns; i++)
        AF_TRY(
            add_output(loader, af_format("codes/%s", codes->names.items[i]), column, true, error));
    for (size_t i = 0; i < loader->stage_count; i++)
        AF_TRY(add_stage_outputs(loader, &loader->stages[i], error));
    loader->matrix_count = loader->output_count;
    for (size_t i = 0; i < loader->input_count; i++)
        settle_input(loader, i);
    return ANNFEED_OK;
}

size_t annfeed_loader_output_count(const annfeed_loader *loader)
{
    return loader->output_count;
}

const annfeed_output *annfeed_loader_output(const annfeed_loader *loader, size_t index)
{
    return index < loader->output_count ? &loader->outputs[index] : NULL;
}

annfeed_matrix annfeed_loader_matrix(const annfeed_loader *loader)
{
    return loader->outputs[0].form;
}
