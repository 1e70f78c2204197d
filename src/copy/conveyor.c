#include "conveyor.h"

/* On its way out a page is copied into a command, by libmongoc again, and twice more to be
 * compressed. One copy is spare, for the sink's second look. */
enum { COPIES = 3, COPIES_TO_COMPRESS = 2 };

typedef struct parcel parcel;
struct parcel {
  mf_page page;
  mf_lane *lane;
  parcel *next;
};

struct mf_conveyor {
  const mf_uri *target;
  uv_mutex_t mutex; /* guards all below, and the lanes */
  uv_cond_t for_writers, for_readers;
  int64_t budget, copies;
  int64_t read, copied; /* bytes that readers have reserved, and that writers have */
  parcel *first, **end;
  int64_t queued, writing;
  mf_pacer pacer;
  uv_thread_t threads[MF_MOST_WRITERS];
  int64_t thread_count;
  bool closing;
};

/* Two writers in one chunk contend for the same pages of the target's index, so that is the second
 * choice. An ordered lane has one page written at a time. */
static parcel **find_next(mf_conveyor *conveyor) {
  parcel **second = NULL, **link = &conveyor->first;
  for (; *link && (*link)->lane->writing > 0; link = &(*link)->next)
    if (!second && !(*link)->lane->sink.ordered)
      second = link;
  return *link || !second ? link : second;
}

static parcel *take_parcel(mf_conveyor *conveyor) {
  if (conveyor->writing >= conveyor->pacer.writers)
    return NULL;
  parcel **link = find_next(conveyor);
  parcel *taken = *link;
  int64_t copies = taken ? taken->page.length * conveyor->copies : 0;
  if (!taken ||
      (conveyor->writing > 0 && conveyor->read + conveyor->copied + copies > conveyor->budget))
    return NULL;
  conveyor->copied += copies;
  *link = taken->next;
  conveyor->end = *link ? conveyor->end : link;
  conveyor->queued--;
  conveyor->writing++;
  taken->lane->writing++;
  return taken;
}

static void note_pace(mf_conveyor *conveyor, const mf_page *page) {
  int64_t before = conveyor->pacer.writers;
  mf_pacer_note(&conveyor->pacer, mf_steady_ms(), mf_effort(page->length, page->count),
                conveyor->queued == 0);
  if (conveyor->pacer.writers != before)
    mf_log(MF_DEBUG, "now using %s", mf_noun_label(conveyor->pacer.writers, "writer").text);
}

/* Called and returns with the mutex held. */
static void deliver(mf_conveyor *conveyor, parcel *taken, mf_conn *conn) {
  mf_lane *lane = taken->lane;
  mf_sink sink = lane->sink;
  sink.conn = conn;
  sink.existing = 0;
  bool skipped = lane->failed;
  uv_cond_broadcast(&conveyor->for_readers);
  uv_mutex_unlock(&conveyor->mutex);

  mf_error err;
  bool ok = skipped || mf_sink_write(&sink, &taken->page, &err);
  bson_free(taken->page.block);
  mf_conn_close_if_faulty(conn);

  uv_mutex_lock(&conveyor->mutex);
  if (!ok && !lane->failed)
    lane->err = err;
  lane->failed |= !ok;
  lane->sink.existing += sink.existing;
  lane->sink.expects_existing = sink.expects_existing;
  lane->pending--;
  lane->writing--;
  conveyor->writing--;
  conveyor->read -= taken->page.length;
  conveyor->copied -= taken->page.length * conveyor->copies;
  if (!lane->failed)
    note_pace(conveyor, &taken->page);
  bson_free(taken);
  uv_cond_broadcast(&conveyor->for_readers);
  uv_cond_broadcast(&conveyor->for_writers);
}

static void run_writer(void *argument) {
  mf_conveyor *conveyor = argument;
  mf_conn conn = {.uri = conveyor->target};
  uv_mutex_lock(&conveyor->mutex);
  while (!conveyor->closing) {
    parcel *taken = take_parcel(conveyor);
    if (taken)
      deliver(conveyor, taken, &conn);
    else
      uv_cond_wait(&conveyor->for_writers, &conveyor->mutex);
  }
  uv_mutex_unlock(&conveyor->mutex);
  mf_conn_close(&conn);
}

mf_conveyor *mf_conveyor_new(const mf_uri *target, int64_t memory, const mf_pacer *pacer) {
  mf_conveyor *conveyor = bson_malloc0(sizeof *conveyor);
  conveyor->target = target;
  conveyor->budget = memory;
  conveyor->copies = COPIES + (target && target->compressors ? COPIES_TO_COMPRESS : 0);
  conveyor->end = &conveyor->first;
  conveyor->pacer = *pacer;
  BSON_ASSERT(uv_mutex_init(&conveyor->mutex) == 0);
  BSON_ASSERT(uv_cond_init(&conveyor->for_writers) == 0);
  BSON_ASSERT(uv_cond_init(&conveyor->for_readers) == 0);
  return conveyor;
}

