#include "base/names.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"

annfeed_status af_names_adopt(af_names *names, char *name, annfeed_error *error)
{
    if (!name)
        return af_fail_memory(error);
    bool full = (names->count & (names->count - 1)) == 0; /* capacities are powers of two */
    if (full) {
        char **items =
            af_reallocate(names->items, names->count ? 2 * names->count : 1, sizeof *names->items);
        if (!items) {
            free(name);
            return af_fail_memory(error);
        }
        names->items = items;
    }
    names->items[names->count++] = name;
    return ANNFEED_OK;
}

annfeed_status af_names_add(af_names *names, const char *name, annfeed_error *error)
{
    return af_names_adopt(names, af_copy_string(name), error);
}

int64_t af_names_find(const af_names *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++) {
        if (strcmp(names->items[i], name) == 0)
            return (int64_t)i;
    }
    return -1;
}

annfeed_status af_names_include(af_names *names, const char *name, annfeed_error *error)
{
    return af_names_find(names, name) < 0 ? af_names_add(names, name, error) : ANNFEED_OK;
}

bool af_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void af_names_sort(af_names *names)
{
    if (names->count > 1)
        qsort(names->items, names->count, sizeof *names->items, compare_names);
}

const char *af_names_join(const af_names *names, char *text, size_t size)
{
    (void)snprintf(text, size, "none");
    size_t used = 0;
    for (size_t i = 0; i < names->count; i++) {
        const char *separator = i ? ", " : "";
        bool fits = used + strlen(names->items[i]) + sizeof ", , ..." <= size;
        used += (size_t)snprintf(text + used, size - used, "%s%s", separator,
                                 fits ? names->items[i] : "...");
        if (!fits)
            break;
    }
    return text;
}

void af_names_free(af_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    *names = (af_names){0};
}

bool af_lies_in(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return af_starts_with(path, folder) && (folder[length - 1] == '/' || strchr("/", path[length]));
}

char *af_path_join(const char *parent, const char *child)
{
    return af_format("%s%s%s", parent, *parent && *child ? "/" : "", child);
}

char *af_as_zarr_path(char *path)
{
    for (char *at = path; at && (at = strchr(at, '\\'));)
        *at = '/';
    return path;
}
