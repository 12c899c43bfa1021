#include "common/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "common/system.h"
#include "common/text.h"

#define ERASE_LINE "\r\033[K"

static const double redraw_seconds = 0.08;

cli_progress cli_progress_begin(double total_rows)
{
    return (cli_progress){
        .visible = isatty(STDERR_FILENO), .total = total_rows, .started = cli_now()};
}

void cli_progress_draw(cli_progress *progress, const char *stage, double fraction, double rate)
{
    static const char full[] = "####################";
    const int width = (int)sizeof full - 1;
    double now = cli_now();
    if (!progress->visible || now - progress->drawn < redraw_seconds)
        return;
    progress->drawn = now;
    fprintf(stderr, ERASE_LINE "[%-*.*s] %3.0f%%", width, (int)(width * fraction), full,
            100 * fraction);
    if (stage)
        fprintf(stderr, "  %s", stage);
    if (rate > 0)
        fprintf(stderr, "  %s rows/s", cli_count((int64_t)rate).text);
    if (rate > 0 && fraction > 0)
        fprintf(stderr, "  %s left",
                cli_seconds((now - progress->started) * (1 - fraction) / fraction).text);
}

void cli_progress_update(cli_progress *progress, int64_t rows_done)
{
    double done = (double)rows_done;
    if (rows_done > 0)
        cli_progress_draw(progress, NULL, done / progress->total,
                          done / (cli_now() - progress->started));
}

void cli_progress_end(const cli_progress *progress)
{
    if (progress->visible)
        fputs(ERASE_LINE, stderr);
}
