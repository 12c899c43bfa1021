/* cmocka, and assertions on calls that report to a variable named `error`. */
#ifndef TEST_SUPPORT_OUTCOME_H
#define TEST_SUPPORT_OUTCOME_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "annfeed/common.h"

#define assert_succeeds(call) assert_string_equal((call) == ANNFEED_OK ? "" : error.message, "")

/* The call fails with that status, and its message holds that text. */
#define assert_fails_with(call, status, text)                                                      \
    do {                                                                                           \
        error.message[0] = '\0';                                                                   \
        annfeed_status outcome = (call);                                                           \
        assert_string_equal(strstr(error.message, text) ? (text) : error.message, text);           \
        assert_int_equal(outcome, status);                                                         \
    } while (0)

/* For what qemu-user cannot do. scripts/arm-build sets the variable. */
static inline void skip_if_emulated(const char *reason)
{
    if (getenv("ANNFEED_EMULATED")) {
        print_message("%s\n", reason);
        skip();
    }
}

#endif
