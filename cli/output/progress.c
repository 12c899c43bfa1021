#include "output/progress.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "output/text.h"

#define ERASE_LINE "\r\033[K"

static const double redraw_seconds = 0.08;

double cli_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

cli_progress cli_progress_begin(void)
{
    return (cli_progress){.visible = isatty(STDERR_FILENO), .started = cli_now()};
}

void cli_progress_draw(cli_progress *progress, const char *phase, double fraction, double rate)
{
    static const char full[] = "####################";
    const int width = (int)sizeof full - 1;
    double now = cli_now();
    if (!progress->visible || now - progress->drawn < redraw_seconds)
        return;
    progress->drawn = now;
    fprintf(stderr, ERASE_LINE "[%-*.*s] %3.0f%%", width, (int)(width * fraction), full,
            100 * fraction);
    if (phase)
        fprintf(stderr, "  %s", phase);
    if (rate > 0)
        fprintf(stderr, "  %s rows/s", cli_count((int64_t)rate).text);
    if (rate > 0 && fraction > 0)
        fprintf(stderr, "  %s left",
                cli_seconds((now - progress->started) * (1 - fraction) / fraction).text);
}

void cli_progress_end(const cli_progress *progress)
{
    if (progress->visible)
        fputs(ERASE_LINE, stderr);
}

static volatile sig_atomic_t interrupted;

static void on_signal(int number)
{
    (void)number;
    interrupted = 1;
}

bool cli_is_interrupted(void)
{
    return interrupted;
}

/* A second signal ends the program at once. One that the parent ignores stays ignored. */
static void catch_once(int number)
{
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_IGN)
        return;
    action.sa_handler = on_signal;
    action.sa_flags = (int)(SA_RESTART | SA_RESETHAND);
    sigaction(number, &action, NULL);
}

static bool on_progress(void *context, const annfeed_progress *progress)
{
    cli_progress *bar = context;
    double now = cli_now();
    if (strcmp(progress->stage, bar->phase) != 0) {
        snprintf(bar->phase, sizeof bar->phase, "%s", progress->stage);
        bar->phase_started = now;
        bar->phase_first_row = progress->done;
    }
    double rows = bar->hides_rate ? 0 : (double)(progress->done - bar->phase_first_row);
    cli_progress_draw(bar, bar->phase, progress->fraction,
                      rows > 0 ? rows / (now - bar->phase_started) : 0);
    return !interrupted;
}

static void on_notice(void *context, const char *message, bool is_warning)
{
    cli_progress_end(context);
    cli_complain("%s%s", is_warning ? "warning: " : "", message);
}

annfeed_observer cli_progress_observe(cli_progress *bar)
{
    *bar = cli_progress_begin();
    catch_once(SIGINT);
    catch_once(SIGTERM);
    return (annfeed_observer){.progress = on_progress, .notice = on_notice, .context = bar};
}
