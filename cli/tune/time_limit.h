/* Time limits that hold even while a read is waiting for the disk. */
#ifndef CLI_TUNE_TIME_LIMIT_H
#define CLI_TUNE_TIME_LIMIT_H

#include <stddef.h>

typedef enum {
    CLI_TASK_DONE,
    CLI_TASK_FAILED, /* and has complained */
    CLI_TASK_TIMED_OUT,
} cli_task_end;

typedef cli_task_end cli_task(void *state);

/* Runs a task in a process of its own, which ends after `seconds` at the latest. What it has
 * written to the `size` bytes of `state` by then comes back, and nothing else does. */
cli_task_end cli_run_limited(cli_task *task, void *state, size_t size, double seconds);

/* Ends the program after `seconds`, with a complaint. */
void cli_give_up_after(double seconds);

#endif
