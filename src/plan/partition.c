/* What the partitioners share, and the order in which they are tried. */
#include "partition.h"

enum { MOST_QUERY_BYTES = 16 * 1024 * 1024 };

void mf_add_chunk(const mf_cutting *cutting, mf_chunk_kind kind, bson_t *bounds,
                  int64_t documents) {
  mf_split *split = cutting->split;
  if (cutting->where)
    BSON_APPEND_DOCUMENT(bounds, "where", cutting->where);
  mf_chunk *chunk = MF_PUSH(split->chunks, split->count);
  chunk->number = (int64_t)split->count - 1;
  chunk->kind = kind;
  chunk->bounds = bounds;
  chunk->weight = mf_max(documents * (split->bytes / mf_max(split->documents, 1)), 1);
}

void mf_add_id_ranges(const mf_cutting *cutting, const bson_t *cuts) {
  int64_t count = (int64_t)bson_count_keys(cuts) + 1;
  bson_iter_t max = mf_items(cuts), min = max;
  for (int64_t number = 0; count > 1 && number < count; number++, min = max) {
    bool has_max = bson_iter_next(&max);
    mf_add_chunk(cutting, MF_CHUNK_ID_RANGE,
                 mf_range_new(number > 0 ? &min : NULL, has_max ? &max : NULL),
                 mf_max(cutting->documents / count, 1));
  }
}

void mf_find_ids(mf_cursor *cursor, const mf_cutting *cutting, const bson_t *query, int direction,
                 int64_t skip, int64_t limit) {
  bson_t *filter = mf_query_both(cutting->scope, query);
  /* clang-format off */
  bson_t *command = BCON_NEW(
      "find", BCON_UTF8(cutting->name.text),
      "filter", BCON_DOCUMENT(filter),
      "projection", "{", "_id", BCON_INT32(1), "}",
      "sort", "{", "_id", BCON_INT32(direction), "}",
      "skip", BCON_INT64(skip),
      "limit", BCON_INT64(limit),
      "maxTimeMS", BCON_INT32(MF_PLANNING_LIMIT_MS));
  /* clang-format on */
  bson_destroy(filter);
  mf_cursor_open(cursor, cutting->source, cutting->collection->source.db, command, cutting->err);
}

void mf_aggregate(mf_cursor *cursor, const mf_cutting *cutting, bson_t *stages) {
  mf_cursor_aggregate(cursor, cutting->source, cutting->collection->source.db, cutting->name.text,
                      stages, MF_PLANNING_LIMIT_MS, cutting->err);
}

/* An array anywhere on the path lets a document match several values. */
void mf_require_single(bson_t *all, const char *field) {
  for (const char *end = field; *end; end += *end == '.') {
    end += strcspn(end, ".");
    char *path = bson_strndup(field, (size_t)(end - field));
    mf_push(all, BCON_NEW(path, "{", "$not", "{", "$type", BCON_INT32(BSON_TYPE_ARRAY), "}", "}"));
    bson_free(path);
  }
}

/* A lasting fault in planning costs only balance, since the next method covers everything too. */
static bool attempt(const mf_cutting *cutting, mf_partitioner *cut, const char *method) {
  mf_split *split = cutting->split;
  size_t before = split->count;
  if (cut(cutting)) {
    split->method = split->count > before ? method : split->method;
    return true;
  }
  while (split->count > before)
    bson_destroy(split->chunks[--split->count].bounds);
  if (!cutting->err->retryable)
    mf_log(MF_INFO, "%s: gave up splitting by %s, as %s",
           mf_namespace_of(&cutting->collection->source).text, method, cutting->err->message);
  return !cutting->err->retryable;
}

static bool cut_by_id(const mf_cutting *cutting) {
  size_t before = cutting->split->count;
  if (!attempt(cutting, mf_cut_by_sample, "sample") ||
      (cutting->split->count == before && !attempt(cutting, mf_cut_by_walking, "pagination")))
    return false;
  if (cutting->split->count == before)
    mf_add_chunk(cutting, MF_CHUNK_ID_RANGE, bson_new(), cutting->documents);
  return true;
}

bool mf_add_matching(const mf_cutting *cutting, const bson_t *where, int64_t documents) {
  bson_t *scope = mf_query_both(cutting->scope, where);
  mf_cutting part = *cutting;
  part.where = where;
  part.scope = scope;
  part.documents = documents;
  int64_t whole = mf_max(cutting->documents, 1);
  part.pieces = mf_clamp((documents * cutting->pieces + whole / 2) / whole, 1, cutting->pieces);
  /* Each chunk carries its own copy of the query. */
  part.pieces = mf_clamp(MOST_QUERY_BYTES / where->len, 1, part.pieces);
  bool ok = cut_by_id(&part);
  bson_destroy(scope);
  return ok;
}

bool mf_partition(const mf_cutting *cutting) {
  static const struct {
    const char *name, *method;
    mf_partitioner *cut;
  } named[] = {
      {"auto", "natural order", mf_cut_naturally},
      {"time", "time", mf_cut_by_time},
      {"adjusted-time", "adjusted-time", mf_cut_by_adjusted_time},
      {"pagination", "pagination", mf_cut_by_pages},
      {"ranges", "ranges", mf_cut_by_ranges},
      {"field", "field", mf_cut_by_field},
  };
  const char *asked = mf_get_text(cutting->collection->partitioning, "name");
  for (size_t i = 0; i < MF_LENGTH(named); i++)
    if (mf_equal(named[i].name, asked ? asked : "auto") &&
        !attempt(cutting, named[i].cut, named[i].method))
      return false;
  return cutting->split->count > 0 || cut_by_id(cutting);
}
