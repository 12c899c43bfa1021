/* An open file costs libhdf5 half a megabyte or more, so only the most recently used stay open. */
#include "array/hdf5/header_walk.h"
#include "array/hdf5/library.h"
#include "base/lock.h"
#include "store/blocks.h"

enum {
    OPEN_FILES = 16, /* as many as are opened side by side */
    OPEN_DATASETS = 32
};

typedef struct {
    const af_hdf5_file *file; /* NULL in a free slot */
    hid_t id;
    uint64_t last_use;
    size_t datasets_opened;
    struct {
        hobj_ref_t address;
        hid_t id;
    } datasets[OPEN_DATASETS];
} open_file;

/* Guarded by AF_LOCK_HDF5. */
static open_file open_files[OPEN_FILES];
static uint64_t uses;

static void clear_slots(void)
{
    memset(open_files, 0, sizeof open_files);
}

static void close_slot(open_file *slot)
{
    for (size_t i = 0; i < af_min_size(slot->datasets_opened, OPEN_DATASETS); i++)
        H5Oclose(slot->datasets[i].id);
    if (slot->file)
        H5Fclose(slot->id);
    *slot = (open_file){0};
}

/* The file's slot if it has one, else the one that has been idle longest. */
static open_file *find_slot(const af_hdf5_file *file)
{
    open_file *idlest = open_files;
    for (open_file *slot = open_files; slot < open_files + OPEN_FILES; slot++) {
        if (slot->file == file)
            return slot;
        if (slot->last_use < idlest->last_use)
            idlest = slot;
    }
    return idlest;
}

static hid_t use_file(const af_hdf5_file *file, annfeed_error *failure)
{
    open_file *slot = find_slot(file);
    if (slot->file != file) {
        if (af_hdf5_need_header(file, file->root_header, failure) != ANNFEED_OK)
            return H5I_INVALID_HID;
        close_slot(slot);
        slot->id = af_hdf5_driver_open(&file->object, clear_slots);
        if (slot->id < 0)
            return H5I_INVALID_HID;
        slot->file = file;
    }
    slot->last_use = ++uses;
    return slot->id;
}

hid_t af_hdf5_dataset_at(af_hdf5_session *session, hobj_ref_t address)
{
    open_file *slot = find_slot(session->file);
    for (size_t i = 0; i < af_min_size(slot->datasets_opened, OPEN_DATASETS); i++) {
        if (slot->datasets[i].address == address)
            return slot->datasets[i].id;
    }
    if (af_hdf5_need_header(session->file, session->file->base + address, &session->failure) !=
        ANNFEED_OK)
        return H5I_INVALID_HID;
    hid_t id = H5Rdereference2(slot->id, H5P_DEFAULT, H5R_OBJECT, &address);
    if (id < 0)
        return id;
    size_t i = slot->datasets_opened % OPEN_DATASETS;
    if (slot->datasets_opened++ >= OPEN_DATASETS)
        H5Oclose(slot->datasets[i].id);
    slot->datasets[i].address = address;
    slot->datasets[i].id = id;
    return id;
}

static void close_if_open(const af_hdf5_file *file)
{
    open_file *slot = find_slot(file);
    if (slot->file == file)
        close_slot(slot);
}

void af_hdf5_forget(const af_hdf5_file *file)
{
    af_lock(AF_LOCK_HDF5);
    close_if_open(file);
    af_unlock(AF_LOCK_HDF5);
}

/* Sees the stack from its innermost entry, which is the most specific. */
static herr_t translate_failure(unsigned depth, const H5E_error2_t *entry, void *context)
{
    annfeed_error *failure = context;
    const char *cause = entry->desc ? entry->desc : "no cause given";
    if (depth > 0)
        return 0;
    if (strstr(cause, "truncated file"))
        af_error_set(failure, ANNFEED_ERROR_CORRUPT, "the file is cut short (%s)", cause);
    else if (strstr(cause, "version"))
        af_error_set(failure, ANNFEED_ERROR_FORMAT,
                     "it is damaged, or too new for HDF5 %d.%d (%s); write it again with h5py's "
                     "default libver",
                     H5_VERS_MAJOR, H5_VERS_MINOR, cause);
    else
        af_error_set(failure, ANNFEED_ERROR_CORRUPT, "HDF5 cannot read it (%s)", cause);
    return 0;
}

