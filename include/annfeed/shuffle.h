/* The preshuffler, which writes collections, and the checks on what it wrote. */
#ifndef ANNFEED_SHUFFLE_H
#define ANNFEED_SHUFFLE_H

#include "annfeed/common.h"
#include "annfeed/file.h"
#include "annfeed/row_filter.h"
#include "annfeed/row_stream.h"

typedef struct {
    const char *stage; /* the phase, for people: "reading", "writing", ... */
    int64_t done;      /* rows of this phase */
    int64_t total;     /* 0 while it is not known */
    double fraction;   /* of the whole work; never decreases */
} annfeed_progress;

/* How a long call reports to its caller. Either function may be NULL; both are called on the
 * calling thread only. */
typedef struct {
    /* Called about ten times a second. Returning false ends the call with
     * ANNFEED_ERROR_CANCELLED. */
    bool (*progress)(void *context, const annfeed_progress *progress);
    /* Something to tell the user. `is_warning` is false for what is merely left out by design. */
    void (*notice)(void *context, const char *message, bool is_warning);
    void *context;
} annfeed_observer;

/* A column of obs with one value for all rows of an input. It replaces any of that name. */
typedef struct {
    const char *column;
    annfeed_values value; /* of length 1, or 0 for a missing one. Text becomes a category. */
} annfeed_constant;

typedef struct {
    const annfeed_constant *items;
    size_t count;
} annfeed_constants;

typedef struct {
    const char *from;
    const char *to;
} annfeed_rename;

typedef struct {
    const annfeed_rename *items;
    size_t count;
} annfeed_renames;

typedef struct {
    const char *path;     /* what annfeed_file_open takes, with CSC of any size; or 10x mtx */
    const char *x;        /* the matrix that becomes X; default "X" */
    const char *label;    /* its src_path, and its name in messages; default: the path */
    annfeed_store *store; /* to read in place of the path, which may then be NULL */
    const annfeed_row_stream *stream; /* likewise */
    const char *var_names; /* the column of var that names its genes; default: the index */
    annfeed_constants assign;
} annfeed_shuffle_input;

/* Which var columns several inputs keep, as anndata.concat's `merge`. One input keeps all. */
typedef enum {
    ANNFEED_MERGE_NONE,
    ANNFEED_MERGE_SAME,
    ANNFEED_MERGE_UNIQUE,
    ANNFEED_MERGE_FIRST,
    ANNFEED_MERGE_ONLY,
} annfeed_merge;

/* The order of a new collection's genes. An append keeps the collection's. */
typedef enum {
    ANNFEED_GENE_ORDER_DEFAULT,   /* as stored, or by name where the inputs' lists differ */
    ANNFEED_GENE_ORDER_FREQUENCY, /* those that most rows have come first, judging from a sample */
} annfeed_gene_order;

/* What becomes of the genes of an input that share a name. */
typedef enum {
    ANNFEED_REPEATED_GENES_DEFAULT, /* they stay, and the input joins only those with its list */
    ANNFEED_REPEATED_GENES_SUM,     /* one gene, with the sum of their values */
    ANNFEED_REPEATED_GENES_FIRST,   /* the others are left out */
    ANNFEED_REPEATED_GENES_UNIQUE,  /* the others get "-1", "-2", ..., as in anndata */
} annfeed_repeated_genes;

/* How the matrices are stored. */
typedef enum {
    ANNFEED_ENCODING_DEFAULT,  /* that of the collection that is appended to; else portable */
    ANNFEED_ENCODING_PORTABLE, /* core Zarr codecs, which any reader opens */
    ANNFEED_ENCODING_PACKED,   /* smaller and faster for whole numbers; readers need annfeed */
} annfeed_encoding;

/* What a worker needs besides the inputs and options. It holds paths, but nothing of a store. */
typedef struct {
    const void *bytes;
    size_t size;
} annfeed_ticket;

/* Has the heavy work of a shuffle done by workers (see annfeed_shuffle_worker). Both functions are
 * called on the calling thread, and a failure of either ends the shuffle. */
typedef struct {
    /* Hands out tasks, which may run in any order and any number of times. Does not wait. The
     * ticket is the same throughout one shuffle, except that streams with a version are first read
     * with one of their own. A worker does only the tasks that came with its ticket. */
    annfeed_status (*start)(void *context, annfeed_ticket ticket, const int64_t *tasks,
                            size_t count, annfeed_error *error);
    /* Sets `task` to one that has succeeded, or leaves it after about a tenth of a second without
     * any. For a task that has failed, passes on its status and error as they are. */
    annfeed_status (*wait)(void *context, int64_t *task, annfeed_error *error);
    void *context;
} annfeed_task_runner;

