/* What the files of plan/ share. */
#ifndef MONGOFERRY_PLAN_INTERNAL_H
#define MONGOFERRY_PLAN_INTERNAL_H

#include "mongoferry/plan.h"

/* `origin` names the list in messages. */
bool mf_read_json_list(mf_selection *selection, const char *text, const char *origin, bool excludes,
                       mf_error *err);
bool mf_check_database_name(const char *db, mf_error *err);

/* The refusals. */
bool mf_check_carriable(const mf_job *job, const mf_ends *ends, mf_error *err);
bool mf_check_target_names(const mf_job *job, const mf_server *target, mf_strings *databases,
                           mf_error *err);
bool mf_check_not_onto_source(const mf_job *job, const mf_ends *ends, mf_error *err);

/* The _ids at which to cut a collection into about `pieces` chunks, as an array in the server's
 * order. It may hold fewer, even none. */
bool mf_find_cuts(mf_conn *source, const mf_server *server, const mf_collection *collection,
                  const mf_split *size, int64_t pieces, bson_t *cuts, mf_error *err);
bool mf_is_tiny(int64_t bytes, int64_t chunk_bytes);

#endif
