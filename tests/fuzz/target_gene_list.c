/* A file of gene names, in any layout. The input is the file. */
#include <unistd.h>

#include "annfeed/gene_file.h"
#include "fuzz/fuzz.h"

static bool run(af_bytes input)
{
    char path[FUZZ_PATH_SIZE];
    int descriptor = fuzz_open_as_file(input, path);
    annfeed_gene_file *file;
    annfeed_error error;
    annfeed_status status = annfeed_gene_file_read(path, &file, &error);
    close(descriptor);
    if (status != ANNFEED_OK) {
        fuzz_require(status == ANNFEED_ERROR_FORMAT && af_starts_with(error.message, path));
        return false;
    }
    annfeed_values names = annfeed_gene_file_names(file);
    fuzz_require(names.length > 0 &&
                 strtoll(annfeed_gene_file_account(file), NULL, 10) == names.length);
    for (int64_t i = 0; i < names.length; i++) {
        af_bytes name = af_item(&names, i);
        fuzz_require(name.size > 0 && !memchr(name.data, 0, name.size));
    }
    annfeed_gene_file_free(file);
    return true;
}

static void seed(fuzz_seeds *seeds)
{
    const af_bytes files[] = {
        FUZZ_TEXT("CD3E\nMS4A1\nCD3E\n"),
        FUZZ_TEXT("\xef\xbb\xbf,gene_symbol,score\r\n0,\"A,\"\"1\",1.5\r\n1,MARCH1,2e3\r\n"),
        FUZZ_TEXT("My markers\ncluster;Gene\nB;SEPT2\n"),
        FUZZ_TEXT("\"x\"\n\"1\" \"CD4\"\n\"2\" \"CD8A\"\n"),
        FUZZ_TEXT("\xff\xfeg\0\x65\0n\0\x65\0\n\0\x3e\xd8\xec\xdd\t\0x\0"),
        FUZZ_TEXT("\x93G\xe8ne\x94\xa0, IL6, TNF"),
    };
    for (size_t i = 0; i < AF_COUNT(files); i++)
        fuzz_add(&seeds->sound, FUZZ_NO_SETTINGS, files[i]);
    fuzz_add(&seeds->faulty, FUZZ_NO_SETTINGS, FUZZ_TEXT("\"CD4\nCD8A"));
    fuzz_add(&seeds->faulty, FUZZ_NO_SETTINGS, FUZZ_TEXT(",id,name\nA,B,C\n"));
}

const fuzz_target FUZZ_GENE_LIST = {"gene_list", run, seed};