typedef struct {
    /* Lets the output exist: as a collection, which gains the rows, or as an empty folder or Zarr
     * group. An interrupted run's output is taken up with or without this. */
    bool append;
    bool keep_order; /* do not shuffle */
    bool has_seed;   /* else the seed is an interrupted run's, or a fresh one */
    uint64_t seed;
    /* obs columns to sort each dataset by. By default none, or those of the collection that is
     * appended to, which a selection of no names undoes. */
    annfeed_selection groupby;

    /* What is kept. A collection that is appended to keeps all it has. */
    const annfeed_values *genes; /* default: all */
    annfeed_selection obs;
    annfeed_selection arrays; /* "layers/NAME", "obsm/NAME", "raw" */
    annfeed_merge merge;

    /* The shape on disk. Rows, where given, override bytes, which count decoded data. On an
     * append the defaults are what the collection has. */
    int64_t chunk_rows; /* default: 64, or fewer to stay within 768 KiB */
    int64_t shard_rows;
    uint64_t shard_bytes; /* default 1 GiB */
    int64_t dataset_rows;
    uint64_t dataset_bytes;  /* default 20 GiB; an append keeps the collection's */
    const char *compressors; /* for matrices: a JSON list of Zarr v3 codecs; default Blosc lz4 */

    /* These never change the result. */
    uint64_t memory;     /* bytes; default 4 GiB, or half of what the process may use if less */
    int threads;         /* default: annfeed_default_threads() */
    const char *tmp_dir; /* for the spill; default: inside the output */
    annfeed_observer observer;

    annfeed_encoding encoding; /* packed cannot be combined with `compressors` */

    /* To write to in place of the output's path, which may then be NULL. Temporary files, and each
     * dataset until it is stored, lie in tmp_dir or else in the system's temporary folder. */
    annfeed_store *store;

    annfeed_task_runner runner; /* default: all is done here. Never changes the result. */

    bool allow_repeats; /* take an input whose rows the collection or an earlier input has */
    annfeed_folders allow_files; /* for the inputs, and for a collection that is appended to */
    annfeed_gene_order gene_order;

    annfeed_repeated_genes repeated_genes;
    /* Of X and the layers, as annfeed_dtype_name gives it; default: one that holds all inputs'. A
     * float of a new row may be rounded to it; any other value that does not fit is an error. */
    const char *dtype;
    /* On an append, genes that the collection lacks come after its own, and are not left out. If
     * there is a list of `genes`, only those on it. */
    bool add_new_genes;
    /* These apply in this order, and never to the rows of a collection that is appended to. An
     * input's constants come after the renames, and all other options go by the new names. */
    annfeed_renames rename_obs;
    annfeed_row_filter filter; /* every input must have its columns */
    int64_t min_genes;         /* values above zero in X, before any gene is left out */
    double min_counts;         /* their sum; in a collection, the total that a row had at first */
} annfeed_shuffle_options;

/* The rows of one input that a rule was the first to drop. */
typedef struct {
    char *input; /* its label */
    char *rule;  /* "where COLUMNS", "exclude COLUMNS", "min_genes" or "min_counts" */
    int64_t rows;
} annfeed_dropped_rows;

typedef struct {
    int64_t rows;
    int64_t added_rows;
    int64_t genes;
    int64_t datasets;
    int64_t renamed_rows; /* whose names were repeats */
    uint64_t bytes;       /* on disk */
    uint64_t seed;
    bool resumed;
    annfeed_dropped_rows *dropped; /* NULL unless the shuffle succeeded and dropped rows */
    size_t dropped_count;
} annfeed_shuffle_summary;

/* Frees the list of dropped rows. */
ANNFEED_API void annfeed_shuffle_summary_free(annfeed_shuffle_summary *summary);

/* However this ends, the output is the collection it was or the complete new one, and the same
 * call takes up the work where it stopped. `summary` may be NULL. */
ANNFEED_API annfeed_status annfeed_shuffle(const annfeed_shuffle_input *inputs, size_t count,
                                           const char *output,
                                           const annfeed_shuffle_options *options,
                                           annfeed_shuffle_summary *summary, annfeed_error *error);

/* Does tasks of a shuffle, on any machine that sees its files and folders at the same paths. A task
 * that is lost, repeated or late does no harm, and one that outlives its shuffle stops. */
typedef struct annfeed_shuffle_worker annfeed_shuffle_worker;

/* Takes the arguments that annfeed_shuffle was given, and borrows all that they point to. Relative
 * paths start from that call's working folder. Only `threads` may differ; the observer and the
 * runner are not used. Refuses a ticket of other work or of another version of annfeed. */
ANNFEED_API annfeed_status annfeed_shuffle_worker_open(const annfeed_shuffle_input *inputs,
                                                       size_t count, const char *output,
                                                       const annfeed_shuffle_options *options,
                                                       annfeed_ticket ticket,
                                                       annfeed_shuffle_worker **worker,
                                                       annfeed_error *error);

/* Calls from several threads take turns, so that a worker stays within the shuffle's `memory`.
 * Once the shuffle has ended, the status is ANNFEED_ERROR_CANCELLED. */
ANNFEED_API annfeed_status annfeed_shuffle_worker_run(annfeed_shuffle_worker *worker, int64_t task,
                                                      annfeed_error *error);
ANNFEED_API void annfeed_shuffle_worker_free(annfeed_shuffle_worker *worker);

#endif
