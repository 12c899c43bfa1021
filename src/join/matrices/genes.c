#include "join/matrices/genes.h"

#include <inttypes.h>

#include "base/option_names.h"
#include "base/sort.h"

static af_gene_map **maps_of(const af_genes *genes)
{
    return (af_gene_map **)genes->maps.data;
}

/* Gives the key's place among the maps, which stays valid until the next call. */
static annfeed_status find_map(af_genes *genes, af_bytes key, af_gene_map ***slot, bool *is_new,
                               annfeed_error *error)
{
    int32_t number;
    const af_gene_map *none = NULL;
    AF_TRY(af_dictionary_add(&genes->mapped, key, &number, error));
    *is_new = (size_t)number == genes->maps.size / sizeof(af_gene_map *);
    if (*is_new)
        AF_TRY(af_buffer_append(&genes->maps, &none, sizeof(af_gene_map *), error));
    *slot = maps_of(genes) + number;
    return ANNFEED_OK;
}

static annfeed_status create_map(af_genes *genes, int64_t width, af_gene_map **map,
                                 annfeed_error *error)
{
    genes->number_bytes += (size_t)width * sizeof(int32_t);
    AF_TRY(AF_KEEP(*map, af_allocate(1, sizeof **map + (size_t)width * sizeof(int32_t)), error));
    (*map)->targets = (int32_t *)(*map + 1); /* so one call frees both */
    return ANNFEED_OK;
}

static int32_t place_of(const af_genes *genes, int32_t number)
{
    return number >= 0 && genes->places ? genes->places[number] : number;
}

static af_name_examples fill_map(const af_genes *genes, const af_gene_survey *survey,
                                 annfeed_values names, af_gene_map *map)
{
    af_name_examples unknown = {0};
    for (int64_t i = 0; i < names.length; i++) {
        int32_t number = af_dictionary_find(&survey->known, af_item(&names, i));
        if (number < 0)
            af_add_example(&unknown, af_item(&names, i));
        map->targets[i] = place_of(genes, number);
        map->kept += map->targets[i] >= 0;
    }
    map->placed = map->kept;
    return unknown;
}

/* Gives the columns in the order of their targets, and those without one last. */
static annfeed_status sort_columns(const af_gene_map *map, int64_t width, int64_t **columns,
                                   annfeed_error *error)
{
    AF_TRY(AF_NEW(*columns, 2 * width, error));
    int64_t *places = *columns + width;
    for (int64_t i = 0; i < width; i++)
        places[i] = map->targets[i] < 0 ? INT32_MAX : map->targets[i];
    return af_sort_keys(places, *columns, width, error);
}

/* With a single list a name may repeat; all its columns are then kept, side by side. */
static annfeed_status spread_repeats(af_genes *genes, annfeed_values names, af_gene_map *map,
                                     annfeed_error *error)
{
    int64_t *columns;
    annfeed_status status = sort_columns(map, names.length, &columns, error);
    af_values_reset(&genes->names, ANNFEED_STRING);
    for (int32_t i = 0; i < map->kept && status == ANNFEED_OK; i++) {
        map->targets[columns[i]] = i;
        status = af_values_append(&genes->names, af_item(&names, columns[i]), error);
    }
    free(columns);
    return status;
}

/* Where the list of genes sets the columns, none can be added. */
static annfeed_status refuse_repeats(const af_genes *genes, const char *label, int64_t width,
                                     const af_gene_map *map, annfeed_error *error)
{
    annfeed_values names = af_values_view(&genes->names);
    af_name_examples repeated = {0};
    int32_t *columns; /* how many each gene has */
    AF_TRY(AF_NEW(columns, names.length, error));
    for (int64_t i = 0; i < width; i++) {
        if (map->targets[i] >= 0 && ++columns[map->targets[i]] == 2)
            af_add_example(&repeated, af_item(&names, map->targets[i]));
    }
    free(columns);
    return repeated.count > 0 ? af_fail_repeated_genes(label, &repeated, error) : ANNFEED_OK;
}

