#include "mudata/names.h"

#include <string.h>

#include "base/arithmetic.h"

#define MOD "mod/"
#define X_MARK ":is_X"

const char *af_within_modality(const char *name)
{
    const char *slash = af_starts_with(name, MOD) ? strchr(name + strlen(MOD), '/') : NULL;
    return slash ? slash + 1 : NULL;
}

/* The arguments for printing, with "%.*s", the modality of a name that lies in one. */
#define MODALITY(name) (int)strcspn((name) + strlen(MOD), "/"), (name) + strlen(MOD)

static const char *ending(const char *text, const char *end)
{
    size_t length = strlen(text);
    const char *start = text + length - af_min_size(length, strlen(end));
    return strcmp(start, end) == 0 ? start : NULL;
}

char *af_stored_name(const char *name)
{
    const char *own = af_within_modality(name);
    if (!own)
        return af_copy_string(name);
    if (af_starts_with(own, "obsm/"))
        return af_format("obsm/%.*s:%s", MODALITY(name), own + strlen("obsm/"));
    int group = (int)strcspn(own, "/");
    return af_format(AF_MODALITY_MATRIX "%.*s:%.*s%s%s", MODALITY(name), group, own,
                     own[group] ? ":" : "", own + group + (own[group] != '\0'));
}

/* The colon after the modality in a stored matrix's name, or NULL if it is no such name. */
static const char *end_of_modality(const char *stored)
{
    if (!af_starts_with(stored, AF_MODALITY_MATRIX))
        return NULL;
    stored += strlen(AF_MODALITY_MATRIX);
    const char *end = strstr(stored, ":layers:");
    end = end ? end : ending(stored, ":raw:X");
    return end ? end : ending(stored, ":X");
}

char *af_shown_name(const char *stored)
{
    const char *end = end_of_modality(stored);
    if (!end)
        return af_copy_string(stored);
    const char *modality = stored + strlen(AF_MODALITY_MATRIX);
    char *name = af_format(MOD "%.*s/%s", (int)(end - modality), modality, end + 1);
    char *colon = name ? strchr(af_within_modality(name), ':') : NULL;
    if (colon)
        *colon = '/';
    return name;
}

bool af_has_modality_genes(const char *name)
{
    const char *own = af_within_modality(name);
    return own ? !af_starts_with(own, "obsm/") : end_of_modality(name) != NULL;
}

char *af_modality_var(const char *name)
{
    char *shown = af_shown_name(name);
    if (!shown)
        return NULL;
    char *var = af_format(AF_MODALITY_NOTE "%.*s:%svar", MODALITY(shown),
                          af_starts_with(af_within_modality(shown), "raw/") ? "raw:" : "");
    free(shown);
    return var;
}

char *af_x_mark(const char *name)
{
    return af_format(AF_MODALITY_NOTE "%.*s" X_MARK, MODALITY(name));
}

bool af_is_x_mark(const char *stored)
{
    return af_starts_with(stored, AF_MODALITY_NOTE) && ending(stored, X_MARK);
}

af_bytes af_marked_modality(const char *mark)
{
    mark += strlen(AF_MODALITY_NOTE);
    return (af_bytes){(const uint8_t *)mark, strlen(mark) - strlen(X_MARK)};
}
