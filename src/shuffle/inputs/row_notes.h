/* Works out and writes what provenance.h reads. A note is a number that moves with its row. */
#ifndef AF_SHUFFLE_INPUTS_ROW_NOTES_H
#define AF_SHUFFLE_INPUTS_ROW_NOTES_H

#include "parallel/parallel.h"
#include "shuffle/inputs/measured.h"

struct af_joined;

typedef enum {
    AF_NOTE_TOTAL,
    AF_NOTE_KEPT,
    AF_NOTE_GENE_SET,
    AF_NOTE_GENERATION,
    AF_NOTE_SOURCE_ROW,
    AF_NOTE_SUFFIX_LENGTH,
} af_note_kind;

typedef struct {
    af_note_kind kind;
    annfeed_dtype dtype;
    char *path;
    size_t matrix;         /* that a sum is of */
    af_measured *measured; /* that a set is of; owned, unless it is that of X */
} af_row_note;

/* How a part's rows are numbered and called in the inputs that their src_path names. */
typedef struct {
    af_array *stored;         /* by an earlier shuffle; else NULL */
    int64_t first;            /* else from here on, or -1 if that is not known */
    af_array *suffix_lengths; /* likewise stored; else 0, or -1 where `first` is */
} af_source_rows;

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    af_row_note *items;
    size_t count;
    af_measured measured;
    af_array **generations;      /* for each part, or NULL */
    af_source_rows *source_rows; /* for each part */
    bool keeps_totals; /* false after an append to a collection whose own rows have none */
    size_t base_parts;
    int64_t base_rows;
} af_row_notes;

/* Sets the join's notes, once it has its matrices. Only those that say something are kept. */
AF_MUST_USE annfeed_status af_row_notes_plan(const af_inputs *inputs, struct af_joined *join,
                                             af_thread_tools *tools, annfeed_error *error);

/* Writes the note of each requested row to `target`. The slots are those of the note's matrix.
 * `suffixes` has the N of each "-N" that this shuffle adds to a name, or 0; NULL stands for all 0.
 */
AF_MUST_USE annfeed_status af_row_note_fill(af_reader *reader, const af_row_notes *notes,
                                            const af_row_note *note, const af_row_request *request,
                                            const uint32_t *suffixes, void *target,
                                            annfeed_error *error);

/* Of ascending rows of a part. */
AF_MUST_USE annfeed_status af_source_rows_read(af_reader *reader, const af_row_notes *notes,
                                               size_t part, const int64_t *rows, int64_t count,
                                               int64_t *numbers, annfeed_error *error);

/* Writes the group of the notes, with what the first dataset holds for all. Adds all its paths to
 * `nodes`. */
AF_MUST_USE annfeed_status af_row_notes_write(const struct af_joined *join, bool is_first_dataset,
                                              af_destination to, af_names *nodes,
                                              annfeed_error *error);
void af_row_notes_free(af_row_notes *notes, size_t part_count);

#endif
