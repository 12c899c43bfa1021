#include "shuffle/mtx/numbers.h"

#include <ctype.h>

#include "base/platform.h"

static const double POWERS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

/* The usual cases, in which both the digits and the power of ten are exact doubles, so that one
 * operation rounds correctly. */
static const char *parse_exact(const char *at, double *number)
{
    int64_t digits, power = 0, exponent = 0;
    if (!(at = af_parse_whole(at, &digits)))
        return NULL;
    int zeros = 0; /* that count only if another digit follows */
    if (*at == '.') {
        for (at++; af_is_digit(*at); at++) {
            for (zeros++; *at != '0' && zeros > 0; zeros--, power--) {
                if (digits >= (int64_t)1 << 53)
                    return NULL;
                digits *= 10;
            }
            digits += *at - '0';
        }
    }
    if (*at == 'e' || *at == 'E') {
        bool is_negative = *++at == '-';
        if (!(at = af_parse_whole(at + (is_negative || *at == '+'), &exponent)))
            return NULL;
        power += is_negative ? -exponent : exponent;
    }
    if (digits >= (int64_t)1 << 53 || llabs(power) >= (int64_t)AF_COUNT(POWERS))
        return NULL;
    *number = power < 0 ? (double)digits / POWERS[-power] : (double)digits * POWERS[power];
    return at;
}

const char *af_parse_real(const char *text, double *number)
{
    const char *exact_end = parse_exact(text, number);
    if (exact_end || isspace((unsigned char)*text)) /* strtod would go on to the next line */
        return exact_end;
    char *end = (char *)text;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (plain) {
        locale_t usual = uselocale(plain);
        *number = strtod(text, &end);
        uselocale(usual);
        freelocale(plain);
    }
    return end == text ? NULL : end;
}
