/* The library's messages about a shuffle, in the program's words. */
#ifndef CLI_SHUFFLE_RELAY_H
#define CLI_SHUFFLE_RELAY_H

/* As cli_complain, with the Python arguments that a message advises put as the program's flags. */
void cli_relay(const char *prefix, const char *message);

#endif
