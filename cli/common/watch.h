/* Follows a long call of the library: draws its progress, prints its notices, and cancels it on
 * SIGINT or SIGTERM. */
#ifndef CLI_COMMON_WATCH_H
#define CLI_COMMON_WATCH_H

#include "annfeed/shuffle.h"
#include "common/progress.h"

typedef struct {
    cli_progress bar;
    char stage[32];
    double stage_started;
    int64_t stage_first_row;
} cli_watch;

annfeed_observer cli_watch_begin(cli_watch *watch);
void cli_watch_end(const cli_watch *watch);

#endif
