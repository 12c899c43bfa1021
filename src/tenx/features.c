#include "tenx/features.h"

#include "array/gather.h"

enum {
    MAX_KINDS = 1000
};

typedef struct {
    int64_t length;
    const char *type;
    const char *genome; /* NULL unless they are genes, and have one */
} feature_run;

static bool is_called(const char *name, af_bytes text)
{
    return name && af_compare_bytes(af_text_bytes(name), text) == 0;
}

static annfeed_status find_kind(af_names *kinds, af_bytes text, const char **kind,
                                annfeed_error *error)
{
    size_t number = 0;
    while (number < kinds->count && !is_called(kinds->items[number], text))
        number++;
    if (number == MAX_KINDS)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "it names more than %d feature types or genomes; check that this is a "
                       "table of features as Cell Ranger writes it",
                       MAX_KINDS);
    if (number == kinds->count)
        AF_TRY(af_names_print(kinds, error, "%.*s", (int)text.size, (const char *)text.data));
    *kind = kinds->items[number];
    return ANNFEED_OK;
}

annfeed_status af_features_add(af_features *features, af_bytes type, af_bytes genome,
                               annfeed_error *error)
{
    if (features->count == AF_MAX_LIST_ITEMS)
        return af_fail(error, ANNFEED_ERROR_FORMAT, "it has over %d features, which is the limit",
                       AF_MAX_LIST_ITEMS);
    feature_run run = {.length = 1};
    AF_TRY(find_kind(&features->types, type, &run.type, error));
    if (genome.size > 0 && is_called(AF_GENE_EXPRESSION, type))
        AF_TRY(find_kind(&features->genomes, genome, &run.genome, error));
    af_buffer *runs = &features->runs;
    feature_run *last = features->count++ ? (feature_run *)(runs->data + runs->size) - 1 : NULL;
    if (!last || last->type != run.type || last->genome != run.genome)
        return af_buffer_append(runs, &run, sizeof run, error);
    last->length++;
    return ANNFEED_OK;
}

int64_t af_features_choose(const af_features *features, af_bytes choice, int32_t *places)
{
    const feature_run *runs = (const feature_run *)features->runs.data;
    int64_t kept = 0;
    for (size_t i = 0; i < features->runs.size / sizeof *runs; i++) {
        bool is_kept = is_called(runs[i].type, choice) || is_called(runs[i].genome, choice);
        for (int64_t j = 0; places && j < runs[i].length; j++)
            *places++ = is_kept ? (int32_t)(kept + j) : -1;
        kept += is_kept ? runs[i].length : 0;
    }
    return kept;
}

annfeed_status af_features_list_choices(const af_features *features, af_names *choices,
                                        annfeed_error *error)
{
    for (size_t i = 0; i < features->types.count; i++) {
        const char *type = features->types.items[i];
        if (*type && strcmp(type, AF_GENE_EXPRESSION) != 0)
            AF_TRY(af_names_include(choices, type, error));
    }
    for (size_t i = 0; features->genomes.count > 1 && i < features->genomes.count; i++)
        AF_TRY(af_names_include(choices, features->genomes.items[i], error));
    af_names_sort(choices);
    return ANNFEED_OK;
}

af_bytes af_take_choice(const char **path)
{
    if (!af_starts_with(*path, "mod/"))
        return af_text_bytes(AF_GENE_EXPRESSION);
    const char *name = *path + strlen("mod/");
    size_t size = strcspn(name, "/");
    *path = name + size + (name[size] == '/');
    return (af_bytes){(const uint8_t *)name, size};
}

void af_features_free(af_features *features)
{
    af_names_free(&features->types);
    af_names_free(&features->genomes);
    af_buffer_free(&features->runs);
    *features = (af_features){0};
}
