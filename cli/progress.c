#include "progress.h"

#include <stdio.h>
#include <unistd.h>

#include "system.h"
#include "text.h"

#define ERASE_LINE "\r\033[K"

static const double redraw_seconds = 0.1;

cli_progress cli_progress_begin(double total_rows)
{
    return (cli_progress){
        .visible = isatty(STDERR_FILENO), .total = total_rows, .started = cli_now()};
}

void cli_progress_update(cli_progress *progress, int64_t rows_done)
{
    static const char full[] = "##############################";
    const int width = (int)sizeof full - 1;
    double now = cli_now();
    if (!progress->visible || rows_done == 0 || now - progress->drawn < redraw_seconds)
        return;
    progress->drawn = now;
    double done = (double)rows_done;
    double rate = done / (now - progress->started);
    fprintf(stderr, ERASE_LINE "[%-*.*s] %3.0f%%  %.0f rows/s  %s left", width,
            (int)(width * done / progress->total), full, 100 * done / progress->total, rate,
            cli_seconds((progress->total - done) / rate).text);
}

void cli_progress_end(const cli_progress *progress)
{
    if (progress->visible)
        fputs(ERASE_LINE, stderr);
}