static herr_t record_failure(hid_t stack, void *context)
{
    annfeed_error *failure = context;
    if (failure->status == ANNFEED_OK)
        H5Ewalk2(stack, H5E_WALK_UPWARD, translate_failure, failure);
    if (failure->status == ANNFEED_OK)
        af_error_set(failure, ANNFEED_ERROR_CORRUPT, "HDF5 cannot read it");
    return 0;
}

bool af_hdf5_excuse(af_hdf5_session *session, const char *words)
{
    if (session->failure.status == ANNFEED_OK || !strstr(session->failure.message, words))
        return false;
    session->failure.status = ANNFEED_OK;
    return true;
}

hid_t af_hdf5_hold(af_hdf5_session *session, hid_t id)
{
    if (id < 0 || af_buffer_append(&session->held, &id, sizeof id, &session->failure) == ANNFEED_OK)
        return id;
    H5Idec_ref(id);
    return H5I_INVALID_HID;
}

/* A copy that was loaded with RTLD_GLOBAL takes the place of ours. Before 2.0, each minor version
 * has structs of its own. */
static annfeed_status check_library(annfeed_error *error)
{
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;
    H5get_libversion(&major, &minor, &release);
    if (major == H5_VERS_MAJOR && (major > 1 || minor == H5_VERS_MINOR))
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_IO,
                   "annfeed was built for HDF5 %d.%d, but this process gives it %u.%u; load h5py "
                   "without RTLD_GLOBAL, or install annfeed's wheel",
                   H5_VERS_MAJOR, H5_VERS_MINOR, major, minor);
}

static annfeed_status run_job(af_hdf5_session *session, af_hdf5_job *job, void *context,
                              annfeed_error *error)
{
    AF_TRY(check_library(error));
    H5Eset_auto2(H5E_DEFAULT, record_failure, &session->failure);
    af_hdf5_driver_report_to(&session->failure);
    session->id = use_file(session->file, &session->failure);
    annfeed_status status = ANNFEED_OK;
    if (session->id >= 0)
        status = job(session, context, error);
    else if (session->failure.status == ANNFEED_OK)
        af_error_set(&session->failure, ANNFEED_ERROR_IO, "HDF5 cannot open it");
    for (size_t i = session->held.size / sizeof(hid_t); i > 0; i--)
        H5Idec_ref(((const hid_t *)session->held.data)[i - 1]);
    af_buffer_free(&session->held);
    af_hdf5_driver_report_to(NULL);
    H5Eclear2(H5E_DEFAULT);
    return status;
}

static annfeed_status try_job(const af_hdf5_file *file, af_hdf5_job *job, void *context,
                              af_offline_work *work, annfeed_error *error)
{
    af_hdf5_session session = {.file = file};
    annfeed_status status;
    af_lock(AF_LOCK_HDF5);
    af_work_offline(work);
    /* These put the host program's error handler back afterwards. */
    H5E_BEGIN_TRY
    {
        status = run_job(&session, job, context, error);
        /* The library is not to remember anything that it made of the failed read. */
        if (work->missed)
            close_if_open(file);
    }
    H5E_END_TRY
    af_work_offline(NULL);
    af_unlock(AF_LOCK_HDF5);
    if (session.failure.status == ANNFEED_OK)
        return status;
    if (error)
        *error = session.failure;
    return session.failure.status;
}

annfeed_status af_hdf5_run(const af_hdf5_file *file, af_hdf5_job *job, void *context,
                           annfeed_error *error)
{
    AF_TRY(af_object_check(&file->object, error));
    af_offline_work work = {0};
    annfeed_status status;
    do
        status = try_job(file, job, context, &work, error);
    while (work.missed && (status = af_offline_fetch(&work, error)) == ANNFEED_OK);
    af_offline_free(&work);
    return status;
}
