#include "base/option_names.h"

#include <stdatomic.h>

#include "annfeed/common.h"

static atomic_bool uses_flags;

void annfeed_name_options_as_flags(void)
{
    uses_flags = true;
}

const char *af_option_name(af_option option)
{
    static const char *const names[][2] = {
        [AF_OPTION_X] = {"x=", "--x"},
        [AF_OPTION_OBS] = {"obs=", "--obs"},
        [AF_OPTION_ARRAYS] = {"arrays=", "--array"},
        [AF_OPTION_GENES] = {"var=", "--genes"},
        [AF_OPTION_GENES_COLUMN] = {"annfeed_gene_file_read_column", "--genes-column"},
        [AF_OPTION_MERGE] = {"merge=", "--merge"},
        [AF_OPTION_VAR_NAMES] = {"var_names=", "--var-names"},
        [AF_OPTION_REPEATED_GENES] = {"repeated_genes=", "--repeated-genes"},
        [AF_OPTION_DTYPE] = {"dtype=", "--dtype"},
        [AF_OPTION_NEW_GENES] = {"new_genes=\"add\"", "--new-genes add"},
        [AF_OPTION_RENAME_OBS] = {"rename_obs=", "--rename-obs"},
        [AF_OPTION_ASSIGN] = {"assign=", "--assign"},
        [AF_OPTION_THRESHOLDS] = {"min_genes= and min_counts=", "--min-genes and --min-counts"},
        [AF_OPTION_APPEND] = {"append", "--append"},
        [AF_OPTION_ALLOW_REPEATS] = {"allow_repeats=True", "--allow-repeats"},
        [AF_OPTION_ALLOW_FILES] = {"allow_files=", "--allow-files"},
        [AF_OPTION_TMP_DIR] = {"tmp_dir", "--tmp-dir"},
    };
    return names[option][uses_flags];
}
