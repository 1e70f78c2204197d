/* Runs steps as pools allow. All state changes here, on the loop, and is saved before the work
 * that depends on it starts. */
#include "work.h"

static void (*const starters[MF_STEP_COUNT])(mf_work *work) = {
    [MF_RESTORE] = mf_restore_step_start, [MF_DUMP] = mf_dump_step_start,
    [MF_DRIVE] = mf_drive_start,          [MF_DRIVE_TINY] = mf_drive_start,
    [MF_INDEX] = mf_index_start,          [MF_PREPARE] = mf_prepare_start,
};

enum { PATROL_MS = 100 };

static void dispatch(uv_idle_t *dispatcher);

/* Waits for the loop's turn to end, so that many changes share one commit. */
void mf_dispatch_soon(mf_copy *copy) {
  uv_idle_start(&copy->dispatcher, dispatch);
}

int64_t mf_work_rank(const mf_work *work) {
  return work->collection->position * (INT64_C(1) << 24) + work->chunk.number;
}

bool mf_is_tiny_collection(const mf_collection *collection) {
  return mf_equal(collection->driver_reason, mf_reason_tiny);
}

mf_level mf_log_level_of(const mf_collection *collection) {
  return mf_is_tiny_collection(collection) ? MF_DEBUG : MF_INFO;
}

static void enqueue(mf_work *work, mf_step_kind step) {
  /* A tiny collection's time goes in waiting, so many more of those run at once. */
  if (step == MF_DRIVE && mf_is_tiny_collection(work->collection))
    step = MF_DRIVE_TINY;
  work->step = step;
  mf_pool_add(&work->copy->pools[step], mf_work_rank(work), work);
  mf_dispatch_soon(work->copy);
}

static mf_work *new_work(mf_copy *copy, mf_collection *collection) {
  mf_work *work = bson_malloc0(sizeof *work);
  work->copy = copy;
  work->collection = collection;
  copy->tracks[collection->position].works++;
  return work;
}

static void leave_spool(mf_work *work) {
  mf_spool_release(work->copy->setup.spool, work->spooled);
  work->spooled = NULL;
}

static void free_work(mf_work *work) {
  leave_spool(work);
  bson_destroy(work->chunk.bounds);
  bson_free(work);
}

static mf_work *take(mf_copy *copy, mf_step_kind step) {
  mf_work *work = mf_pool_take(&copy->pools[step]);
  work->began_ms = mf_steady_ms();
  work->gauge.bytes = work->gauge.documents = 0;
  work->gauge.doing = MF_AT_WORK;
  work->next = copy->running;
  copy->running = work;
  return work;
}

static void leave_pool(mf_work *work) {
  mf_work **link = &work->copy->running;
  while (*link != work)
    link = &(*link)->next;
  *link = work->next;
  mf_replace(&work->fault, NULL);
  mf_pool_release(&work->copy->pools[work->step]);
  mf_dispatch_soon(work->copy);
}

void mf_work_finish(mf_work *work) {
  mf_copy *copy = work->copy;
  mf_collection *collection = work->collection;
  mf_track *track = &copy->tracks[collection->position];
  leave_pool(work);
  free_work(work);
  if (--track->works > 0 || collection->error)
    return;
  if (track->needs_new_chunks) {
    track->needs_new_chunks = false;
    enqueue(new_work(copy, collection), MF_PREPARE);
  }
}

void mf_work_pass_on(mf_work *work, mf_step_kind next) {
  leave_pool(work);
  if (next != MF_RESTORE)
    leave_spool(work);
  enqueue(work, next);
}

static void count_as_copied(mf_copy *copy) {
  if (--copy->uncopied > 0)
    return;
  copy->setup.job->state = MF_JOB_INDEXING;
  mf_store_put_job(copy->setup.store, copy->setup.job);
}

static bool queue_index_builds(mf_copy *copy, mf_collection *collection) {
  int64_t builds = mf_builds_after_copy(copy, collection);
  copy->tracks[collection->position].builds = builds;
  for (int64_t number = 0; number < builds; number++) {
    mf_work *work = new_work(copy, collection);
    work->chunk.number = number;
    enqueue(work, MF_INDEX);
  }
  return builds > 0;
}

