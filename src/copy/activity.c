/* What each worker is doing, and why anything waits, as JSON. */
#include "work.h"

static const struct {
  const char *name, *at_work;
} kinds[MF_STEP_COUNT] = {
    [MF_PREPARE] = {"prepare", "splitting it and preparing its target"},
    [MF_DUMP] = {"dump", "reading from the source"},
    [MF_RESTORE] = {"restore", "writing to the target"},
    [MF_DRIVE] = {"read", "reading from the source"},
    [MF_DRIVE_TINY] = {"small", "reading from the source"},
    [MF_INDEX] = {"index", "building indexes"},
};

static char *doing_text(const mf_work *work) {
  static const char *const waits[] = {[MF_WAITS_FOR_TARGET] = "waiting for the target",
                                      [MF_WAITS_FOR_MEMORY] = "waiting for memory",
                                      [MF_WAITS_FOR_RATE] = "waiting for the rate limit"};
  if (work->fault)
    return bson_strdup_printf(
        "trying again in %s after: %s",
        mf_duration_label(mf_max(work->not_before_ms - mf_steady_ms(), 0)).text, work->fault);
  mf_doing doing = work->gauge.doing;
  return bson_strdup(doing == MF_AT_WORK ? kinds[work->step].at_work : waits[doing]);
}

static json_t *worker_json(const mf_work *work) {
  int pid = work->transfer ? mf_transfer_pid(work->transfer) : 0;
  char *doing = doing_text(work);
  json_t *worker = json_pack("{ss}", "pool", kinds[work->step].name);
  mf_json_put_text(worker, "namespace", mf_namespace_of(&work->collection->source).text);
  json_object_set_new(worker, "chunk",
                      work->chunk.bounds ? json_integer(work->chunk.number + 1) : json_null());
  json_object_set_new(worker, "pid", pid > 0 ? json_integer(pid) : json_null());
  mf_json_put_number(worker, "milliseconds", mf_steady_ms() - work->began_ms);
  mf_json_put_number(worker, "documents", work->gauge.documents);
  mf_json_put_text(worker, "doing", doing);
  bson_free(doing);
  return worker;
}

static json_t *pool_json(const char *name, const mf_pool *pool, const char *held_back) {
  json_t *object = json_pack("{ss}", "pool", name);
  mf_json_put_number(object, "limit", pool->limit);
  mf_json_put_number(object, "running", pool->running);
  mf_json_put_number(object, "waiting", (int64_t)pool->waiting);
  mf_json_put_text(object, "why",
                   pool->waiting == 0 ? NULL
                   : held_back        ? held_back
                                      : "every worker is busy");
  return object;
}

void mf_copy_describe(const mf_copy *copy, json_t *activity) {
  static const mf_step_kind order[] = {MF_PREPARE, MF_DUMP,       MF_RESTORE,
                                       MF_DRIVE,   MF_DRIVE_TINY, MF_INDEX};
  json_t *pools = json_array(), *workers = json_array();
  for (size_t i = 0; i < MF_LENGTH(order); i++) {
    mf_step_kind step = order[i];
    json_array_append_new(pools,
                          pool_json(kinds[step].name, &copy->pools[step], copy->holds_back[step]));
    size_t first = json_array_size(workers);
    for (const mf_work *work = copy->running; work; work = work->next)
      if (work->step == step)
        json_array_insert_new(workers, first, worker_json(work));
  }
  mf_pool writers = {0};
  int64_t queued;
  writers.limit = mf_conveyor_writers(copy->conveyor, &writers.running, &queued);
  writers.waiting = (size_t)queued;
  json_array_append_new(pools, pool_json("write", &writers, NULL));
  json_object_set_new(activity, "pools", pools);
  json_object_set_new(activity, "workers", workers);
}
