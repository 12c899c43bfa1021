#include "shuffle/choice/choice.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/option_names.h"
#include "extsort/spill.h"
#include "join/columns/filter.h"
#include "shuffle/choice/thresholds.h"
#include "shuffle/inputs/input_obs.h"

#define RESULT_NAME "kept"

enum {
    THRESHOLD_RULES = 2
};

typedef struct {
    af_inputs *inputs;
    const annfeed_shuffle_options *options;
    size_t rule_count; /* the conditions, then the thresholds */
    int64_t *drops;    /* for each part, by each rule */
} choosing;

static bool has_thresholds(const annfeed_shuffle_options *options)
{
    return options->min_genes > 0 || options->min_counts > 0;
}

bool af_chooses_rows(const annfeed_shuffle_options *options)
{
    return af_rule_count(options->filter) > 0 || has_thresholds(options);
}

/* The collection's own parts are among them, so that its values count as known. */
static annfeed_status open_table(const choosing *work, const af_names *columns,
                                 annfeed_table **table, annfeed_error *error)
{
    const af_inputs *inputs = work->inputs;
    AF_TRY(af_table_create(inputs->part_count, table, error));
    for (const af_input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        for (size_t i = input->first_part; i < input->first_part + input->part_count; i++)
            AF_TRY(af_input_obs_open(input, &inputs->parts[i], work->options->rename_obs,
                                     af_only(columns), NULL, &(*table)->frames[i], error));
    }
    return af_table_join(*table, NULL, AF_ALL_COLUMNS, NULL, error);
}

static annfeed_status require_everywhere(const choosing *work, const annfeed_table *table,
                                         annfeed_error *error)
{
    for (size_t part = work->inputs->base_parts; part < table->part_count; part++) {
        const af_dataframe *frame = table->frames[part];
        for (size_t i = 0; frame->row_count > 0 && i < table->names.count; i++) {
            if (!table->columns[i].parts[part].column)
                return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                               "%s: there is no column \"%s\" to choose its rows by; rename the "
                               "right one with %s, or give all its rows a value with %s",
                               frame->label, table->names.items[i],
                               af_option_name(AF_OPTION_RENAME_OBS),
                               af_option_name(AF_OPTION_ASSIGN));
        }
    }
    return ANNFEED_OK;
}

static annfeed_status apply_filter(const choosing *work, const annfeed_table *table,
                                   af_filter *filter, af_parallel *parallel, annfeed_error *error)
{
    af_inputs *inputs = work->inputs;
    af_reader *reader = &af_parallel_leader(parallel)->reader;
    af_parallel_begin_phase(parallel, "choosing", af_inputs_rows(inputs) - inputs->base_rows, 0);
    for (af_table_scan scan = {table, .part = inputs->base_parts}; af_table_scan_next(&scan);) {
        uint8_t kept[AF_SCANNED_ROWS];
        AF_TRY(af_filter_apply(filter, reader, &scan, kept,
                               work->drops + scan.part * work->rule_count, error));
        for (int64_t i = 0; i < scan.count; i++) {
            if (!kept[i])
                af_drop_row(&inputs->kept, table->starts[scan.part] + scan.rows[i]);
        }
        af_parallel_advance(parallel, scan.count);
        AF_TRY(af_parallel_report(parallel, error));
    }
    return af_filter_check_known(filter, reader, error);
}

static annfeed_status choose_by_obs(const choosing *work, af_parallel *parallel,
                                    annfeed_error *error)
{
    annfeed_row_filter given = work->options->filter;
    af_names columns = {0};
    annfeed_table *table = NULL;
    af_filter *filter = NULL;
    annfeed_status status;
    for (size_t rule = 0; rule < af_rule_count(given); rule++) {
        const annfeed_condition *condition = af_rule_at(given, rule);
        for (size_t i = 0; i < condition->column_count; i++)
            AF_CHECK(af_names_include(&columns, condition->columns[i], error));
    }
    AF_CHECK(open_table(work, &columns, &table, error));
    AF_CHECK(af_filter_create(table, given, &filter, error));
    AF_CHECK(require_everywhere(work, table, error));
    status = apply_filter(work, table, filter, parallel, error);
done:
    af_filter_free(filter);
    annfeed_table_free(table);
    af_names_free(&columns);
    return status;
}

static annfeed_status choose_by_counts(const choosing *work, const af_joined *join,
                                       annfeed_error *error)
{
    af_threshold_drops *found;
    AF_TRY(AF_NEW(found, work->inputs->part_count, error));
    annfeed_status status = af_apply_thresholds(work->inputs, join, work->options, found, error);
    for (size_t part = 0; part < work->inputs->part_count; part++) {
        int64_t *drops = work->drops + (part + 1) * work->rule_count - THRESHOLD_RULES;
        drops[0] = found[part].by_genes;
        drops[1] = found[part].by_counts;
    }
    free(found);
    return status;
}

/* NULL if out of memory. */
static char *describe_rule(annfeed_row_filter filter, size_t rule)
{
    if (rule >= af_rule_count(filter))
        return af_copy_string(rule == af_rule_count(filter) ? "min_genes" : "min_counts");
    const annfeed_condition *condition = af_rule_at(filter, rule);
    af_names columns = {(char **)condition->columns, condition->column_count};
    char text[512];
    return af_format("%s %s", rule < filter.where.count ? "where" : "exclude",
                     af_names_join(&columns, text, sizeof text));
}