void mf_conveyor_free(mf_conveyor *conveyor) {
  uv_mutex_lock(&conveyor->mutex);
  conveyor->closing = true;
  uv_cond_broadcast(&conveyor->for_writers);
  uv_mutex_unlock(&conveyor->mutex);
  for (int64_t i = 0; i < conveyor->thread_count; i++)
    uv_thread_join(&conveyor->threads[i]);
  uv_cond_destroy(&conveyor->for_readers);
  uv_cond_destroy(&conveyor->for_writers);
  uv_mutex_destroy(&conveyor->mutex);
  bson_free(conveyor);
}

void mf_conveyor_fix_writers(mf_conveyor *conveyor, int64_t writers) {
  uv_mutex_lock(&conveyor->mutex);
  conveyor->pacer = (mf_pacer){.writers = writers, .fixed = true};
  uv_cond_broadcast(&conveyor->for_writers);
  uv_cond_broadcast(&conveyor->for_readers);
  uv_mutex_unlock(&conveyor->mutex);
}

int64_t mf_conveyor_writers(mf_conveyor *conveyor, int64_t *writing, int64_t *queued) {
  uv_mutex_lock(&conveyor->mutex);
  int64_t writers = conveyor->pacer.writers;
  *writing = conveyor->writing;
  *queued = conveyor->queued;
  uv_mutex_unlock(&conveyor->mutex);
  return writers;
}

int64_t mf_conveyor_readers(mf_conveyor *conveyor) {
  uv_mutex_lock(&conveyor->mutex);
  int64_t readers = conveyor->pacer.writers / 3 + conveyor->pacer.extra_readers;
  uv_mutex_unlock(&conveyor->mutex);
  return readers;
}

void mf_conveyor_reserve(mf_conveyor *conveyor, int64_t bytes) {
  uv_mutex_lock(&conveyor->mutex);
  /* Room is always left for one writer with the largest page, so that memory is always given back.
   */
  int64_t for_writer = MF_LARGEST_PAGE * conveyor->copies;
  while (conveyor->read > 0 &&
         conveyor->read + bytes + mf_max(conveyor->copied, for_writer) > conveyor->budget)
    uv_cond_wait(&conveyor->for_readers, &conveyor->mutex);
  conveyor->read += bytes;
  uv_mutex_unlock(&conveyor->mutex);
}

void mf_conveyor_refund(mf_conveyor *conveyor, int64_t bytes) {
  uv_mutex_lock(&conveyor->mutex);
  conveyor->read -= bytes;
  uv_cond_broadcast(&conveyor->for_writers);
  uv_cond_broadcast(&conveyor->for_readers);
  uv_mutex_unlock(&conveyor->mutex);
}

/* A short queue is enough to keep the writers busy, and an ordered lane must not fill it. */
static bool has_room(const mf_conveyor *conveyor, const mf_lane *lane) {
  return lane->pending < 2 ||
         (!lane->sink.ordered && conveyor->queued <= conveyor->pacer.writers / 2);
}

bool mf_conveyor_send(mf_conveyor *conveyor, mf_lane *lane, const mf_page *page) {
  parcel *sent = bson_malloc(sizeof *sent);
  *sent = (parcel){*page, lane, NULL};
  uv_mutex_lock(&conveyor->mutex);
  while (!has_room(conveyor, lane))
    uv_cond_wait(&conveyor->for_readers, &conveyor->mutex);
  *conveyor->end = sent;
  conveyor->end = &sent->next;
  conveyor->queued++;
  lane->pending++;
  while (conveyor->thread_count <
         mf_min(conveyor->pacer.writers, conveyor->queued + conveyor->writing))
    BSON_ASSERT(
        uv_thread_create(&conveyor->threads[conveyor->thread_count++], run_writer, conveyor) == 0);
  uv_cond_signal(&conveyor->for_writers);
  bool ok = !lane->failed;
  uv_mutex_unlock(&conveyor->mutex);
  return ok;
}

bool mf_conveyor_drain(mf_conveyor *conveyor, mf_lane *lane) {
  uv_mutex_lock(&conveyor->mutex);
  while (lane->pending > 0)
    uv_cond_wait(&conveyor->for_readers, &conveyor->mutex);
  uv_mutex_unlock(&conveyor->mutex);
  return !lane->failed;
}
