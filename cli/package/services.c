#include "package/services.h"

#include <unistd.h>

#include "output/text.h"

static const cli_services *services;
static bool has_served; /* until then, the package has started no threads */

void cli_use_services(const cli_services *given)
{
    services = given;
}

const cli_services *cli_package(const char *what, const char *extra)
{
    if (!services)
        CLI_FAIL("%s needs the annfeed program that comes with the Python package; install that "
                 "with: pip install 'annfeed[%s]'",
                 what, extra);
    has_served = true;
    return services;
}

pid_t cli_fork(void)
{
    return has_served ? services->fork() : fork();
}

annfeed_loess cli_loess(void)
{
    return services ? *services->loess : (annfeed_loess){0};
}

void cli_explain_loess(annfeed_error *error)
{
    if (services)
        services->explain_loess(error);
}
