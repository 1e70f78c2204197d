/* Cutting by _id. The server always does the ordering, so its collation is followed. */
#include "partition.h"

enum {
  SAMPLES_PER_PIECE = 128,
  MOST_SAMPLES = 200000,
  /* Asked for 5% or more of a collection, the server reads and sorts all of it. */
  DOCUMENTS_PER_CHEAP_SAMPLE = 21,
  DOCUMENTS_PER_FULL_SAMPLE = 19,
  MOST_SAMPLED_PARTS = 8,
  LONGEST_WALK_STEP = 1000000,
  USUAL_PAGE_SKIP = 10000,
};
static const int64_t sample_memory = 16 * MF_MB, few_pages_bytes = 64 * MF_MB;

static bson_t *sample_stages(const mf_cutting *cutting, int64_t samples) {
  bson_t *fields = BCON_NEW("_id", BCON_INT32(1));
  if (cutting->settings->source->wire_version >= MF_WIRE_4_4)
    BCON_APPEND(fields, "size", "{", "$bsonSize", "$$ROOT", "}");
  bson_t *stages = bson_new();
  mf_push(stages, BCON_NEW("$sample", "{", "size", BCON_INT64(samples), "}"));
  mf_push(stages, BCON_NEW("$match", BCON_DOCUMENT(cutting->scope)));
  mf_push(stages, BCON_NEW("$project", BCON_DOCUMENT(fields)));
  mf_push(stages, BCON_NEW("$sort", "{", "_id", BCON_INT32(1), "}"));
  bson_destroy(fields);
  return stages;
}

static int64_t weight_of(const bson_t *sample) {
  return mf_max(mf_get_number(sample, "size"), 1);
}

/* Cuts the sorted samples into runs of equal bytes. */
static void cut_evenly(const mf_cutting *cutting, const bson_t *samples, int64_t total) {
  int64_t passed = 0, piece = 0;
  uint32_t count = 0;
  bson_t cuts = BSON_INITIALIZER, sample;
  bson_iter_t id;
  for (bson_iter_t items = mf_items(samples); mf_next_document(&items, &sample);) {
    int64_t reached = passed * cutting->pieces / mf_max(total, 1);
    if (reached > piece && mf_find(&sample, "_id", &id) && mf_range_can_end_at(&id)) {
      bson_append_iter(&cuts, MF_KEY(count++), -1, &id);
      piece = reached;
    }
    passed += weight_of(&sample);
  }
  mf_add_id_ranges(cutting, &cuts);
  bson_destroy(&cuts);
}

/* Adds nothing where a sample is too thin to judge by. */
bool mf_cut_by_sample(const mf_cutting *cutting) {
  int64_t all = cutting->collection->estimated_documents;
  int64_t per_match = mf_clamp(all / mf_max(cutting->documents, 1), 1, MOST_SAMPLES);
  int64_t wanted = mf_min(cutting->pieces * SAMPLES_PER_PIECE * per_match, MOST_SAMPLES);
  /* The cheap way picks among pages, and is far from even where there are few. */
  bool few_pages = cutting->collection->estimated_bytes <= few_pages_bytes && all <= MOST_SAMPLES;
  wanted = few_pages ? mf_clamp(wanted, all / DOCUMENTS_PER_FULL_SAMPLE, all)
                     : mf_min(wanted, all / DOCUMENTS_PER_CHEAP_SAMPLE);
  int64_t enough = cutting->pieces * 8;
  /* A sample is of the whole collection, and so too dear for each of many small parts. */
  bool small_part = cutting->where && per_match > MOST_SAMPLED_PARTS;
  if (cutting->pieces < 2 || small_part || wanted / per_match < enough)
    return true;
  mf_cursor cursor;
  mf_aggregate(&cursor, cutting, sample_stages(cutting, wanted));
  bson_t samples = BSON_INITIALIZER, sample;
  int64_t count = 0, total = 0;
  while (samples.len < sample_memory && mf_cursor_next(&cursor, &sample)) {
    BSON_APPEND_DOCUMENT(&samples, MF_KEY(count), &sample);
    count++;
    total += weight_of(&sample);
  }
  bool ok = mf_cursor_close(&cursor);
  if (ok && count >= enough / 2 && samples.len < sample_memory)
    cut_evenly(cutting, &samples, total);
  bson_destroy(&samples);
  return ok;
}

/* Moves `*last`, a range that is open at its end, on by `skip` documents, to an _id that can end
 * a range. */
static bool step(const mf_cutting *cutting, int64_t skip, bson_t **last, bool *found) {
  enum { CANDIDATES = 8 };
  bson_t *onward = mf_range_query(*last, NULL);
  mf_cursor cursor;
  mf_find_ids(&cursor, cutting, onward, 1, skip, CANDIDATES);
  bson_destroy(onward);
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

static bool walk(const mf_cutting *cutting, int64_t documents, int64_t pieces, int64_t most_skip) {
  bson_t *last = bson_new(), cuts = BSON_INITIALIZER;
  bson_iter_t id;
  bool ok = true, found = true;
  pieces = mf_min(pieces, documents);
  for (int64_t count = 0, at = 0; ok && found && count < pieces - 1; count++) {
    int64_t goal = documents * (count + 1) / pieces;
    for (int64_t skip; ok && found && at < goal; at += skip) {
      skip = mf_min(goal - at, most_skip);
      ok = step(cutting, skip, &last, &found);
    }
    if (ok && found && mf_find(last, "min", &id))
      bson_append_iter(&cuts, MF_KEY(count), -1, &id);
  }
  if (ok)
    mf_add_id_ranges(cutting, &cuts);
  bson_destroy(&cuts);
  bson_destroy(last);
  return ok;
}

bool mf_cut_by_walking(const mf_cutting *cutting) {
  return walk(cutting, cutting->documents, cutting->pieces, LONGEST_WALK_STEP);
}

bool mf_cut_by_pages(const mf_cutting *cutting) {
  const bson_t *asked = cutting->collection->partitioning;
  int64_t documents = cutting->documents;
  if (mf_get_bool(asked, "exact_count") &&
      !mf_count(cutting->source, cutting->collection->source.db, cutting->name.text, cutting->scope,
                0, &documents, cutting->err))
    return false;
  int64_t pieces = mf_get_number(asked, "partitions"), skip = mf_get_number(asked, "max_skip");
  return walk(cutting, documents, pieces ? pieces : cutting->pieces, skip ? skip : USUAL_PAGE_SKIP);
}
