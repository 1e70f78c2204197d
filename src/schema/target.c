/* Creating collections and views on the target. */
#include "specs.h"

static bool create(mf_conn *target, const mf_collection *collection, bool may_exist,
                   mf_error *err) {
  bson_t *command = BCON_NEW("create", BCON_UTF8(collection->target.name));
  mf_append_portable(command, collection->source.options, false);
  return mf_write_command(target, collection->target.db, command, NULL, err) ||
         (may_exist && err->code == MF_CODE_NAMESPACE_EXISTS) ||
         mf_context(err, "cannot create %s", mf_namespace_of(&collection->target).text);
}

/* A new time series gets an index by itself, which the source may lack or have under another name.
 */
static bool drop_automatic_indexes(mf_conn *target, const mf_collection *collection,
                                   mf_error *err) {
  const mf_end *end = &collection->target;
  if (collection->kind != MF_TIME_SERIES || collection->target_use == MF_TARGET_KEEP)
    return true;
  return mf_write_command(target, end->db,
                          BCON_NEW("dropIndexes", BCON_UTF8(end->name), "index", "*"), NULL, err) ||
         mf_context(err, "cannot prepare %s", mf_namespace_of(end).text);
}

static bool drop(mf_conn *target, const mf_end *end, mf_error *err) {
  mf_log(MF_DEBUG, "dropping %s on the target, as --overwrite asks", mf_namespace_of(end).text);
  return mf_write_command(target, end->db, BCON_NEW("drop", BCON_UTF8(end->name)), NULL, err) ||
         err->code == MF_CODE_NAMESPACE_NOT_FOUND ||
         mf_context(err, "cannot drop %s", mf_namespace_of(end).text);
}

/* Something may have been written since the plan was made, perhaps days ago. */
static bool check_still_unused(mf_conn *target, const mf_listed *found, mf_error *err) {
  bool holds;
  if (!mf_holds_documents(target, found, &holds, err))
    return false;
  if (!holds)
    return true;
  mf_fail(err, "%s on the target holds documents that were not there when this job began",
          mf_namespace_of(&found->end).text);
  return mf_hint(err,
                 "drop it yourself and resume, or start a new job with --overwrite or --append");
}

static bool clear_the_way(mf_conn *target, const mf_collection *collection, const mf_listed *found,
                          bool *exists, mf_error *err) {
  *exists = found->end.options != NULL;
  bool is_the_one_seen = mf_equal(found->end.uuid, collection->target.uuid);
  if (!*exists || (is_the_one_seen && mf_collection_is_merged(collection)))
    return true;
  if (is_the_one_seen && collection->target_use == MF_TARGET_REPLACE) {
    *exists = false;
    return drop(target, &found->end, err);
  }
  return check_still_unused(target, found, err);
}

bool mf_target_prepare(mf_conn *target, const mf_collection *collection, bool with_indexes,
                       mf_listed *made, mf_error *err) {
  bool exists;
  if (!mf_describe(target, &collection->target, made, err) ||
      !clear_the_way(target, collection, made, &exists, err))
    return false;
  with_indexes &= mf_indexes_to_build(collection) > 0;
  /* createIndexes makes a plain collection by itself, which saves a wait for the majority. */
  bool implied = with_indexes && bson_empty(collection->source.options);
  /* What an earlier try made could still be rolled back, until a majority is waited for again. */
  bool is_the_users = exists && collection->target_use == MF_TARGET_KEEP;
  if ((!is_the_users && !implied && !create(target, collection, exists, err)) ||
      !drop_automatic_indexes(target, collection, err) ||
      (with_indexes && !mf_indexes_build(target, collection, 0, 1, err)) ||
      !mf_describe(target, &collection->target, made, err))
    return false;
  return made->end.options || mf_fail(err, "%s was dropped on the target as soon as it was made",
                                      mf_namespace_of(&collection->target).text);
}