static annfeed_status list_drops_of(const choosing *work, const char *label, size_t first_part,
                                    size_t end_part, af_buffer *dropped, annfeed_error *error)
{
    for (size_t rule = 0; rule < work->rule_count; rule++) {
        annfeed_dropped_rows entry = {0};
        for (size_t part = first_part; part < end_part; part++)
            entry.rows += work->drops[part * work->rule_count + rule];
        if (entry.rows == 0)
            continue;
        AF_TRY(af_buffer_append(dropped, &entry, sizeof entry, error));
        annfeed_dropped_rows *added = (annfeed_dropped_rows *)(dropped->data + dropped->size) - 1;
        AF_TRY(AF_KEEP(added->input, af_copy_string(label), error));
        AF_TRY(AF_KEEP(added->rule, describe_rule(work->options->filter, rule), error));
    }
    return ANNFEED_OK;
}

/* Neighbours with one src_path count as one input. */
static annfeed_status list_drops(const choosing *work, af_buffer *dropped, annfeed_error *error)
{
    const af_input *end = work->inputs->items + work->inputs->count;
    for (const af_input *first = work->inputs->items, *last; first < end; first = last + 1) {
        for (last = first; last + 1 < end && strcmp(last[1].given.label, first->given.label) == 0;)
            last++;
        AF_TRY(list_drops_of(work, first->given.label, first->first_part,
                             last->first_part + last->part_count, dropped, error));
    }
    return ANNFEED_OK;
}

static void renumber(af_inputs *inputs)
{
    af_kept_rows_number(&inputs->kept);
    for (size_t i = 0; i <= inputs->part_count; i++)
        inputs->starts[i] = af_kept_before(&inputs->kept, inputs->starts[i]);
    inputs->held_bytes += 2 * af_kept_rows_bytes(&inputs->kept).size;
}

static annfeed_status fail_empty(const af_buffer *dropped, annfeed_error *error)
{
    const annfeed_dropped_rows *entries = (const annfeed_dropped_rows *)dropped->data;
    af_names causes = {0};
    char text[1024];
    annfeed_status status;
    for (size_t i = 0; i < dropped->size / sizeof *entries; i++)
        AF_CHECK(af_names_print(&causes, error, "%s loses %" PRId64 " to %s", entries[i].input,
                                entries[i].rows, entries[i].rule));
    status = af_fail(error, ANNFEED_ERROR_ARGUMENT, "no row is left: %s; loosen a rule",
                     af_names_join(&causes, text, sizeof text));
done:
    af_names_free(&causes);
    return status;
}

annfeed_status af_choose_rows(af_inputs *inputs, const af_joined *join,
                              const annfeed_shuffle_options *options, af_parallel *parallel,
                              af_buffer *dropped, annfeed_error *error)
{
    choosing work = {inputs, options,
                     .rule_count = af_rule_count(options->filter) + THRESHOLD_RULES};
    annfeed_status status;
    AF_CHECK(AF_NEW(work.drops, inputs->part_count * work.rule_count, error));
    AF_CHECK(af_kept_rows_create(af_inputs_rows(inputs), &inputs->kept, error));
    if (af_rule_count(options->filter) > 0)
        AF_CHECK(choose_by_obs(&work, parallel, error));
    if (has_thresholds(options))
        AF_CHECK(choose_by_counts(&work, join, error));
    AF_CHECK(list_drops(&work, dropped, error));
    renumber(inputs);
    if (af_inputs_rows(inputs) == inputs->base_rows)
        status = fail_empty(dropped, error);
done:
    free(work.drops);
    return status;
}

void annfeed_shuffle_summary_free(annfeed_shuffle_summary *summary)
{
    if (!summary)
        return;
    for (size_t i = 0; i < summary->dropped_count; i++) {
        free(summary->dropped[i].input);
        free(summary->dropped[i].rule);
    }
    free(summary->dropped);
    summary->dropped = NULL;
    summary->dropped_count = 0;
}

annfeed_status af_choice_write(const af_inputs *inputs, const char *scratch, annfeed_error *error)
{
    af_spill_writer *writer;
    annfeed_status status = af_spill_create(scratch, RESULT_NAME, 1, &writer, error);
    if (status == ANNFEED_OK)
        status = af_spill_finish(writer, af_kept_rows_bytes(&inputs->kept), error);
    af_spill_writer_free(writer);
    return status;
}

annfeed_status af_choice_read(af_inputs *inputs, const char *scratch, annfeed_error *error)
{
    af_spill *result;
    AF_TRY(af_kept_rows_create(af_inputs_rows(inputs), &inputs->kept, error));
    size_t size = af_kept_rows_bytes(&inputs->kept).size;
    AF_TRY(af_spill_reopen(scratch, RESULT_NAME, size, &result, error));
    memcpy(inputs->kept.dropped, af_spill_note(result).data, size);
    af_spill_free(result);
    renumber(inputs);
    return ANNFEED_OK;
}