void mf_copy_advance(mf_copy *copy, mf_collection *collection, mf_stage stage) {
  if (stage == MF_STAGE_COPYING && collection->totals.chunks_done == collection->totals.chunks)
    stage = MF_STAGE_INDEXING;
  if (stage == MF_STAGE_INDEXING) {
    count_as_copied(copy);
    if (!queue_index_builds(copy, collection))
      stage = MF_STAGE_DONE;
  }
  collection->stage = stage;
  mf_store_put_collection(copy->setup.store, collection);
  if (stage == MF_STAGE_DONE)
    mf_log(mf_log_level_of(collection), "%s: %s %s", mf_namespace_of(&collection->source).text,
           copy->setup.job->simulated ? "read" : "copied",
           mf_noun_label(collection->totals.done.documents, "document").text);
}

void mf_work_save_chunk(mf_work *work, const mf_chunk *before) {
  mf_totals_add(&work->collection->totals, before, -1);
  mf_totals_add(&work->collection->totals, &work->chunk, 1);
  mf_store_put_chunk(work->copy->setup.store, work->collection, &work->chunk);
}

void mf_work_finish_chunk(mf_work *work, const mf_tally *tally) {
  mf_collection *collection = work->collection;
  mf_chunk before = work->chunk;
  work->chunk.state = MF_CHUNK_DONE;
  work->chunk.tally = *tally;
  mf_work_save_chunk(work, &before);
  mf_log(MF_DEBUG, "%s: chunk %" PRId64 " is done, with %s through the %s",
         mf_namespace_of(&collection->source).text, before.number + 1,
         mf_noun_label(tally->documents, "document").text,
         before.route == MF_ROUTE_TOOLS ? "tools" : "driver");
  if (collection->totals.chunks_done == collection->totals.chunks)
    mf_copy_advance(work->copy, collection, MF_STAGE_INDEXING);
  mf_work_finish(work);
}

void mf_copy_add_chunk(mf_copy *copy, mf_collection *collection, mf_chunk *chunk) {
  mf_work *work = new_work(copy, collection);
  work->chunk = *chunk;
  chunk->bounds = NULL;
  /* Only the driver can finish a chunk of which some may be written. */
  bool fresh = chunk->route == MF_ROUTE_TOOLS && chunk->state == MF_CHUNK_UNTOUCHED;
  enqueue(work, fresh ? MF_DUMP : MF_DRIVE);
}

bool mf_work_is_abandoned(const mf_work *work) {
  return work->collection->error || work->copy->tracks[work->collection->position].needs_new_chunks;
}

static void mark_touched(mf_work *work) {
  mf_chunk before = work->chunk;
  work->chunk.repeated = before.state == MF_CHUNK_TOUCHED;
  work->chunk.state = MF_CHUNK_TOUCHED;
  work->chunk.route = work->step == MF_RESTORE ? MF_ROUTE_TOOLS : MF_ROUTE_DRIVER;
  mf_work_save_chunk(work, &before);
}

/* A chunk that is being dumped counts as running, so a hold sees it restored, unless restores fail.
 */
static bool is_held(const mf_copy *copy, mf_step_kind step) {
  return copy->failed || (copy->hold && (step != MF_RESTORE || copy->restore_failed_in_hold));
}

static const char *why_not_now(mf_work *work) {
  if (work->step == MF_DUMP)
    return mf_dump_admit(work);
  /* Each restore that fails leaves its chunk to the driver. */
  return work->step == MF_RESTORE && mf_copy_waits_for_server(work->copy)
             ? "a server is being waited for"
             : NULL;
}

typedef struct {
  mf_work **items;
  size_t count;
} work_list;

static void admit(mf_copy *copy, mf_step_kind step, work_list *starting) {
  copy->holds_back[step] = is_held(copy, step) ? copy->hold : NULL;
  for (mf_work *work; !is_held(copy, step) && (work = mf_pool_peek(&copy->pools[step]));) {
    if (mf_work_is_abandoned(work)) {
      mf_work_finish(take(copy, step));
      continue;
    }
    copy->holds_back[step] = why_not_now(work);
    if (copy->holds_back[step])
      return;
    *MF_PUSH(starting->items, starting->count) = take(copy, step);
    if (work->chunk.bounds && step != MF_DUMP)
      mark_touched(work);
  }
}

bool mf_copy_is_at_rest(const mf_copy *copy) {
  for (int step = 0; step < MF_STEP_COUNT; step++)
    if (!is_held(copy, step) && copy->pools[step].waiting > 0)
      return false;
  return !copy->running;
}

static bool has_ended(const mf_copy *copy) {
  size_t waiting = 0;
  for (int step = 0; step < MF_STEP_COUNT; step++)
    waiting += copy->pools[step].waiting;
  return mf_copy_is_at_rest(copy) && (waiting == 0 || copy->failed || copy->pausing);
}

