/* The bare program, which needs no Python. */
#include "program.h"

int main(int argc, char **argv)
{
    (void)argc;
    cli_run(argv + 1, NULL);
}
