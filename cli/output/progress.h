/* A progress bar with rate and time left on stderr, drawn only when that is a terminal. */
#ifndef CLI_OUTPUT_PROGRESS_H
#define CLI_OUTPUT_PROGRESS_H

#include "annfeed/shuffle.h"

typedef struct {
    bool visible;
    double started;
    double drawn;
    bool hides_rate;
    char phase[32];
    double phase_started;
    int64_t phase_first_row;
} cli_progress;

/* Seconds on a steady clock. */
double cli_now(void);

cli_progress cli_progress_begin(void);

/* `phase` may be NULL, and `rate` is 0 while it is unknown. */
void cli_progress_draw(cli_progress *progress, const char *phase, double fraction, double rate);

/* Begins a bar that follows a long call of the library. The observer also prints the call's
 * notices, and cancels it on SIGINT or SIGTERM. */
annfeed_observer cli_progress_observe(cli_progress *bar);

/* Whether such a signal has come. */
bool cli_is_interrupted(void);

/* Erases the bar. */
void cli_progress_end(const cli_progress *progress);

#endif
