/* An addend is a gene's count as one 64-bit word, so that one load and one addition put it into
 * three sums. Its 16-bit fields are, from the lowest: the gene, a 1, the count's excess over 1, and
 * the square of that. A count of 0 is a word of zeros.
 *
 * A sum of up to AF_FULL_FIELD addends of a gene can be taken apart for as long as its top bit is
 * clear. A square too large for that is cut down to just that bit. */
#ifndef AF_KERNEL_ADDENDS_H
#define AF_KERNEL_ADDENDS_H

enum {
    AF_ADDEND_ONE = 1 << 16,
    AF_EXCESS_SHIFT = 32,
    AF_SQUARES_SHIFT = 48,
    AF_FULL_FIELD = 1 << 15,
    AF_FULL_EXCESS = 182, /* the first whose square fills its field */
};

#endif