/* Sends the first column of a repeated name to the first joined one of that name, and so on. False
 * in `are_paired` unless each name comes equally often in both. */
static annfeed_status pair_repeats(af_genes *genes, const af_gene_survey *survey, int64_t width,
                                   af_gene_map *map, bool *are_paired, annfeed_error *error)
{
    annfeed_values names = af_values_view(&genes->names);
    af_gene_map *joined = NULL;
    int64_t *columns = NULL, *joined_columns = NULL;
    annfeed_status status;
    AF_CHECK(create_map(genes, names.length, &joined, error));
    fill_map(genes, survey, names, joined);
    AF_CHECK(sort_columns(joined, names.length, &joined_columns, error));
    AF_CHECK(sort_columns(map, width, &columns, error));
    *are_paired = map->kept == names.length;
    for (int64_t i = 0; *are_paired && i < names.length; i++) {
        *are_paired = map->targets[columns[i]] == joined->targets[joined_columns[i]];
        map->targets[columns[i]] = (int32_t)joined_columns[i];
    }
done:
    free(joined);
    free(columns);
    free(joined_columns);
    return status;
}

static bool changes_nothing(const af_genes *genes, const af_gene_map *map, int64_t width)
{
    int64_t same = 0;
    while (same < width && map->targets[same] == same)
        same++;
    return same == width && width == genes->names.length;
}

static annfeed_status warn_left_out(const af_gene_survey *survey, const char *label,
                                    const af_gene_map *map, const af_name_examples *unknown,
                                    af_names *warnings, annfeed_error *error)
{
    bool could_add = survey->is_closed && !survey->adds_genes;
    if (unknown->count > 0 && survey->admitted.keys.length == 0)
        return af_names_print(warnings, error,
                              "%s: %" PRId64 " of its genes are not in %s and are left out: %s%s%s",
                              label, unknown->count, survey->is_closed ? "the collection" : "X",
                              unknown->text, could_add ? "; to keep them, give " : "",
                              could_add ? af_option_name(AF_OPTION_NEW_GENES) : "");
    if (map->kept > 0 || survey->how != ANNFEED_GENES_LISTED)
        return ANNFEED_OK;
    return af_names_print(warnings, error, "%s has none of the listed genes, so its rows are empty",
                          label);
}

static annfeed_status map_list(af_genes *genes, af_gene_survey *survey, af_gene_input input,
                               af_gene_map **map, af_names *warnings, annfeed_error *error)
{
    int32_t number = af_dictionary_find(&survey->fingerprints, af_gene_list_key(input.list));
    if (number == 0 && af_survey_keeps_first(survey))
        return ANNFEED_OK;
    af_values names = AF_STRINGS;
    annfeed_status status;
    AF_CHECK(af_survey_count(survey, warnings, error));
    AF_CHECK(af_gene_list_read(input.list, &names, error));
    AF_CHECK(create_map(genes, names.length, map, error));
    af_name_examples unknown = fill_map(genes, survey, af_values_view(&names), *map);
    bool are_paired = false;
    if (af_survey_is_original(survey, input.list))
        AF_CHECK(pair_repeats(genes, survey, names.length, *map, &are_paired, error));
    if (number < 0 && !are_paired)
        AF_CHECK(af_survey_check_names(survey, input.label, &names, error));
    if (number == 0 && survey->first_length < names.length)
        AF_CHECK(survey->keeps_unknown
                     ? refuse_repeats(genes, input.label, names.length, *map, error)
                     : spread_repeats(genes, af_values_view(&names), *map, error));
    AF_CHECK(warn_left_out(survey, input.label, *map, &unknown, warnings, error));
    if (changes_nothing(genes, *map, names.length)) {
        free(*map);
        *map = NULL;
    }
done:
    af_values_free(&names);
    return status;
}

