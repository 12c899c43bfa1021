/* The versions of AnnData's element encodings that annfeed knows. */
#ifndef AF_ARRAY_ENCODINGS_H
#define AF_ARRAY_ENCODINGS_H

#include "array/tree.h"

/* Refuses another version of a known encoding, since it may mean something else. Passes a node
 * that states none, as old and foreign writers leave it. */
AF_MUST_USE annfeed_status af_check_encoding(const af_tree *tree, const char *path,
                                             const af_node *node, annfeed_error *error);

#endif
