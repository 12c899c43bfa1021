/* What we ask of libhdf5: metadata, and where chunks lie in indexes that we do not parse. */
#ifndef AF_ARRAY_HDF5_LIBRARY_H
#define AF_ARRAY_HDF5_LIBRARY_H

#include <hdf5.h>

#include "array/hdf5/file.h"

/* One turn at the library, under AF_LOCK_HDF5. The first call that fails is remembered and becomes
 * the session's result, whatever the job returns. So a job checks a result only where going on
 * with it would be unsafe. */
typedef struct {
    const af_hdf5_file *file;
    hid_t id; /* of the open file */
    af_buffer held;
    annfeed_error failure;
} af_hdf5_session;

typedef annfeed_status af_hdf5_job(af_hdf5_session *session, void *context, annfeed_error *error);

/* Opens the file, unless it is among the few kept open, and runs the job. No server is asked under
 * the lock: a job that lacks bytes of a remote file fails, and is run again once they are here. So
 * it must first drop what an earlier try has left. */
AF_MUST_USE annfeed_status af_hdf5_run(const af_hdf5_file *file, af_hdf5_job *job, void *context,
                                       annfeed_error *error);

/* Closes the file if it is open. Call it before the file goes away. */
void af_hdf5_forget(const af_hdf5_file *file);

/* Returns `id`, which is closed when the session ends. */
hid_t af_hdf5_hold(af_hdf5_session *session, hid_t id);

/* Whether a call has failed with `words` in its message. If so, the failure is dropped. */
bool af_hdf5_excuse(af_hdf5_session *session, const char *words);

/* The dataset at that address. It stays open with the file. */
hid_t af_hdf5_dataset_at(af_hdf5_session *session, hobj_ref_t address);

/* driver.c: opens the object through a file driver that reads from the store. `on_shutdown` is
 * called if the library is shut down, which voids every identifier. */
hid_t af_hdf5_driver_open(const af_object *object, void (*on_shutdown)(void));

/* Where the driver puts the cause of a failed read; NULL between sessions. */
void af_hdf5_driver_report_to(annfeed_error *failure);

/* Until it is called with NULL, the driver reads no chunk, and only notes there where it lies. */
void af_hdf5_driver_note_chunk(af_chunk_place *place);

/* type.c: false if the type is neither a number nor a string that we can read. */
bool af_hdf5_describe_type(af_hdf5_session *session, hid_t type, af_hdf5_item *item);
bool af_hdf5_is_long_double(af_hdf5_session *session, hid_t type); /* real or complex */
bool af_hdf5_is_record(af_hdf5_session *session, hid_t type);

/* The library describes types as they are in memory; these give the figures for the file. */
size_t af_hdf5_stored_size(af_hdf5_session *session, hid_t type);
size_t af_hdf5_stored_offset(af_hdf5_session *session, hid_t record, size_t place);

/* attributes.c: sets `attributes` to a new JSON object, also when it fails later. `names` are those
 * that af_hdf5_check_header found; without any, the library lists them. */
AF_MUST_USE annfeed_status af_hdf5_attributes(af_hdf5_session *session, hid_t object,
                                              const af_names *names, json_object **attributes,
                                              annfeed_error *error);

#endif