static void dispatch(uv_idle_t *dispatcher) {
  mf_copy *copy = dispatcher->data;
  mf_wake_delayed(copy);
  uv_idle_stop(dispatcher);
  mf_workers_adapt(copy);
  work_list starting = {0};
  for (int step = 0; step < MF_STEP_COUNT; step++)
    admit(copy, step, &starting);
  mf_error err;
  if (!mf_store_commit(copy->setup.store, &err))
    mf_copy_stop(copy, &err);
  for (size_t i = 0; i < starting.count; i++)
    (copy->failed ? mf_work_finish : starters[starting.items[i]->step])(starting.items[i]);
  bson_free(starting.items);
  copy->idle = has_ended(copy);
  if (copy->idle)
    uv_stop(dispatcher->loop);
}

static void patrol(uv_timer_t *timer) {
  mf_copy *copy = timer->data;
  mf_wake_delayed(copy);
  for (mf_work *work = copy->running; work; work = work->next)
    if (work->transfer)
      mf_tool_patrol(work);
}

static void take_up(mf_copy *copy, mf_collection *collection) {
  mf_replace(&collection->error, NULL);
  /* A recovery leaves a collection without chunks if the snapshot is from before its split. */
  if (collection->stage == MF_STAGE_WAITING ||
      (collection->stage == MF_STAGE_COPYING && collection->totals.chunks == 0)) {
    enqueue(new_work(copy, collection), MF_PREPARE);
    mf_store_put_collection(copy->setup.store, collection);
    return;
  }
  mf_chunk *chunks = NULL;
  size_t count = 0;
  mf_error err;
  if (!mf_store_load_chunks(copy->setup.store, collection, &chunks, &count, &err))
    mf_copy_stop(copy, &err);
  for (size_t i = 0; i < count; i++)
    mf_copy_add_chunk(copy, collection, &chunks[i]);
  mf_chunks_free(chunks, count);
  mf_copy_advance(copy, collection, MF_STAGE_COPYING);
}

bool mf_copy_needs_tools(const mf_job *job) {
  for (size_t i = 0; i < job->count; i++)
    if (job->collections[i].stage < MF_STAGE_INDEXING && !job->collections[i].driver_reason)
      return true;
  return false;
}

void mf_copy_hold(mf_copy *copy, const char *why) {
  if (copy->pausing || copy->hold == why)
    return;
  copy->hold = why;
  copy->restore_failed_in_hold = false;
  mf_dispatch_soon(copy);
}

void mf_copy_pause(mf_copy *copy) {
  mf_copy_hold(copy, "the job is pausing");
  copy->pausing = true;
}

mf_copy *mf_copy_new(const mf_copy_setup *setup) {
  mf_copy *copy = bson_malloc0(sizeof *copy);
  copy->setup = *setup;
  copy->tracks = bson_malloc0(setup->job->count * sizeof(mf_track));
  uv_idle_init(setup->loop, &copy->dispatcher);
  uv_timer_init(setup->loop, &copy->patrol);
  copy->dispatcher.data = copy->patrol.data = copy;
  uv_timer_start(&copy->patrol, patrol, PATROL_MS, PATROL_MS);
  mf_workers_choose(copy);
  mf_dispatch_soon(copy);
  return copy;
}

static void free_unstarted(mf_copy *copy) {
  for (int step = 0; step < MF_STEP_COUNT; step++) {
    while (copy->pools[step].waiting > 0)
      free_work(mf_pool_take(&copy->pools[step]));
    mf_pool_clear(&copy->pools[step]);
  }
}

static void free_copy(uv_handle_t *dispatcher) {
  mf_copy *copy = dispatcher->data;
  MF_FREE(copy->tracks, copy);
}

static void close_dispatcher(uv_handle_t *timer) {
  mf_copy *copy = timer->data;
  uv_close((uv_handle_t *)&copy->dispatcher, free_copy);
}

bool mf_copy_run(mf_copy *copy, mf_error *err) {
  mf_job *job = copy->setup.job;
  for (size_t i = 0; i < job->count; i++)
    copy->uncopied += job->collections[i].stage != MF_STAGE_DONE;
  for (size_t i = 0; i < job->count; i++)
    if (job->collections[i].stage != MF_STAGE_DONE)
      take_up(copy, &job->collections[i]);
  while (!copy->idle)
    uv_run(copy->setup.loop, UV_RUN_DEFAULT);
  free_unstarted(copy);
  mf_conveyor_free(copy->conveyor);
  mf_throttle_free(copy->throttle);
  *err = copy->failure;
  bool ok = !copy->failed;
  uv_idle_stop(&copy->dispatcher);
  uv_close((uv_handle_t *)&copy->patrol, close_dispatcher);
  return ok;
}
