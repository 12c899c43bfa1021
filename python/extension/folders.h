/* The folders of allow_files: None, or a tuple of strings. */
#ifndef CORE_FOLDERS_H
#define CORE_FOLDERS_H

#include "core.h"

/* A converter for "O&", to an annfeed_folders. After a failure there is nothing to free. */
static inline int core_folders_parse(PyObject *names, void *folders)
{
    annfeed_selection listed;
    if (!core_selection_parse(names, &listed)) {
        core_selection_free(&listed);
        return false;
    }
    *(annfeed_folders *)folders = (annfeed_folders){listed.names, listed.count};
    return true;
}

static inline void core_folders_free(annfeed_folders folders)
{
    PyMem_Free((void *)folders.paths);
}

#endif
