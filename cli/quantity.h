/* Numbers and sizes as people type them. Each function is a cli_option's `parse`. */
#ifndef CLI_QUANTITY_H
#define CLI_QUANTITY_H

#include <stdbool.h>
#include <stdint.h>

/* One of the two is set. */
typedef struct {
    int64_t rows;
    uint64_t bytes;
} cli_extent;

/* "4GB", "4G", "4 GiB" or "1.5gb", in binary units, into a uint64_t. A bare number is bytes. */
bool cli_parse_size(const char *name, const char *value, void *bytes);

/* Into a cli_extent. A bare number is rows. */
bool cli_parse_extent(const char *name, const char *value, void *extent);

typedef struct {
    bool given;
    uint64_t value;
} cli_seed;

bool cli_parse_seed(const char *name, const char *value, void *seed);

#endif
