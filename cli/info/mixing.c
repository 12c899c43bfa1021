/* The two ways to print how well a column is mixed. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "info/summary.h"

/* Of the 256 terminal colours; the first seven suit colour-blind readers. */
static const int palette[] = {32, 214, 36, 227, 175, 166, 117, 93, 250, 22, 124, 58};

enum {
    SYMBOLS = sizeof palette / sizeof *palette
};

typedef struct {
    const char *word;
    const char *advice;
} verdict;

static int64_t labels_in_use(const annfeed_mixing_summary *mixing, int64_t before)
{
    int64_t count = 0;
    for (int64_t label = 0; label < before; label++)
        count += mixing->counts[label] > 0;
    return count;
}

/* NaN where every order has the same entropy. */
static double score_of(const annfeed_mixing_summary *mixing)
{
    int64_t labels = labels_in_use(mixing, mixing->labels.length + 1);
    bool telling = mixing->rows > ANNFEED_MIXING_BLOCK && labels > 1 && labels < mixing->rows;
    return telling ? mixing->entropy / mixing->uniform_entropy : NAN;
}

static verdict verdict_on(const annfeed_mixing_summary *mixing)
{
    double score = score_of(mixing);
    if (mixing->rows <= ANNFEED_MIXING_BLOCK)
        return (verdict){"nothing to measure", "all the rows fit in one block"};
    if (isnan(score))
        return (verdict){"nothing to measure", "choose a column that puts the rows in groups"};
    if (score >= 0.95)
        return (verdict){"well mixed",
                         "for this column, large chunks give batches as good as random"};
    if (score >= 0.7)
        return (verdict){"partly mixed",
                         "run 'annfeed shuffle', or stream with a small chunk_size"};
    return (verdict){"poorly mixed", "run 'annfeed shuffle' before streaming in large chunks"};
}

static bool wants_colour(void)
{
    const char *refusal = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(refusal && *refusal) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

static void print_symbol(const annfeed_mixing_summary *mixing, int64_t label)
{
    int symbol = (int)(labels_in_use(mixing, label) % SYMBOLS);
    if (label == mixing->labels.length)
        putchar('.');
    else if (wants_colour())
        printf("\033[48;5;%dm \033[0m", palette[symbol]);
    else
        putchar('A' + symbol);
}

static void print_strip(const char *title, const annfeed_mixing_summary *mixing,
                        const int32_t *strip)
{
    printf("  %-10s", title);
    for (int place = 0; place < mixing->strip_length; place++)
        print_symbol(mixing, strip[place]);
    putchar('\n');
}

static void print_legend_entry(const annfeed_mixing_summary *mixing, int64_t label)
{
    fputs("  ", stdout);
    print_symbol(mixing, label);
    printf(" %5.1f%%  ", 100 * (double)mixing->counts[label] / (double)mixing->rows);
    bool is_missing = label == mixing->labels.length;
    cli_print_escaped(stdout,
                      is_missing ? "(missing)" : cli_summary_label(&mixing->labels, label).text);
    putchar('\n');
}

static void print_legend(const annfeed_mixing_summary *mixing)
{
    int64_t in_use = 0;
    for (int64_t label = 0; label < mixing->labels.length; label++)
        if (mixing->counts[label] > 0 && in_use++ < SYMBOLS)
            print_legend_entry(mixing, label);
    if (in_use > SYMBOLS)
        printf("  and %s more, which take these in turn\n", cli_count(in_use - SYMBOLS).text);
    if (mixing->counts[mixing->labels.length] > 0)
        print_legend_entry(mixing, mixing->labels.length);
}

void cli_mixing_print_text(const char *column, const annfeed_mixing_summary *mixing)
{
    fputs("\n  ", stdout);
    cli_print_escaped(stdout, column);
    puts(", from the first row to the last");
    if (mixing->rows > 0) {
        print_strip("stored", mixing, mixing->strip);
        if (wants_colour())
            putchar('\n');
        print_strip("uniform", mixing, mixing->uniform_strip);
        putchar('\n');
        print_legend(mixing);
    }
    putchar('\n');
    if (!isnan(score_of(mixing)))
        printf("  mixing: %.1f%% of a uniform shuffle's label entropy, in blocks of %d rows\n",
               100 * score_of(mixing), ANNFEED_MIXING_BLOCK);
    printf("  %s: %s\n", verdict_on(mixing).word, verdict_on(mixing).advice);
}

static void write_strip(cli_json *json, const char *key, const annfeed_mixing_summary *mixing,
                        const int32_t *strip)
{
    cli_json_open(json, key, '[');
    for (int place = 0; place < mixing->strip_length; place++) {
        if (strip[place] == mixing->labels.length)
            cli_json_literal(json, NULL, "null");
        else
            cli_summary_write_label(json, &mixing->labels, strip[place]);
    }
    cli_json_close(json, ']');
}

void cli_mixing_print_json(const char *column, const annfeed_mixing_summary *mixing, cli_json *json)
{
    cli_json_open(json, "mixing", '{');
    cli_json_string(json, "column", column);
    cli_json_integer(json, "labels", labels_in_use(mixing, mixing->labels.length + 1));
    cli_json_integer(json, "block_rows", ANNFEED_MIXING_BLOCK);
    cli_json_real(json, "entropy_bits", mixing->entropy);
    cli_json_real(json, "uniform_entropy_bits", mixing->uniform_entropy);
    cli_json_real(json, "score", score_of(mixing));
    cli_json_string(json, "verdict", verdict_on(mixing).word);
    write_strip(json, "strip", mixing, mixing->strip);
    write_strip(json, "uniform_strip", mixing, mixing->uniform_strip);
    cli_json_close(json, '}');
}