/* Turns the targets from numbers of the list's genes into places. */
static annfeed_status place_merged(const af_gene_list *list, const af_gene_map *of_genes,
                                   af_gene_map *map, annfeed_error *error)
{
    int32_t *columns; /* how many each gene has */
    AF_TRY(AF_NEW(columns, list->length, error));
    for (int32_t i = 0; i < list->width; i++) {
        if (map->targets[i] >= 0)
            columns[map->targets[i]]++;
    }
    annfeed_status status = ANNFEED_OK;
    map->kept = of_genes ? of_genes->kept : list->length;
    for (int32_t i = 0; i < list->width && status == ANNFEED_OK; i++) {
        int32_t gene = map->targets[i];
        map->targets[i] = gene >= 0 && of_genes ? of_genes->targets[gene] : gene;
        map->placed += map->targets[i] >= 0;
        if (map->targets[i] >= 0 && columns[gene] > 1)
            status = af_buffer_append(&map->summed, &i, sizeof i, error);
    }
    free(columns);
    return status;
}

/* Replaces the map of a list's genes by that of its columns, of which some make one gene. */
static annfeed_status map_merged(af_genes *genes, const af_gene_list *list, const af_gene_map **map,
                                 annfeed_error *error)
{
    af_gene_map **slot;
    bool is_new;
    AF_TRY(find_map(genes, (af_bytes){(const uint8_t *)list->fingerprint, sizeof list->fingerprint},
                    &slot, &is_new, error));
    af_buffer numbers = {0};
    annfeed_status status = ANNFEED_OK;
    if (is_new) {
        AF_CHECK(create_map(genes, list->width, slot, error));
        AF_CHECK(af_gene_list_read_columns(list, &numbers, error));
        memcpy((*slot)->targets, numbers.data,
               af_min_size(numbers.size, (size_t)list->width * sizeof(int32_t)));
        status = place_merged(list, *map, *slot, error);
    }
    *map = *slot;
done:
    af_buffer_free(&numbers);
    return status;
}

annfeed_status af_genes_map(af_genes *genes, af_gene_survey *survey, af_gene_input input,
                            const af_gene_map **map, af_names *warnings, annfeed_error *error)
{
    *map = NULL;
    if (!input.list->named)
        return ANNFEED_OK;
    af_gene_map **slot;
    bool is_new;
    AF_TRY(find_map(genes, af_gene_list_key(input.list), &slot, &is_new, error));
    if (is_new)
        AF_TRY(map_list(genes, survey, input, slot, warnings, error));
    if (is_new && input.list->unnamed > 0)
        AF_TRY(af_names_print(
            warnings, error,
            "%s: %" PRId64
            " of its genes have no value in the column \"%s\", and keep the names that they had",
            input.label, input.list->unnamed, input.list->var->names.items[0]));
    *map = *slot;
    return input.list->length < input.list->width ? map_merged(genes, input.list, map, error)
                                                  : ANNFEED_OK;
}

annfeed_status af_genes_pad(af_genes *genes, int64_t width, const af_gene_map **map,
                            annfeed_error *error)
{
    af_gene_map **slot;
    bool is_new;
    AF_TRY(
        find_map(genes, (af_bytes){(const uint8_t *)&width, sizeof width}, &slot, &is_new, error));
    if (is_new)
        AF_TRY(create_map(genes, width, slot, error));
    for (af_gene_map *own = *slot; own->kept < width; own->placed = ++own->kept)
        own->targets[own->kept] = (int32_t)own->kept;
    *map = *slot;
    return ANNFEED_OK;
}

static annfeed_status take_listed(af_genes *genes, const af_gene_survey *survey,
                                  annfeed_error *error)
{
    annfeed_values listed = af_values_view(&survey->listed);
    af_name_examples repeated = {0};
    AF_TRY(af_find_repeated_names(&listed, &repeated, error));
    if (repeated.count > 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "the list of genes repeats %s; name each column once", repeated.text);
    for (int32_t place = 0; place < listed.length; place++) {
        int32_t number = af_dictionary_find(&survey->known, af_item(&listed, place));
        if (number >= 0)
            genes->places[number] = place;
    }
    return af_values_extend(&genes->names, &listed, error);
}

