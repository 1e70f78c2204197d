/* Steering a job from another process. */
#include "internal.h"

/* The holder of the lock may be just starting or ending, or be another short command. */
enum { HOLDER_WAIT_MS = 10000, LOOK_AGAIN_MS = 10 };

bool mf_ask_holder(const mf_job_paths *paths, json_t *request, bool until_end, json_t **answer,
                   mf_error *err) {
  int64_t deadline = mf_steady_ms() + HOLDER_WAIT_MS;
  *answer = NULL;
  while (mf_lock_is_held(paths->lock)) {
    *answer = mf_control_ask(paths->folder, json_incref(request), until_end, err);
    if (*answer)
      break;
    if (mf_steady_ms() >= deadline) {
      err->code = UV_ETIMEDOUT;
      return mf_hint(err, "if that process hangs, kill it; the job can be resumed");
    }
    uv_sleep(LOOK_AGAIN_MS);
  }
  const char *refusal = mf_json_text(*answer, "error");
  return !refusal || mf_fail(err, "%s", refusal);
}

bool mf_job_pause(const mf_options *options, const char *name, mf_error *err) {
  mf_job_paths paths = {0};
  json_t *request = json_pack("{ss}", "ask", mf_option_on(options, MF_OPT_NOW) ? "stop" : "pause");
  json_t *answer = NULL;
  bool ok = mf_job_paths_expect(&paths, options, name, err) &&
            mf_ask_holder(&paths, request, true, &answer, err);
  /* A process that exits may close its socket a moment before its lock. */
  for (int looks = 0; answer && looks < 100 && mf_lock_is_held(paths.lock); looks++)
    uv_sleep(LOOK_AGAIN_MS);
  json_decref(answer);
  json_decref(request);
  mf_job_paths_clear(&paths);
  return ok;
}

static bool change_saved(const mf_job_paths *paths, const json_t *changes, mf_error *err) {
  mf_store *store = mf_store_open(paths->folder, true, err);
  mf_job job = {0};
  mf_options saved = {0};
  mf_error unread;
  mf_options_set(&saved, MF_OPT_HOME, paths->home, &unread);
  mf_options_read_settings(&saved, &unread);
  bool ok = store && mf_store_load(store, &job, err) &&
            (job.name || mf_fail(err, "the job has not begun")) &&
            (!job.finished || mf_fail(err, "job %s has finished", job.name)) &&
            mf_options_restore(&saved, job.options, false, err) &&
            mf_job_open_log(paths, &saved, err);
  if (ok) {
    mf_log_configure(MF_WARNING, mf_equal(mf_option_text(&saved, MF_OPT_LOG_FORMAT), "json"));
    ok = mf_apply_changes(&saved, changes, err);
  }
  if (ok) {
    bson_free(job.options);
    job.options = mf_options_save(&saved);
    mf_store_put_job(store, &job);
    ok = mf_store_commit(store, err);
  }
  if (ok && job.planned)
    mf_store_snapshot(store);
  mf_log_close();
  mf_options_clear(&saved);
  mf_job_clear(&job);
  mf_store_close(store);
  return ok;
}

static bool change(const mf_job_paths *paths, const char *name, json_t *request, mf_error *err) {
  for (;;) {
    json_t *answer;
    bool ok = mf_ask_holder(paths, request, false, &answer, err), answered = answer != NULL;
    json_decref(answer);
    if (!ok || answered)
      return ok;
    uv_file lock;
    if (mf_job_lock(paths, name, &lock, err)) {
      ok = change_saved(paths, json_object_get(request, "options"), err);
      mf_file_close(&lock);
      return ok;
    }
    if (err->code != UV_EBUSY)
      return false;
  }
}

bool mf_job_set(const mf_options *options, const char *name, mf_error *err) {
  json_t *changes = json_object();
  for (int id = 0; id < MF_OPTION_COUNT; id++)
    if (mf_option_is_live(id) && options->values[id])
      mf_json_put_text(changes, mf_option_table[id].name, options->values[id]);
  json_t *request = json_pack("{ssso}", "ask", "set", "options", changes);
  mf_job_paths paths = {0};
  bool ok = mf_job_paths_expect(&paths, options, name, err);
  if (ok && json_object_size(changes) == 0) {
    mf_fail(err, "there is nothing to set");
    ok = mf_hint(err, "see what can be with: mongoferry set --help");
  }
  ok = ok && change(&paths, name, request, err);
  json_decref(request);
  mf_job_paths_clear(&paths);
  return ok;
}

json_t *mf_job_activity(const mf_options *options, const char *name) {
  mf_job_paths paths = {0};
  mf_error unused;
  json_t *activity =
      mf_job_paths_find(&paths, options, name, &unused)
          ? mf_control_ask(paths.folder, json_pack("{ss}", "ask", "activity"), false, &unused)
          : NULL;
  mf_job_paths_clear(&paths);
  return activity;
}
