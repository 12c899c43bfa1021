/* The whole number that a float holds, in a form that compilers vectorise. */
#ifndef AF_KERNEL_WHOLE_H
#define AF_KERNEL_WHOLE_H

#include <stdint.h>

/* Adding 2^23 leaves a whole number below that in the low bits of a float, without the undefined
 * behaviour of a conversion. A fraction, and -0.0, differ once it is taken off again, which sets
 * bits in `changed`. Any other float gives 2^23 or more. For a double it is 2^52. */
#define AF_WHOLE_NUMBER(name, real, bits, shift)                                                   \
    static inline bits name(bits pattern, bits changed[static 1])                                  \
    {                                                                                              \
        typedef union {                                                                            \
            real number;                                                                           \
            bits pattern;                                                                          \
        } either;                                                                                  \
        const either base = {shift}, value = {.pattern = pattern};                                 \
        either shifted = {value.number + base.number};                                             \
        either restored = {shifted.number - base.number};                                          \
        *changed |= restored.pattern ^ pattern;                                                    \
        return shifted.pattern ^ base.pattern;                                                     \
    }

AF_WHOLE_NUMBER(af_whole_of_float, float, uint32_t, 0x1p23F)
AF_WHOLE_NUMBER(af_whole_of_double, double, uint64_t, 0x1p52)

#endif
