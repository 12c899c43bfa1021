/* Every change that annfeed makes to a disk. Paths come in two parts, either of which may be "".
 * Messages name the path and the cause, and for a full disk what to do. */
#ifndef AF_STORE_DISK_H
#define AF_STORE_DISK_H

#include "base/memory.h"
#include "base/names.h"

/* Reports that a call to `verb` the path failed with an errno value. */
AF_MUST_USE annfeed_status af_disk_fail(int number, const char *verb, const char *path,
                                        annfeed_error *error);

typedef struct {
    const char *folder;
    const char *name;
} af_disk_place;

/* As dirname and basename, which are not safe among threads on macOS. Changes `path`. */
af_disk_place af_disk_split(char *path);

/* With its parents; no error if it is there, unless `name` is spelt another way there. A parent
 * whose name ends in this suffix is never made, so that whoever writes below it fails once it has
 * been taken away. */
#define AF_DISK_GRANT ".annfeed-lease"
AF_MUST_USE annfeed_status af_disk_make_folder(const char *parent, const char *name,
                                               annfeed_error *error);

/* A file being written. The zero value can be closed. */
typedef struct {
    char *path; /* NULL unless it is open */
    int descriptor;
} af_disk_file;

/* Creates the file if need be; with `truncate` it starts empty. */
AF_MUST_USE annfeed_status af_disk_open(const char *parent, const char *name, bool truncate,
                                        af_disk_file *file, annfeed_error *error);

/* May be called from several threads at once. */
AF_MUST_USE annfeed_status af_disk_write(const af_disk_file *file, uint64_t offset, af_bytes bytes,
                                         annfeed_error *error);

/* Lets the disk start on a range that will be synced later. Does not wait. */
void af_disk_begin_sync(const af_disk_file *file, uint64_t offset, uint64_t size);

/* For a file that is written from start to end, and has reached `size`: frees the page cache of
 * what the disk has had time to take. The same few pages then serve the whole file, instead of
 * fresh ones that push out what is still to be read. */
void af_disk_uncache_behind(const af_disk_file *file, uint64_t size);
#define AF_WRITE_BACK_BYTES (4 * AF_MIB) /* how often these two are worth calling */

/* Closes it in any case. Some file systems report a failed write only here. */
annfeed_status af_disk_close(af_disk_file *file, annfeed_error *error);

/* The same after work that ended with `status`. The first failure counts. */
AF_MUST_USE annfeed_status af_disk_close_after(af_disk_file *file, annfeed_status status,
                                               annfeed_error *error);

/* A whole file at once, not synced. */
AF_MUST_USE annfeed_status af_disk_put(const char *parent, const char *name, af_bytes bytes,
                                       annfeed_error *error);

/* The same, atomically and durably: after a crash the file is the old or the new one. A file with
 * this suffix may then be left beside it. */
#define AF_DISK_PARTIAL ".partial"
AF_MUST_USE annfeed_status af_disk_replace(const char *parent, const char *name, af_bytes bytes,
                                           annfeed_error *error);

AF_MUST_USE annfeed_status af_disk_rename(const char *parent, const char *from, const char *to,
                                          annfeed_error *error);

/* Syncs a file, or a folder with all that is below it, and the entry in `parent`. */
AF_MUST_USE annfeed_status af_disk_sync(const char *parent, const char *name, annfeed_error *error);

/* Syncs which names a folder holds, and nothing below it. */
AF_MUST_USE annfeed_status af_disk_sync_entries(const char *folder, annfeed_error *error);

/* Removes a file, or a folder with all that is below it. Follows no link. No error if it is gone.
 */
AF_MUST_USE annfeed_status af_disk_remove(const char *parent, const char *name,
                                          annfeed_error *error);

/* The same, but in each folder the file called `first` goes before all else. */
AF_MUST_USE annfeed_status af_disk_remove_in_order(const char *parent, const char *name,
                                                   const char *first, annfeed_error *error);

/* No error if the folder is gone or holds anything. */
AF_MUST_USE annfeed_status af_disk_remove_if_empty(const char *folder, annfeed_error *error);

/* As af_store_list. */
AF_MUST_USE annfeed_status af_disk_list(const char *folder, af_names *names, annfeed_error *error);

typedef struct {
    bool exists;
    uint64_t bytes;   /* of the files at or below the path */
    uint64_t version; /* changes when any of them does: a hash of names, sizes and times */
} af_disk_usage;

AF_MUST_USE annfeed_status af_disk_measure(const char *parent, const char *name,
                                           af_disk_usage *usage, annfeed_error *error);

typedef struct {
    uint64_t device;     /* the same for paths on one file system */
    uint64_t free_bytes; /* UINT64_MAX where the file system does not say */
} af_disk_space;

AF_MUST_USE annfeed_status af_disk_find_space(const char *path, af_disk_space *space,
                                              annfeed_error *error);

/* As realpath(3), for a text that need not name anything; then `*path` is NULL. */
AF_MUST_USE annfeed_status af_disk_resolve(const char *text, char **path, annfeed_error *error);

#endif
