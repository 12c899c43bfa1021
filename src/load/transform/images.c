/* The stage for images. It chooses channels, crops, mirrors and turns, which together only change
 * the steps by which the pixels are read, and then does what the stage for values would. */
#include <inttypes.h>

#include "kernel/layout/layout.h"
#include "load/transform/scales.h"

enum {
    TILE_ITEMS = 1024 /* of a slice, that are scaled at a time */
};

/* The positions in a row's stream of draws. They are part of what a seed means. */
enum {
    DRAW_TOP,
    DRAW_LEFT,
    DRAW_HORIZONTAL,
    DRAW_VERTICAL,
    DRAW_TURNS,
};

/* An image is a run of slices, each of which lies whole in memory: one channel at one depth or, if
 * the channels come last, all of them. */
typedef struct {
    annfeed_images asked; /* with the crop's size filled in, and `channels` below */
    int64_t height;       /* as stored */
    int64_t width;
    int64_t depth;
    int64_t stored_channels;
    int64_t lanes; /* the channels in a slice of the output */
    bool keeps_channels;
    bool computes;
    af_column_scales *scales; /* a tile of them for each channel, or one for all lanes; or NULL */
    int64_t tile;
    int64_t channels[];
} image_steps;

static int64_t draw_start(const annfeed_images *asked, uint64_t key, int draw, int64_t spare)
{
    return asked->center ? spare / 2 : af_random_below(key, (uint64_t)draw, spare + 1);
}

static void mirror(af_grid *grid, int64_t *step, int64_t length)
{
    grid->first += (length - 1) * *step * (int64_t)grid->item_size;
    *step = -*step;
}

/* Of the row's first stored channel. */
static af_grid draw_grid(const af_stage_task *task, int64_t row)
{
    const image_steps *steps = task->stage->state;
    const annfeed_images *asked = &steps->asked;
    uint64_t key = task->stage->draws ? af_stage_key(task, row, AF_DRAW_IMAGES) : 0;
    int64_t pixel = asked->channels_last ? steps->stored_channels : 1;
    af_grid grid = {af_stage_slot(task, row)->values,
                    annfeed_dtype_size(task->input->dtype),
                    asked->crop_height,
                    asked->crop_width,
                    steps->width * pixel,
                    pixel};
    int64_t top = draw_start(asked, key, DRAW_TOP, steps->height - grid.height);
    int64_t left = draw_start(asked, key, DRAW_LEFT, steps->width - grid.width);
    grid.first += (top * grid.step_down + left * pixel) * (int64_t)grid.item_size;
    if (asked->flip_horizontal && af_random_below(key, DRAW_HORIZONTAL, 2))
        mirror(&grid, &grid.step_right, grid.width);
    if (asked->flip_vertical && af_random_below(key, DRAW_VERTICAL, 2))
        mirror(&grid, &grid.step_down, grid.height);
    for (int64_t turns = asked->turn ? af_random_below(key, DRAW_TURNS, 4) : 0; turns--;) {
        int64_t step_down = grid.step_down;
        mirror(&grid, &grid.step_right, grid.width);
        grid.step_down = grid.step_right;
        grid.step_right = step_down;
    }
    return grid;
}

/* Returns that slice of the output, still as it is stored: in the input, or else in `scratch`. */
static const uint8_t *arrange_slice(const image_steps *steps, af_grid grid, int64_t slice,
                                    uint8_t *scratch)
{
    int64_t size = (int64_t)grid.item_size, pixels = steps->height * steps->width;
    bool is_last = steps->asked.channels_last;
    int64_t stored =
        is_last ? slice * steps->stored_channels
                : steps->channels[slice / steps->depth] * steps->depth + slice % steps->depth;
    const uint8_t *first = grid.first + stored * pixels * size;
    if (grid.step_right == steps->lanes && grid.step_down == grid.width * steps->lanes &&
        (!is_last || steps->keeps_channels))
        return first;
    for (int64_t lane = 0; lane < steps->lanes; lane++) {
        grid.first = first + (is_last ? steps->channels[lane] * size : 0);
        af_copy_grid(&grid, steps->lanes, scratch + lane * size);
    }
    return scratch;
}

static bool write_slice(const image_steps *steps, af_span items, int64_t slice,
                        af_transform transform, uint8_t *target)
{
    if (!steps->computes) {
        af_copy_items(&items, 0, items.count, target, transform.output);
        return true;
    }
    af_column_scales scales;
    if (steps->scales) {
        int64_t channel = steps->asked.channels_last ? 0 : slice / steps->depth;
        scales = af_column_scales_from(steps->scales, channel * steps->tile);
        transform.columns = &scales;
    }
    bool fits = true;
    for (int64_t done = 0; done < items.count; done += steps->tile)
        fits &=
            af_transform_values(items.items + (size_t)done * annfeed_dtype_size(items.dtype),
                                items.dtype, af_min(steps->tile, items.count - done), &transform,
                                target + (size_t)done * annfeed_dtype_size(transform.output.dtype));
    return fits;
}

