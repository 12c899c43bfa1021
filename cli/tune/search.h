/* Decides which settings `annfeed tune` tries, and which it suggests. Pure: no clock, no I/O.
 *
 * It climbs to the fastest setting, and walks towards better mixing and fewer threads for as long
 * as the rate stays near the fastest. It can be stopped after any trial. */
#ifndef CLI_TUNE_SEARCH_H
#define CLI_TUNE_SEARCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    CLI_FEWEST_CHUNKS = 32,   /* in a window, as the loader has by default */
    CLI_ENOUGH_CHUNKS = 1024, /* more would not mix noticeably better */
    CLI_NOISE_PERCENT = 10,   /* a rate this near to the fastest counts as equal */
    CLI_UNTIMED_WINDOWS = 2,  /* these start together, and fill memory that is still untouched */
    CLI_TIMED_WINDOWS = 4,    /* the fewest that give a steady rate */
    CLI_MOST_TRIALS = 64,
};

/* The chunk size and the number of chunks are powers of two. */
typedef struct {
    int64_t chunk_size;
    int64_t preload_nchunks;
    int64_t threads;
} cli_setting;

typedef struct {
    int64_t rows;
    double row_bytes;          /* in a batch, on average */
    int64_t stored_chunk_rows; /* that are compressed together; 0 if rows can be read alone */
    double stored_chunk_bytes; /* decoded; 0 likewise */
    int64_t batch_size;
    int64_t cores;
    double memory; /* the limit */
    double cache_bytes;
    int64_t largest_window; /* in rows; 0 for any */
    double trial_seconds;   /* the most that a trial may take */
} cli_space;

typedef struct {
    double rate; /* rows a second; 0 if no batch came */
    bool steady; /* else the trial was cut short, and the rate is a lower bound */
    bool limited_by_reading;
    int64_t peak_memory;
    double read_per_row; /* bytes */
} cli_outcome;

typedef struct {
    cli_setting setting;
    cli_outcome outcome;
    int runs;
} cli_tried;

/* All but the space starts as zero. */
typedef struct {
    cli_space space;
    cli_tried tried[CLI_MOST_TRIALS];
    size_t count;
    cli_outcome direct; /* of the choice with direct_io, if that was tried */
} cli_search;

int64_t cli_setting_window(const cli_space *space, cli_setting setting);

/* Whether one window holds all the rows. */
bool cli_setting_mixes_all(const cli_space *space, cli_setting setting);

/* What the loader is expected to hold once its cache is full, in bytes. */
double cli_setting_memory(const cli_space *space, cli_setting setting);

/* The setting that needs the least memory, whether or not that is within the limit. */
cli_setting cli_setting_smallest(const cli_space *space);

/* False when there is nothing more to try. */
bool cli_search_next(const cli_search *search, cli_setting *setting);
void cli_search_record(cli_search *search, cli_setting setting, cli_outcome outcome);

/* These are NULL while no trial has given a rate within the memory limit. */
const cli_tried *cli_search_fastest(const cli_search *search);
const cli_tried *cli_search_choice(const cli_search *search);

/* Whether direct_io beat the choice by more than the noise, within the memory limit. */
bool cli_search_favours_direct(const cli_search *search);

/* Whether the memory limit keeps the window from holding more chunks that would mix better. */
bool cli_setting_needs_more_memory(const cli_space *space, cli_setting setting);

#endif
