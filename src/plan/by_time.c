/* Cutting by the time at the head of an ObjectId. _ids of other types fall into the open ends. */
#include "partition.h"

enum { SLICES_PER_PIECE = 4, DEEPEST_HALVING = 96 };

/* An ObjectId as a number: seconds, and the eight bytes that follow. */
typedef struct {
  uint32_t seconds;
  uint64_t rest;
} moment;

static bson_oid_t oid_of(moment at) {
  bson_oid_t oid;
  for (int i = 0; i < 4; i++)
    oid.bytes[i] = (uint8_t)(at.seconds >> (24 - 8 * i));
  for (int i = 0; i < 8; i++)
    oid.bytes[4 + i] = (uint8_t)(at.rest >> (56 - 8 * i));
  return oid;
}

static moment moment_of(const bson_oid_t *oid) {
  moment at = {0};
  for (int i = 0; i < 4; i++)
    at.seconds = at.seconds << 8 | oid->bytes[i];
  for (int i = 4; i < 12; i++)
    at.rest = at.rest << 8 | oid->bytes[i];
  return at;
}

static moment just_before(moment at) {
  return (moment){at.seconds - (at.rest == 0), at.rest - 1};
}

/* Both ends are included. */
typedef struct {
  moment first, last;
} span;

static bson_t *query_of(span within) {
  bson_oid_t first = oid_of(within.first), last = oid_of(within.last);
  return BCON_NEW("_id", "{", "$gte", BCON_OID(&first), "$lte", BCON_OID(&last), "}");
}

/* Narrows a span to the _ids that it holds. */
static bool narrow(const mf_cutting *cutting, span *within, bool *holds_any) {
  bson_t *query = query_of(*within), document;
  bool ok = true;
  *holds_any = true;
  for (int direction = 1; ok && *holds_any && direction >= -1; direction -= 2) {
    mf_cursor cursor;
    bson_iter_t id;
    mf_find_ids(&cursor, cutting, query, direction, 0, 1);
    *holds_any = mf_cursor_next(&cursor, &document) && mf_find(&document, "_id", &id) &&
                 BSON_ITER_HOLDS_OID(&id);
    if (*holds_any)
      *(direction > 0 ? &within->first : &within->last) = moment_of(bson_iter_oid(&id));
    ok = mf_cursor_close(&cursor);
  }
  bson_destroy(query);
  return ok;
}

static const span all_time = {{0, 0}, {UINT32_MAX, UINT64_MAX}};

/* One of `count` equal parts of a span, in whole seconds. `count` is at most its seconds. */
static span slice(span whole, int64_t number, int64_t count) {
  int64_t first = whole.first.seconds, seconds = whole.last.seconds - first + 1;
  return (span){{(uint32_t)(first + seconds * number / count), 0},
                {(uint32_t)(first + seconds * (number + 1) / count - 1), UINT64_MAX}};
}

static int64_t slice_count(span whole, int64_t wanted) {
  return mf_min(wanted, (int64_t)whole.last.seconds - whole.first.seconds + 1);
}

typedef struct {
  const mf_cutting *cutting;
  bson_t *cuts;
  uint32_t count;
  int64_t gathered; /* documents since the last cut */
} gathering;

static void cut_at(gathering *state, moment at) {
  bson_oid_t oid = oid_of(at);
  bson_append_oid(state->cuts, MF_KEY(state->count++), -1, &oid);
  state->gathered = 0;
}

/* Above the first, and not above the last. The two must differ. */
static moment middle_of(span within) {
  if (within.first.seconds != within.last.seconds)
    return (moment){within.last.seconds - (within.last.seconds - within.first.seconds) / 2, 0};
  return (moment){within.last.seconds,
                  within.last.rest - (within.last.rest - within.first.rest) / 2};
}

/* Counts a span, halves it while it is too full, and joins the parts into chunks. */
static bool gather(gathering *state, span within, int depth) {
  const mf_cutting *cutting = state->cutting;
  int64_t wanted = mf_max(cutting->documents / cutting->pieces, 2), documents;
  bson_t *in_span = query_of(within), *query = mf_query_both(cutting->scope, in_span);
  bool ok = mf_count(cutting->source, cutting->collection->source.db, cutting->name.text, query,
                     MF_PLANNING_LIMIT_MS, &documents, cutting->err);
  bson_destroy(query);
  bson_destroy(in_span);
  bool too_full = ok && documents > wanted / 2 + 1 && depth < DEEPEST_HALVING;
  span held = within;
  if (!ok || (too_full && !narrow(cutting, &held, &too_full)))
    return false;
  if (too_full && (held.first.seconds != held.last.seconds || held.first.rest != held.last.rest)) {
    moment middle = middle_of(held);
    return gather(state, (span){within.first, just_before(middle)}, depth + 1) &&
           gather(state, (span){middle, within.last}, depth + 1);
  }
  if (documents > 0 && state->gathered + documents / 2 > wanted &&
      state->count + 1 < MF_MOST_CHUNKS)
    cut_at(state, within.first);
  state->gathered += documents;
  return true;
}

static bool cut(const mf_cutting *cutting, bool adjusts) {
  span whole = all_time;
  bool holds_any = false, ok = cutting->pieces < 2 || narrow(cutting, &whole, &holds_any);
  gathering state = {cutting, bson_new(), 0, 0};
  int64_t slices = slice_count(whole, cutting->pieces * (adjusts ? SLICES_PER_PIECE : 1));
  for (int64_t number = 0; ok && holds_any && number < slices; number++) {
    if (adjusts)
      ok = gather(&state, slice(whole, number, slices), 0);
    else if (number > 0)
      cut_at(&state, slice(whole, number, slices).first);
  }
  if (ok)
    mf_add_id_ranges(cutting, state.cuts);
  bson_destroy(state.cuts);
  return ok;
}

bool mf_cut_by_time(const mf_cutting *cutting) {
  return cut(cutting, false);
}

bool mf_cut_by_adjusted_time(const mf_cutting *cutting) {
  return cut(cutting, true);
}
