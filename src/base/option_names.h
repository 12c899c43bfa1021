/* Messages advise options by these names, which are those of the caller's interface. */
#ifndef AF_BASE_OPTION_NAMES_H
#define AF_BASE_OPTION_NAMES_H

typedef enum {
    AF_OPTION_X,
    AF_OPTION_OBS,
    AF_OPTION_ARRAYS,
    AF_OPTION_GENES,
    AF_OPTION_GENES_COLUMN,
    AF_OPTION_MERGE,
    AF_OPTION_VAR_NAMES,
    AF_OPTION_REPEATED_GENES,
    AF_OPTION_DTYPE,
    AF_OPTION_NEW_GENES,
    AF_OPTION_RENAME_OBS,
    AF_OPTION_ASSIGN,
    AF_OPTION_THRESHOLDS,
    AF_OPTION_APPEND,
    AF_OPTION_ALLOW_REPEATS,
    AF_OPTION_ALLOW_FILES,
    AF_OPTION_TMP_DIR,
} af_option;

const char *af_option_name(af_option option);

#endif
