/* The process's pool of open files. A data set can have more files than a process may open, so
 * only the most recently used stay open. Threads share a descriptor, and must not seek. */
#ifndef AF_STORE_DESCRIPTORS_H
#define AF_STORE_DESCRIPTORS_H

#include "store/store.h"

/* False if the pool has none for this version of the object and this way of reading. */
bool af_descriptor_borrow(const af_object *object, bool is_direct, af_descriptor *descriptor);

/* As open(2) with O_CLOEXEC, but closes idle descriptors if the process has run out. */
int af_descriptor_open(const char *path, int flags);

/* Takes over `number`, which is open on this version of the object, and lends it back. */
af_descriptor af_descriptor_adopt(const af_object *object, bool is_direct, int number);

/* Without `keep` it is closed as soon as nobody uses it. */
void af_descriptor_return(af_descriptor descriptor, bool keep);

/* Closes all the store's descriptors. */
void af_descriptors_close(const af_store *store);

#endif
