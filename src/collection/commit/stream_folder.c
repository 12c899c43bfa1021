/* The folder for what is set aside of streams. They are read before the work has a journal, so a
 * note in the work folder says where they lie if that is in a tmp_dir. */
#include <limits.h>
#include <stdio.h>

#include "collection/commit/transaction_steps.h"

#define NOTE AF_STREAM_FOLDER ".path"

/* Leaves `noted` empty unless the note names a folder of this output's: it may be a copy. */
static annfeed_status read_note(const af_transaction *self, char noted[PATH_MAX],
                                annfeed_error *error)
{
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(self->lock.work, NOTE), error));
    FILE *file = fopen(path, "rbe");
    free(path);
    noted[file ? fread(noted, 1, PATH_MAX - 1, file) : 0] = '\0';
    if (file)
        (void)fclose(file);
    const char *name = strrchr(noted, '/');
    if (!name || !af_starts_with(name + 1, self->outer_name) ||
        strcmp(name + 1 + strlen(self->outer_name), "-" AF_STREAM_FOLDER) != 0)
        *noted = '\0';
    return ANNFEED_OK;
}

annfeed_status af_transaction_remove_streams(const af_transaction *self, annfeed_error *error)
{
    char noted[PATH_MAX];
    AF_TRY(read_note(self, noted, error));
    if (*noted)
        AF_TRY(af_disk_remove(noted, "", error));
    AF_TRY(af_disk_remove(self->lock.work, NOTE, error));
    return af_disk_remove(self->lock.work, AF_STREAM_FOLDER, error);
}

annfeed_status af_transaction_stream_folder(af_transaction *transaction, const char **folder,
                                            annfeed_error *error)
{
    /* A store's work folder lies in the tmp_dir already. */
    const char *tmp_dir = transaction->options->store ? NULL : transaction->options->tmp_dir;
    AF_TRY(af_transaction_locate(transaction, tmp_dir, AF_STREAM_FOLDER, "-" AF_STREAM_FOLDER,
                                 &transaction->streams, error));
    *folder = transaction->streams;
    char noted[PATH_MAX];
    AF_TRY(read_note(transaction, noted, error));
    if (strcmp(noted, tmp_dir ? *folder : "") != 0) {
        AF_TRY(af_transaction_remove_streams(transaction, error));
        if (tmp_dir)
            AF_TRY(af_disk_put(transaction->lock.work, NOTE, af_text_bytes(*folder), error));
    }
    return af_disk_make_folder(*folder, "", error);
}

void af_transaction_spare_streams(af_transaction *transaction)
{
    transaction->spares_streams = true;
}