static annfeed_status take_chosen(af_genes *genes, const af_gene_survey *survey,
                                  annfeed_error *error)
{
    annfeed_values known = af_values_view(&survey->known.keys);
    AF_TRY(AF_NEW(genes->places, known.length, error));
    genes->number_bytes += (size_t)known.length * sizeof *genes->places;
    memset(genes->places, -1, (size_t)known.length * sizeof *genes->places);
    if (survey->keeps_unknown)
        return take_listed(genes, survey, error);
    af_buffer numbers = {0};
    annfeed_status status;
    AF_CHECK(af_survey_choose(survey, &numbers, error));
    for (int32_t place = 0; (size_t)place < numbers.size / sizeof place; place++) {
        int32_t number = ((const int32_t *)numbers.data)[place];
        genes->places[number] = place;
        AF_CHECK(af_values_append(&genes->names, af_item(&known, number), error));
    }
done:
    af_buffer_free(&numbers);
    return status;
}

annfeed_status af_genes_settle(af_gene_survey *survey, af_genes **genes, af_names *warnings,
                               annfeed_error *error)
{
    AF_TRY(AF_NEW(*genes, 1, error));
    af_genes *self = *genes;
    self->names = self->mapped.keys = AF_STRINGS;
    if (survey)
        AF_TRY(af_survey_check(survey, warnings, error));
    self->named = survey && af_survey_list_count(survey) > 0;
    if (!self->named)
        return ANNFEED_OK;
    af_gene_input first = *af_survey_list(survey, 0);
    if (af_survey_keeps_first(survey))
        return af_gene_list_read(first.list, &self->names, error);
    AF_TRY(take_chosen(self, survey, error));
    const af_gene_map *map; /* mapping it may repeat names */
    return af_genes_map(self, survey, first, &map, warnings, error);
}

annfeed_status af_genes_rank_shared(const af_genes *genes, const af_gene_survey *survey,
                                    af_values *ranks, annfeed_error *error)
{
    af_values_reset(ranks, ANNFEED_INT32);
    if (af_survey_list_count(survey) <= 1 && !survey->is_restricted)
        return ANNFEED_OK;
    af_buffer numbers = {0};
    annfeed_status status;
    AF_CHECK(af_survey_shared(survey, &numbers, error));
    AF_CHECK(af_values_resize(ranks, genes->names.length, error));
    af_gene_map ranked = {.targets = (int32_t *)ranks->data.data};
    memset(ranked.targets, -1, ranks->data.size);
    for (size_t i = 0; i < numbers.size / sizeof(int32_t); i++) {
        int32_t place = place_of(genes, ((const int32_t *)numbers.data)[i]);
        if (place >= 0)
            ranked.targets[place] = (int32_t)ranked.kept++;
    }
    if (changes_nothing(genes, &ranked, ranks->length))
        af_values_reset(ranks, ANNFEED_INT32);
done:
    af_buffer_free(&numbers);
    return status;
}

size_t af_genes_bytes(const af_genes *genes)
{
    return genes->names.data.size + genes->names.offsets.size + genes->number_bytes;
}

void af_genes_release(af_genes *genes)
{
    if (!genes || !af_release(&genes->references))
        return;
    for (size_t i = 0; i < genes->maps.size / sizeof(af_gene_map *); i++) {
        if (maps_of(genes)[i])
            af_buffer_free(&maps_of(genes)[i]->summed);
        free(maps_of(genes)[i]);
    }
    af_buffer_free(&genes->maps);
    af_dictionary_free(&genes->mapped);
    af_values_free(&genes->names);
    free(genes->places);
    free(genes);
}
