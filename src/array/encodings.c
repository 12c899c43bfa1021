/* The versions of AnnData's element encodings that annfeed knows. */
#include "array/tree.h"

static const struct {
    const char *type;
    const char *version;
} KNOWN[] = {
    {"anndata", "0.1.0"},
    {"array", "0.2.0"},
    {"categorical", "0.2.0"},
    {"csc_matrix", "0.1.0"},
    {"csr_matrix", "0.1.0"},
    {"dataframe", "0.1.0"},
    {"dataframe", "0.2.0"},
    {"dict", "0.1.0"},
    {"null", "0.1.0"},
    {"nullable-boolean", "0.1.0"},
    {"nullable-integer", "0.1.0"},
    {"nullable-string-array", "0.1.0"},
    {"raw", "0.1.0"},
    {"rec-array", "0.2.0"},
    {"string-array", "0.2.0"},
};

annfeed_status af_check_encoding(const af_tree *tree, const char *path, const af_node *node,
                                 annfeed_error *error)
{
    const char *type = af_node_text(node, "encoding-type");
    const char *version = af_node_text(node, "encoding-version");
    const char *latest = NULL;
    for (size_t i = 0; *version && i < AF_COUNT(KNOWN); i++) {
        if (strcmp(type, KNOWN[i].type) != 0)
            continue;
        latest = KNOWN[i].version;
        if (strcmp(version, latest) == 0)
            return ANNFEED_OK;
    }
    if (!latest)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_FORMAT,
                   "%s%s%s: its encoding \"%s\" has encoding-version \"%.40s\", and the latest "
                   "known is %s; upgrade annfeed, or write the file again with anndata",
                   tree->label, *path ? ": " : "", path, type, version, latest);
}
