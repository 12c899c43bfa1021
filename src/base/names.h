/* A list of owned C strings: children of a group, paths, warnings. */
#ifndef AF_BASE_NAMES_H
#define AF_BASE_NAMES_H

#include "base/error.h"

/* The zero value is an empty list. */
typedef struct {
    char **items;
    size_t count;
} af_names;

AF_MUST_USE annfeed_status af_names_add(af_names *names, const char *name, annfeed_error *error);

/* Takes over `name`, the result of an allocation that may have failed. */
AF_MUST_USE annfeed_status af_names_adopt(af_names *names, char *name, annfeed_error *error);

/* Adds a text that is made as by printf. */
#define af_names_print(names, error, ...) af_names_adopt((names), af_format(__VA_ARGS__), (error))

/* Adds it unless it is there. */
AF_MUST_USE annfeed_status af_names_include(af_names *names, const char *name,
                                            annfeed_error *error);

/* The position of `name`, or -1. */
int64_t af_names_find(const af_names *names, const char *name);
void af_names_sort(af_names *names);

/* Writes "a, b, c", or "none", ending in "..." if `size` is too small. Returns `text`. */
const char *af_names_join(const af_names *names, char *text, size_t size);
void af_names_free(af_names *names);

bool af_starts_with(const char *text, const char *prefix);

/* Or is that folder. Compares the paths as they are written. */
bool af_lies_in(const char *path, const char *folder);

/* "parent/child", or whichever is not empty; NULL when out of memory. */
char *af_path_join(const char *parent, const char *child);

/* Replaces each backslash by a slash, as zarr-python does in a path. Returns `path`, even NULL. */
char *af_as_zarr_path(char *path);

#endif
