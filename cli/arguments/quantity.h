/* Numbers and sizes as people type them. Each cli_parse_ function is a cli_option's `parse`. */
#ifndef CLI_ARGUMENTS_QUANTITY_H
#define CLI_ARGUMENTS_QUANTITY_H

#include <stdbool.h>
#include <stdint.h>

/* "4096", or in groups of three as the program prints it or Python takes it: "4,096", "4_096". */
bool cli_read_whole_number(const char *text, uint64_t *number);

/* One of the two is set. */
typedef struct {
    int64_t rows;
    uint64_t bytes;
} cli_extent;

/* What annfeed_parse_size takes, into a uint64_t. A bare number is bytes. */
void cli_parse_size(const char *name, const char *value, void *bytes);

/* Into a cli_extent. A bare number is rows. */
void cli_parse_extent(const char *name, const char *value, void *extent);

typedef struct {
    bool given;
    uint64_t value;
} cli_seed;

void cli_parse_seed(const char *name, const char *value, void *seed);

#endif
