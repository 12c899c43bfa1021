#include "collection/commit/space.h"

#include <stdio.h>

#include "base/arithmetic.h"
#include "base/option_names.h"
#include "store/disk.h"

typedef struct {
    char text[32];
} size_text;

static size_text show_size(uint64_t bytes)
{
    static const char *const units[] = {"kB", "MB", "GB", "TB", "PB"};
    double size = (double)bytes / 1000;
    size_t unit = 0;
    for (; size >= 1000 && unit + 1 < AF_COUNT(units); unit++)
        size /= 1000;
    size_text shown;
    (void)snprintf(shown.text, sizeof shown.text, "%.1f %s", size, units[unit]);
    return shown;
}

static uint64_t still_needed(af_space_need need)
{
    return need.bytes > need.written ? need.bytes - need.written : 0;
}

static annfeed_status check(const char *folder, uint64_t needed, af_disk_space space,
                            const char *purpose, const char *remedy, annfeed_error *error)
{
    if (needed <= space.free_bytes)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_IO,
                   "%s: too little space: about %s is needed for %s, and %s is free; free some "
                   "space, or %s",
                   folder, show_size(needed).text, purpose, show_size(space.free_bytes).text,
                   remedy);
}

annfeed_status af_space_check(af_space_need output, af_space_need scratch, annfeed_error *error)
{
    char elsewhere[80];
    (void)snprintf(elsewhere, sizeof elsewhere, "give a %s on another disk for the temporary files",
                   af_option_name(AF_OPTION_TMP_DIR));
    af_disk_space for_output;
    af_disk_space for_scratch;
    AF_TRY(af_disk_find_space(output.folder, &for_output, error));
    AF_TRY(af_disk_find_space(scratch.folder, &for_scratch, error));
    if (for_output.device == for_scratch.device) {
        uint64_t both;
        if (!af_add_fits(still_needed(output), still_needed(scratch), &both))
            both = UINT64_MAX;
        return check(output.folder, both, for_output, "the new datasets and the temporary files",
                     elsewhere, error);
    }
    AF_TRY(check(output.folder, still_needed(output), for_output, "the new datasets",
                 "put the output on another disk", error));
    return check(scratch.folder, still_needed(scratch), for_scratch, "the temporary files",
                 elsewhere, error);
}
