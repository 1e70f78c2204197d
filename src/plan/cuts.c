/* Where to cut a collection. The server always does the ordering, so its collation is followed. */
#include "internal.h"

enum {
  SAMPLES_PER_CHUNK = 128,
  MOST_SAMPLES = 200000,
  SAMPLE_LIMIT_MS = 20000,
  STEP_LIMIT_MS = 20000,
  /* Asked for 5% or more of a collection, the server reads and sorts all of it. */
  DOCUMENTS_PER_CHEAP_SAMPLE = 21,
};
static const int64_t sample_memory = 16 * MF_MB;

static bson_t *sample_command(const mf_server *server, const mf_collection *collection,
                              int64_t samples) {
  bson_t *filter = mf_query_both(collection->filter, NULL);
  bson_t *fields = BCON_NEW("_id", BCON_INT32(1));
  if (server->wire_version >= MF_WIRE_4_4)
    BCON_APPEND(fields, "size", "{", "$bsonSize", "$$ROOT", "}");
  mf_namespace name = mf_data_name(collection, &collection->source);
  /* clang-format off */
  bson_t *command = BCON_NEW(
      "aggregate", BCON_UTF8(name.text),
      "pipeline", "[",
        "{", "$sample", "{", "size", BCON_INT64(samples), "}", "}",
        "{", "$match", BCON_DOCUMENT(filter), "}",
        "{", "$project", BCON_DOCUMENT(fields), "}",
        "{", "$sort", "{", "_id", BCON_INT32(1), "}", "}",
      "]",
      "cursor", "{", "batchSize", BCON_INT32(10000), "}",
      "allowDiskUse", BCON_BOOL(true),
      "maxTimeMS", BCON_INT32(SAMPLE_LIMIT_MS));
  /* clang-format on */
  bson_destroy(fields);
  bson_destroy(filter);
  return command;
}

static int64_t weight_of(const bson_t *sample) {
  return mf_max(mf_get_number(sample, "size"), 1);
}

/* Cuts the sorted samples into runs of equal bytes. */
static void cut_evenly(const bson_t *samples, int64_t total, int64_t pieces, bson_t *cuts) {
  int64_t passed = 0, piece = 0;
  uint32_t count = 0;
  bson_t sample;
  bson_iter_t id;
  for (bson_iter_t items = mf_items(samples); mf_next_document(&items, &sample);) {
    int64_t reached = passed * pieces / mf_max(total, 1);
    if (reached > piece && mf_find(&sample, "_id", &id) && mf_range_can_end_at(&id)) {
      bson_append_iter(cuts, MF_KEY(count++), -1, &id);
      piece = reached;
    }
    passed += weight_of(&sample);
  }
}

/* Leaves `cuts` empty where a sample is too thin to judge by. */
static bool cut_by_sample(mf_conn *source, const mf_server *server, const mf_collection *collection,
                          const mf_split *size, int64_t pieces, bson_t *cuts, mf_error *err) {
  int64_t all = collection->estimated_documents;
  int64_t per_match = mf_clamp(all / mf_max(size->documents, 1), 1, MOST_SAMPLES);
  int64_t wanted = mf_min(pieces * SAMPLES_PER_CHUNK * per_match,
                          mf_min(all / DOCUMENTS_PER_CHEAP_SAMPLE, MOST_SAMPLES));
  int64_t enough = pieces * 8;
  if (wanted / per_match < enough)
    return true;
  mf_cursor cursor;
  mf_cursor_open(&cursor, source, collection->source.db, sample_command(server, collection, wanted),
                 err);
  cursor.batch_size = 10000;
  bson_t samples = BSON_INITIALIZER, sample;
  int64_t count = 0, total = 0;
  while (samples.len < sample_memory && mf_cursor_next(&cursor, &sample)) {
    BSON_APPEND_DOCUMENT(&samples, MF_KEY(count), &sample);
    count++;
    total += weight_of(&sample);
  }
  bool ok = mf_cursor_close(&cursor);
  if (ok && count >= enough / 2 && samples.len < sample_memory)
    cut_evenly(&samples, total, pieces, cuts);
  bson_destroy(&samples);
  return ok;
}

/* Finds the first _id that can end a range, `skip` documents after `*last`, and moves `*last` to
 * it. `*last` is {min: _id}, or empty at the start. */
static bool step(mf_conn *source, const mf_collection *collection, int64_t skip, bson_t **last,
                 bool *found, mf_error *err) {
  mf_namespace name = mf_data_name(collection, &collection->source);
  bson_t *query = mf_range_query(*last, collection->filter);
  /* clang-format off */
  bson_t *command = BCON_NEW(
      "find", BCON_UTF8(name.text),
      "filter", BCON_DOCUMENT(query),
      "projection", "{", "_id", BCON_INT32(1), "}",
      "sort", "{", "_id", BCON_INT32(1), "}",
      "skip", BCON_INT64(skip),
      "limit", BCON_INT32(8),
      "maxTimeMS", BCON_INT32(STEP_LIMIT_MS));
  /* clang-format on */
  bson_destroy(query);
  mf_cursor cursor;
  mf_cursor_open(&cursor, source, collection->source.db, command, err);
  bson_t document;
  bson_iter_t id;
  for (*found = false; !*found && mf_cursor_next(&cursor, &document);)
    *found = mf_find(&document, "_id", &id) && mf_range_can_end_at(&id);
  if (*found) {
    bson_destroy(*last);
    *last = mf_range_new(&id, NULL);
  }
  return mf_cursor_close(&cursor);
}

static bool cut_by_walking(mf_conn *source, const mf_collection *collection, int64_t skip,
                           int64_t pieces, bson_t *cuts, mf_error *err) {
  bson_t *last = bson_new();
  bson_iter_t id;
  bool ok = true, found = true;
  for (int64_t count = 0; ok && found && count < pieces - 1; count++) {
    ok = step(source, collection, skip, &last, &found, err);
    if (found && mf_find(last, "min", &id))
      bson_append_iter(cuts, MF_KEY(count), -1, &id);
  }
  bson_destroy(last);
  return ok;
}

/* A lasting fault in planning costs only balance: fewer cuts still cover everything. */
static bool carry_on(const mf_collection *collection, const char *method, const mf_error *err) {
  if (!err->retryable)
    mf_log(MF_INFO, "%s: gave up splitting by %s, as %s", mf_namespace_of(&collection->source).text,
           method, err->message);
  return !err->retryable;
}

bool mf_find_cuts(mf_conn *source, const mf_server *server, const mf_collection *collection,
                  const mf_split *size, int64_t pieces, bson_t *cuts, mf_error *err) {
  if (!cut_by_sample(source, server, collection, size, pieces, cuts, err) &&
      !carry_on(collection, "a sample", err))
    return false;
  int64_t skip = (size->documents + pieces - 1) / pieces;
  return !bson_empty(cuts) ||
         cut_by_walking(source, collection, mf_max(skip, 1), pieces, cuts, err) ||
         carry_on(collection, "walking the _id index", err);
}