static annfeed_status transform_images(const af_stage_task *task, annfeed_error *error)
{
    const image_steps *steps = task->stage->state;
    af_output output = {.dtype = task->outputs[0]->dtype, .streaming = task->streaming};
    af_span items = {.dtype = task->input->dtype,
                     .count = steps->asked.crop_height * steps->asked.crop_width * steps->lanes};
    af_buffer *scratch = &task->scratch->values;
    AF_TRY(af_buffer_resize_items(scratch, items.count, annfeed_dtype_size(items.dtype), error));
    int64_t slices = af_row_items(task->outputs[0]) / items.count;
    size_t slice_bytes = (size_t)items.count * annfeed_dtype_size(output.dtype);
    for (int64_t row = task->first; row < task->end; row++) {
        af_grid grid = draw_grid(task, row);
        af_transform transform = af_stage_transform(task, row, output);
        uint8_t *target =
            (uint8_t *)task->outputs[0]->values + (size_t)(row * slices) * slice_bytes;
        for (int64_t slice = 0; slice < slices; slice++, target += slice_bytes) {
            items.items = arrange_slice(steps, grid, slice, scratch->data);
            if (!write_slice(steps, items, slice, transform, target))
                return af_stage_fail_overflow(task, row, error);
        }
    }
    return ANNFEED_OK;
}

static annfeed_status choose_channels(image_steps *steps, const char *label, annfeed_error *error)
{
    annfeed_images *asked = &steps->asked;
    steps->keeps_channels = (int64_t)asked->channel_count == steps->stored_channels;
    for (int64_t i = 0; i < (int64_t)asked->channel_count; i++) {
        int64_t channel = steps->channels[i] = asked->channels ? asked->channels[i] : i;
        steps->keeps_channels &= channel == i;
        if (channel < 0 || channel >= steps->stored_channels)
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "%s: there is no channel %" PRId64 "; its images have %" PRId64
                           ", counted from 0 along their %s axis (see channels_last)",
                           label, channel, steps->stored_channels,
                           asked->channels_last ? "last" : "first");
    }
    asked->channels = steps->channels;
    steps->lanes = asked->channels_last ? (int64_t)asked->channel_count : 1;
    steps->tile = af_divide_up(TILE_ITEMS, steps->lanes) * steps->lanes;
    return ANNFEED_OK;
}

static annfeed_status settle_crop(image_steps *steps, const char *label, annfeed_error *error)
{
    annfeed_images *asked = &steps->asked;
    int64_t height = asked->crop_height = asked->crop_height ? asked->crop_height : steps->height;
    int64_t width = asked->crop_width = asked->crop_width ? asked->crop_width : steps->width;
    if (height < 1 || width < 1 || height > steps->height || width > steps->width)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: a crop of %" PRId64 " x %" PRId64
                       " does not fit in its images of %" PRId64 " x %" PRId64
                       " pixels; give a smaller one, or see channels_last",
                       label, height, width, steps->height, steps->width);
    if (asked->turn && height != width)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: a quarter turn would change the shape of %" PRId64 " x %" PRId64
                       " pixels; give a square crop, or leave out turn",
                       label, height, width);
    return ANNFEED_OK;
}

/* Makes the stage's state, and gives `form` the output's shape. */
static annfeed_status settle_steps(af_stage *stage, annfeed_matrix *form, annfeed_error *error)
{
    const char *label = stage->source->x.parts[0].matrix->label;
    annfeed_images asked =
        stage->transforms->images ? *stage->transforms->images : (annfeed_images){0};
    bool has_channels = form->ndim > 3;
    if (form->ndim < 3 || af_row_items(form) == 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: its rows have no height and width; choose the images as x, or give "
                       "them transforms of their own in arrays",
                       label);
    if (!has_channels && (asked.channel_count > 0 || asked.channels_last))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: its images have no axis of channels; leave out channels and "
                       "channels_last",
                       label);
    int64_t only = 1;
    int64_t *channels =
        has_channels ? &form->shape[asked.channels_last ? form->ndim - 1 : 1] : &only;
    int64_t *sides = &form->shape[form->ndim - 2 - asked.channels_last];
    if (asked.channel_count == 0) {
        asked.channels = NULL;
        asked.channel_count = (size_t)*channels;
    }
    size_t size = sizeof(image_steps) + asked.channel_count * sizeof(int64_t);
    AF_TRY(AF_KEEP(stage->state, af_allocate(1, size), error));
    image_steps *steps = stage->state;
    *steps = (image_steps){asked, sides[0], sides[1],
                           af_row_items(form) / *channels / sides[0] / sides[1],
                           .stored_channels = *channels};
    AF_TRY(choose_channels(steps, label, error));
    AF_TRY(settle_crop(steps, label, error));
    *channels = (int64_t)asked.channel_count;
    sides[0] = steps->asked.crop_height;
    sides[1] = steps->asked.crop_width;
    return ANNFEED_OK;
}

static void free_steps(void *state)
{
    free(state ? ((image_steps *)state)->scales : NULL);
    free(state);
}

annfeed_status af_declare_image_stage(af_stage *stage, annfeed_error *error)
{
    if (!af_stage_takes_images(stage))
        return ANNFEED_OK;
    annfeed_matrix form;
    bool computes;
    stage->free_state = free_steps;
    AF_TRY(af_stage_value_form(stage, &form, &computes, error));
    AF_TRY(settle_steps(stage, &form, error));
    image_steps *steps = stage->state;
    const annfeed_images *asked = &steps->asked;
    int64_t channels = (int64_t)asked->channel_count;
    af_scale_pattern pattern = {"channel", channels, asked->channels_last ? 1 : steps->tile,
                                channels / steps->lanes * steps->tile};
    AF_TRY(af_make_column_scales(stage, &form, pattern, &steps->scales, error));
    steps->computes = computes;
    bool crops = asked->crop_height < steps->height || asked->crop_width < steps->width;
    stage->draws =
        asked->flip_horizontal || asked->flip_vertical || asked->turn || (crops && !asked->center);
    stage->replaces_input = true;
    stage->outputs[stage->output_count++].form = form;
    stage->run = transform_images;
    return ANNFEED_OK;
}
