#include "join/matrices/name_examples.h"

#include <stdio.h>

#include "base/dictionary.h"
#include "base/option_names.h"

enum {
    EXAMPLE_COUNT = 5
};

void af_add_example(af_name_examples *examples, af_bytes name)
{
    size_t used = strlen(examples->text);
    if (examples->count == EXAMPLE_COUNT)
        name = af_text_bytes("...");
    if (examples->count++ <= EXAMPLE_COUNT)
        (void)snprintf(examples->text + used, sizeof examples->text - used, "%s%.*s",
                       used ? ", " : "", AF_SHOW(name));
}

annfeed_status af_find_repeated_names(const annfeed_values *names, af_name_examples *repeated,
                                      annfeed_error *error)
{
    af_dictionary seen = {.keys = AF_STRINGS};
    annfeed_status status = ANNFEED_OK;
    for (int64_t i = 0; i < names->length; i++) {
        int64_t before = seen.keys.length;
        AF_CHECK(af_dictionary_add(&seen, af_item(names, i), NULL, error));
        if (seen.keys.length == before)
            af_add_example(repeated, af_item(names, i));
    }
done:
    af_dictionary_free(&seen);
    return status;
}

annfeed_status af_fail_repeated_genes(const char *label, const af_name_examples *repeated,
                                      annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_MISMATCH,
                   "%s: its var repeats gene names (%s), so it cannot be aligned with other "
                   "gene lists; shuffle it with %s (sum, first or unique), or with %s for a "
                   "column of ids, or make them unique first, as with var_names_make_unique()",
                   label, repeated->text, af_option_name(AF_OPTION_REPEATED_GENES),
                   af_option_name(AF_OPTION_VAR_NAMES));
}
