/* Time limits that hold even while a read is waiting for the disk. */
#ifndef CLI_TUNE_TIME_LIMIT_H
#define CLI_TUNE_TIME_LIMIT_H

#include <stdbool.h>
#include <stddef.h>

/* Runs a task in a process of its own, and returns false if that had to be ended after `seconds`.
 * What it has written to the `size` bytes of `state` by then comes back, and nothing else does.
 * A task that fails ends the program. */
bool cli_run_limited(void (*task)(void *state), void *state, size_t size, double seconds);

/* Ends the program after `seconds`, with a complaint. */
void cli_give_up_after(double seconds);

#endif
