#include "arguments/paths.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "output/text.h"

static const cli_services *package(void)
{
    return cli_package("a URL", "obstore");
}

bool cli_is_url(const char *path)
{
    return strstr(path, "://") && access(path, F_OK) != 0;
}

bool cli_has_urls(cli_paths paths)
{
    for (size_t i = 0; i < paths.count; i++)
        if (cli_is_url(paths.items[i]))
            return true;
    return false;
}

const char *cli_name_of(const char *given)
{
    const char *name = given;
    annfeed_error error;
    if (cli_is_url(given))
        cli_require(package()->name_url(given, &name, &error), &error);
    return name;
}

cli_paths cli_paths_of(cli_texts given, cli_texts storage_options)
{
    const char **names = cli_lasting(calloc(given.count, sizeof *names));
    for (size_t i = 0; i < given.count; i++)
        names[i] = cli_name_of(given.items[i]);
    return (cli_paths){names, given.count, given.items, storage_options};
}

cli_paths cli_some_paths(cli_paths paths, size_t first, size_t count)
{
    return (cli_paths){paths.items + first, count, paths.given + first, paths.storage_options};
}

/* All in one call, so that the servers are asked side by side. */
annfeed_status cli_open_stores(cli_paths paths, annfeed_store **stores, annfeed_error *error)
{
    const char **urls = cli_allocated(calloc(paths.count, sizeof *urls));
    size_t count = 0;
    for (size_t i = 0; i < paths.count; i++)
        if (cli_is_url(paths.items[i]))
            urls[count++] = paths.given[i];
    annfeed_status status = ANNFEED_OK;
    if (count > 0)
        status =
            package()->open_stores((cli_texts){urls, count}, paths.storage_options, stores, error);
    /* From the end, since the stores lie at the front of the array that they are spread over. */
    for (size_t i = paths.count; status == ANNFEED_OK && i-- > 0;)
        stores[i] = count > 0 && urls[count - 1] == paths.given[i] ? stores[--count] : NULL;
    free(urls);
    return status;
}

annfeed_status cli_open_file(cli_paths paths, annfeed_folders allowed, annfeed_file **file,
                             annfeed_error *error)
{
    annfeed_store *store = NULL;
    annfeed_status status = cli_open_stores(cli_some_paths(paths, 0, 1), &store, error);
    if (status != ANNFEED_OK)
        return status;
    return store ? annfeed_file_open_in(store, file, error)
                 : annfeed_file_open_allowing(paths.items[0], allowed, file, error);
}
