/* Creating collections, views and indexes on the target. */
#include "specs.h"

/* An index on an empty collection is free, but slows each insert; a later build has a fixed cost.
 */
enum { MOST_KEYS_FOR_INDEXES_FIRST = 20000 };

int64_t mf_indexes_to_build(const mf_collection *collection) {
  int64_t count = 0;
  bson_t spec;
  for (bson_iter_t items = mf_items(collection->indexes); mf_next_document(&items, &spec);)
    count += !mf_is_id_index(&spec);
  return count;
}

bool mf_indexes_go_first(const mf_collection *collection) {
  bson_t spec;
  /* Such an index may cover duplicates, but would refuse to take them in. */
  for (bson_iter_t items = mf_items(collection->indexes); mf_next_document(&items, &spec);)
    if (mf_get_bool(&spec, "prepareUnique"))
      return false;
  return !mf_collection_is_merged(collection) &&
         collection->estimated_documents * mf_indexes_to_build(collection) <=
             MOST_KEYS_FOR_INDEXES_FIRST;
}

static void append_spec(bson_t *array, const bson_t *spec, const mf_collection *collection) {
  bson_t copy;
  BSON_APPEND_DOCUMENT_BEGIN(array, MF_KEY(bson_count_keys(array)), &copy);
  mf_append_portable(&copy, spec);
  /* No collation in a listed spec means the simple one; in a new one, the collection's. */
  if (!mf_has(spec, "collation") && (mf_has(collection->source.options, "collation") ||
                                     mf_has(collection->target.options, "collation")))
    BCON_APPEND(&copy, "collation", "{", "locale", "simple", "}");
  bson_append_document_end(array, &copy);
}

/* Creates the index named `only`, or with NULL all of them in one pass over the documents. */
static bool create_indexes(mf_conn *target, const mf_collection *collection, const char *only,
                           mf_error *err) {
  bson_t specs = BSON_INITIALIZER, spec;
  for (bson_iter_t items = mf_items(collection->indexes); mf_next_document(&items, &spec);)
    if (!mf_is_id_index(&spec) && (!only || mf_equal(only, mf_get_text(&spec, "name"))))
      append_spec(&specs, &spec, collection);
  bool ok = bson_empty(&specs) ||
            mf_write_command(target, collection->target.db,
                             BCON_NEW("createIndexes", BCON_UTF8(collection->target.name),
                                      "indexes", BCON_ARRAY(&specs)),
                             NULL, err);
  bson_destroy(&specs);
  return ok || mf_context(err, "cannot build the indexes of %s",
                          mf_namespace_of(&collection->target).text);
}

static bool conflicts_with_prepared(const mf_collection *collection, const mf_error *err) {
  return collection->target_use == MF_TARGET_KEEP &&
         (err->code == MF_CODE_INDEX_OPTIONS_CONFLICT || err->code == MF_CODE_INDEX_KEY_CONFLICT);
}

bool mf_indexes_build(mf_conn *target, const mf_collection *collection, mf_error *err) {
  if (create_indexes(target, collection, NULL, err))
    return true;
  if (!conflicts_with_prepared(collection, err))
    return false;
  bson_t spec;
  for (bson_iter_t items = mf_items(collection->indexes); mf_next_document(&items, &spec);) {
    const char *name = mf_get_text(&spec, "name");
    if (create_indexes(target, collection, name, err))
      continue;
    if (!conflicts_with_prepared(collection, err))
      return false;
    mf_log(MF_WARNING, "%s keeps its own index in place of the source's %s",
           mf_namespace_of(&collection->target).text, name);
  }
  return true;
}

static bool create(mf_conn *target, const mf_collection *collection, mf_error *err) {
  bson_t *command = BCON_NEW("create", BCON_UTF8(collection->target.name));
  mf_append_portable(command, collection->source.options);
  return mf_write_command(target, collection->target.db, command, NULL, err) ||
         mf_context(err, "cannot create %s", mf_namespace_of(&collection->target).text);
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
  if ((!exists && !implied && !create(target, collection, err)) ||
      (with_indexes && !mf_indexes_build(target, collection, err)) ||
      !mf_describe(target, &collection->target, made, err))
    return false;
  return made->end.options || mf_fail(err, "%s was dropped on the target as soon as it was made",
                                      mf_namespace_of(&collection->target).text);
}
