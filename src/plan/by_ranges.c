/* Cutting at the user's boundaries. A document is regular if each of the fields holds one value of
 * its boundaries' type. Regular documents fall into the ranges, and all others into a last chunk.
 */
#include "partition.h"

typedef struct {
  bson_t *fields, *regular;
  uint32_t columns;
} columns;

static const char *field_at(const columns *on, uint32_t column) {
  return mf_get_text(on->fields, MF_KEY(column));
}

static bson_t *comparing(const columns *on, uint32_t column, const char *operator,
                         const bson_t * boundary) {
  bson_t *query = bson_new(), condition;
  bson_iter_t value;
  BSON_APPEND_DOCUMENT_BEGIN(query, field_at(on, column), &condition);
  if (mf_find(boundary, MF_KEY(column), &value))
    bson_append_iter(&condition, operator, - 1, &value);
  bson_append_document_end(query, &condition);
  return query;
}

/* Takes ownership of the array `parts`. */
static bson_t *joined(const char *operator, bson_t * parts) {
  bson_t *query = BCON_NEW(operator, BCON_ARRAY(parts));
  bson_destroy(parts);
  return query;
}

static bson_t *regular_query(const columns *on, const bson_t *boundary) {
  bson_t *all = bson_new();
  for (uint32_t column = 0; column < on->columns; column++) {
    bson_t *either = bson_new();
    mf_push(either, comparing(on, column, "$lt", boundary));
    mf_push(either, comparing(on, column, "$gte", boundary));
    mf_push(all, joined("$or", either));
    mf_require_single(all, field_at(on, column));
  }
  return joined("$and", all);
}

/* Before the boundary, or else from it on, comparing field by field. */
static bson_t *beside(const columns *on, const bson_t *boundary, bool before) {
  bson_t *ways = bson_new();
  for (uint32_t column = 0; column < on->columns; column++) {
    bson_t *all = bson_new();
    for (uint32_t equal = 0; equal < column; equal++)
      mf_push(all, comparing(on, equal, "$eq", boundary));
    bool last = column + 1 == on->columns;
    mf_push(all, comparing(on, column, before ? "$lt" : last ? "$gte" : "$gt", boundary));
    mf_push(ways, joined("$and", all));
  }
  return joined("$or", ways);
}

static void add_range(const mf_cutting *cutting, const columns *on, const bson_t *from,
                      const bson_t *before, int64_t documents) {
  bson_t *all = bson_new();
  /* The plain bounds on the first field are what an index can serve. */
  if (from) {
    mf_push(all, comparing(on, 0, "$gte", from));
    mf_push(all, beside(on, from, false));
  }
  if (before) {
    mf_push(all, comparing(on, 0, "$lte", before));
    mf_push(all, beside(on, before, true));
  }
  mf_push(all, bson_copy(on->regular));
  bson_t *where = joined("$and", all);
  mf_add_chunk(cutting, MF_CHUNK_ID_RANGE, BCON_NEW("where", BCON_DOCUMENT(where)), documents);
  bson_destroy(where);
}

/* Boundaries of the wrong type leave everything here, so it may need cutting again. */
static bool add_rest(const mf_cutting *cutting, const columns *on, int64_t guess) {
  bson_t *rest = BCON_NEW("$nor", "[", BCON_DOCUMENT(on->regular), "]");
  bson_t *query = mf_query_both(cutting->scope, rest);
  int64_t documents;
  bool counted = mf_count(cutting->source, cutting->collection->source.db, cutting->name.text,
                          query, MF_PLANNING_LIMIT_MS, &documents, cutting->err);
  bool ok = (counted || !cutting->err->retryable) &&
            mf_add_matching(cutting, rest, counted ? documents : guess);
  bson_destroy(query);
  bson_destroy(rest);
  return ok;
}

static bool add_ranges(const mf_cutting *cutting, columns *on, const bson_t *sorted) {
  int64_t share = cutting->documents / (bson_count_keys(sorted) + 1);
  bson_t *from = NULL, boundary;
  for (bson_iter_t items = mf_items(sorted); mf_next_document(&items, &boundary);) {
    if (!on->regular)
      on->regular = regular_query(on, &boundary);
    add_range(cutting, on, from, &boundary, share);
    bson_destroy(from);
    from = bson_copy(&boundary);
  }
  add_range(cutting, on, from, NULL, share);
  bson_destroy(from);
  return add_rest(cutting, on, share);
}

static void add_id_ranges(const mf_cutting *cutting, const bson_t *sorted) {
  bson_t cuts = BSON_INITIALIZER, boundary;
  bson_iter_t items = mf_items(sorted), id;
  for (uint32_t count = 0; mf_next_document(&items, &boundary) && mf_find(&boundary, "0", &id);)
    bson_append_iter(&cuts, MF_KEY(count++), -1, &id);
  mf_add_id_ranges(cutting, &cuts);
  bson_destroy(&cuts);
}

/* Only the server knows the order under the collection's collation. An empty collection gives none.
 */
static bool sort_boundaries(const mf_cutting *cutting, bson_t *sorted) {
  bson_t boundaries, *stages = bson_new(), result, boundary;
  mf_get_document(cutting->collection->partitioning, "boundaries", &boundaries);
  mf_push(stages, BCON_NEW("$limit", BCON_INT32(1)));
  mf_push(stages,
          BCON_NEW("$project", "{", "at", "{", "$literal", BCON_ARRAY(&boundaries), "}", "}"));
  mf_push(stages, BCON_NEW("$unwind", "$at"));
  mf_push(stages, BCON_NEW("$group", "{", "_id", "$at", "}"));
  mf_push(stages, BCON_NEW("$sort", "{", "_id", BCON_INT32(1), "}"));
  mf_cursor cursor;
  mf_aggregate(&cursor, cutting, stages);
  for (uint32_t count = 0; mf_cursor_next(&cursor, &result); count++)
    if (mf_get_document(&result, "_id", &boundary))
      BSON_APPEND_DOCUMENT(sorted, MF_KEY(count), &boundary);
  return mf_cursor_close(&cursor);
}

bool mf_cut_by_ranges(const mf_cutting *cutting) {
  bson_t fields, sorted = BSON_INITIALIZER;
  mf_get_document(cutting->collection->partitioning, "fields", &fields);
  columns on = {&fields, NULL, bson_count_keys(&fields)};
  bool ok = sort_boundaries(cutting, &sorted);
  if (ok && on.columns == 1 && mf_equal(field_at(&on, 0), "_id"))
    add_id_ranges(cutting, &sorted);
  else if (ok && !bson_empty(&sorted))
    ok = add_ranges(cutting, &on, &sorted);
  bson_destroy(on.regular);
  bson_destroy(&sorted);
  return ok;
}
