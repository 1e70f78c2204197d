/* What the files of schema/ share. */
#ifndef MONGOFERRY_SCHEMA_SPECS_H
#define MONGOFERRY_SCHEMA_SPECS_H

#include "mongoferry/schema.h"

/* Adds the fields of an index spec or of a collection's options, less those that a server owns.
 * `plainly` also leaves out those that only say how an index is built. */
void mf_append_portable(bson_t *out, const bson_t *fields, bool plainly);
bool mf_is_id_index(const bson_t *spec);

#endif
