#include "common/watch.h"

#include "common/text.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "common/system.h"

static volatile sig_atomic_t interrupted;

static void on_signal(int number)
{
    (void)number;
    interrupted = 1;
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
    cli_watch *watch = context;
    double now = cli_now();
    if (strcmp(progress->stage, watch->stage) != 0) {
        snprintf(watch->stage, sizeof watch->stage, "%s", progress->stage);
        watch->stage_started = now;
        watch->stage_first_row = progress->done;
    }
    double rows = (double)(progress->done - watch->stage_first_row);
    cli_progress_draw(&watch->bar, watch->stage, progress->fraction,
                      rows > 0 ? rows / (now - watch->stage_started) : 0);
    return !interrupted;
}

static void on_notice(void *context, const char *message, bool is_warning)
{
    cli_watch_end(context);
    cli_complain("%s%s", is_warning ? "warning: " : "", message);
}

annfeed_observer cli_watch_begin(cli_watch *watch)
{
    *watch = (cli_watch){.bar = cli_progress_begin(0)};
    catch_once(SIGINT);
    catch_once(SIGTERM);
    return (annfeed_observer){.progress = on_progress, .notice = on_notice, .context = watch};
}

void cli_watch_end(const cli_watch *watch)
{
    cli_progress_end(&watch->bar);
}
