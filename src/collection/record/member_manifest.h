/* Each group of a dataset that annfeed writes lists its members in its attributes. Nothing else
 * tells a layer whose folder is lost from one that never was. A tool that adds a member leaves the
 * list true, and one that rewrites the group drops it. */
#ifndef AF_COLLECTION_RECORD_MEMBER_MANIFEST_H
#define AF_COLLECTION_RECORD_MEMBER_MANIFEST_H

#include "array/tree.h"

#define AF_MANIFEST_MEMBERS "members"       /* within the attribute "annfeed" */
#define AF_MANIFEST_PROVENANCE "provenance" /* likewise, of a dataset: paths in its uns */

/* A list of names, borrowed from the node; or NULL. */
json_object *af_manifest_members(const af_node *group);

/* Fails unless the dataset has all that it lists of its provenance or, given one, that path. */
AF_MUST_USE annfeed_status af_check_provenance(af_location dataset, const char *only,
                                               annfeed_error *error);

/* Adds "group/member" for each listed member that is not there. */
AF_MUST_USE annfeed_status af_list_lost(af_location location, const char *group, af_names *lost,
                                        annfeed_error *error);

/* Reports such a member, whose path is relative to the location. */
AF_MUST_USE annfeed_status af_fail_lost(af_location location, const char *path,
                                        annfeed_error *error);

/* For an element that is not there: fails if it, or a group on its way, is in a manifest. */
AF_MUST_USE annfeed_status af_check_not_lost(af_location location, const char *element,
                                             annfeed_error *error);

#endif
