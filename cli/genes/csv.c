#include "genes/csv.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "info/summary.h"
#include "output/text.h"

static void write_text(FILE *stream, const char *text, size_t size)
{
    char *copy = cli_allocated(strndup(text, size));
    bool is_marked = annfeed_name_needs_apostrophe(copy);
    bool is_quoted = is_marked || copy[strcspn(copy, ",;\"\t\r\n ")] != '\0';
    fputs(is_marked ? "\"'" : is_quoted ? "\"" : "", stream);
    if (isatty(fileno(stream))) {
        cli_print_escaped(stream, copy);
    } else {
        for (const char *at = copy; *at; at++) {
            if (*at == '"')
                fputc('"', stream);
            fputc(*at, stream);
        }
    }
    fputs(is_quoted ? "\"" : "", stream);
    free(copy);
}

static void write_value(FILE *stream, const annfeed_values *values, int64_t index)
{
    if (values->dtype == ANNFEED_STRING) {
        const int64_t *offsets = values->offsets + index;
        write_text(stream, (const char *)values->data + offsets[0],
                   (size_t)(offsets[1] - offsets[0]));
        return;
    }
    double real = values->dtype == ANNFEED_FLOAT64 ? ((const double *)values->data)[index] : 0;
    if (isinf(real))
        fputs(real > 0 ? "inf" : "-inf", stream);
    else if (!isnan(real))
        fputs(cli_summary_number(values, index).text, stream);
}

static void write_gene(FILE *stream, const annfeed_source *source, int64_t gene)
{
    if (annfeed_source_genes(source))
        write_value(stream, annfeed_source_genes(source), gene);
    else
        fprintf(stream, "%" PRId64, gene);
}

void cli_write_statistics(FILE *stream, const annfeed_source *source,
                          const annfeed_statistics *statistics, bool has_groups)
{
    const annfeed_table *codes = annfeed_source_codes(source);
    size_t labels = has_groups ? annfeed_table_column_count(codes) : 0;
    size_t columns = annfeed_statistics_column_count(statistics);
    for (size_t i = 0; i < labels; i++) {
        const char *name = annfeed_table_column(codes, i)->name;
        write_text(stream, name, strlen(name));
        fputc(',', stream);
    }
    fputs("gene", stream);
    for (size_t i = 0; i < columns; i++)
        fprintf(stream, ",%s", annfeed_statistics_name(statistics, i));
    fputc('\n', stream);
    int64_t genes = annfeed_source_matrix(source).shape[1];
    for (int64_t row = 0; row < annfeed_statistics_column(statistics, 0).length; row++) {
        for (size_t i = 0; i < labels; i++) {
            const int64_t *groups = annfeed_statistics_groups(statistics, i).data;
            write_value(stream, &annfeed_table_column(codes, i)->categories, groups[row / genes]);
            fputc(',', stream);
        }
        write_gene(stream, source, row % genes);
        for (size_t i = 0; i < columns; i++) {
            annfeed_values column = annfeed_statistics_column(statistics, i);
            fputc(',', stream);
            write_value(stream, &column, row);
        }
        fputc('\n', stream);
    }
}

void cli_write_chosen(FILE *stream, const annfeed_source *source,
                      const annfeed_statistics *statistics)
{
    annfeed_values chosen = annfeed_statistics_column(statistics, 0);
    fputs("gene\n", stream);
    for (int64_t gene = 0; gene < chosen.length; gene++) {
        if (((const bool *)chosen.data)[gene]) {
            write_gene(stream, source, gene);
            fputc('\n', stream);
        }
    }
}
