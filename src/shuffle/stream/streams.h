/* The inputs that are streams. The plan needs the genes, categories and row count of all inputs,
 * so each stream is first taken in, as a tree that later steps read like a file's. */
#ifndef AF_SHUFFLE_STREAM_STREAMS_H
#define AF_SHUFFLE_STREAM_STREAMS_H

#include "shuffle/stream/chunk_keeper.h"
#include "shuffle/stream/stream_genes.h"

#define AF_STREAM_PHASE "taking in"
#define AF_STREAM_FILE "stream" /* and "-" and the input's number */

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    /* Those given, where a stream that is followed comes once for each input that it became. */
    annfeed_shuffle_input *inputs;
    size_t count;
    const char *folder;     /* of their files; borrowed */
    af_stream_tree **trees; /* for each input; NULL until it is taken in */
    af_buffer genes;        /* an af_stream_genes for each list that streams share */
    bool are_in_use;        /* all are taken in, and later steps read them */
} af_streams;

bool af_has_streams(const annfeed_shuffle_input *inputs, size_t count);

AF_MUST_USE annfeed_status af_streams_list(const annfeed_shuffle_input *inputs, size_t count,
                                           const char *folder, af_streams *streams,
                                           annfeed_error *error);

/* Reads each stream, unless an interrupted run has left the file of its version. With a runner,
 * those that have a version are left to the workers. */
AF_MUST_USE annfeed_status af_streams_take_in(af_streams *streams,
                                              const annfeed_shuffle_options *options,
                                              annfeed_error *error);

bool af_streams_awaits(const af_streams *streams, size_t number);

/* For a worker: reads one stream into its file in that folder. */
AF_MUST_USE annfeed_status af_streams_write(const af_streams *streams, size_t number,
                                            const char *folder,
                                            const annfeed_shuffle_options *options,
                                            annfeed_error *error);

/* Opens the file that another process has made of it. */
AF_MUST_USE annfeed_status af_streams_load(af_streams *streams, size_t number,
                                           annfeed_error *error);

/* For a worker: opens those that the run has read itself, and so learns all its inputs. */
AF_MUST_USE annfeed_status af_streams_load_unversioned(af_streams *streams, annfeed_error *error);

/* Tells how many markers were dropped, once all streams are taken in. */
void af_streams_report(const af_streams *streams, const annfeed_observer *observer);

/* After a run has failed: removes the files that no later run can use, and tells whether the
 * others are worth their space. */
bool af_streams_spare_files(const af_streams *streams, annfeed_status failure, uint64_t memory);

/* Lets go of the trees, and so of their files. May be repeated. */
void af_streams_close(af_streams *streams);
void af_streams_free(af_streams *streams);

#endif
