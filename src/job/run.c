/* One run of a job, from its lock to its exit code. */
#include "internal.h"

#include <signal.h>

#include "mongoferry/verify.h"

enum { TICK_MS = 200, PROGRESS_LINE_MS = 10000 };

static void update_running_time(mf_session *session) {
  session->job.running_ms = session->earlier_ms + mf_steady_ms() - session->began_ms;
}

static void tick(uv_timer_t *ticker) {
  mf_session *session = ticker->data;
  int64_t now = mf_steady_ms();
  mf_progress progress = mf_job_progress(&session->job);
  mf_meter_read(&session->meter, now, &progress);
  update_running_time(session);
  if (session->observer->on_progress)
    session->observer->on_progress(&session->job, &progress);
  if (now - session->logged_ms < PROGRESS_LINE_MS)
    return;
  session->logged_ms = now;
  char *text = mf_progress_text(&progress);
  mf_log(mf_log_is_terminal() ? MF_DEBUG : MF_INFO, "%s: %s", mf_job_state_name(&session->job),
         text);
  bson_free(text);
  /* A failure here comes back at the next commit that matters. */
  mf_error later;
  mf_store_put_job(session->store, &session->job);
  mf_store_commit(session->store, &later);
}

static void record_outcome(mf_job *job, mf_exit code, const mf_error *why) {
  job->exit_code = code;
  job->state = code == MF_EXIT_DONE     ? MF_JOB_DONE
               : code == MF_EXIT_PAUSED ? MF_JOB_PAUSED
                                        : MF_JOB_FAILED;
  job->finished = code == MF_EXIT_DONE || code == MF_EXIT_DIFFERENT;
  job->finished_at = mf_now_ms();
  mf_replace(&job->reason, code == MF_EXIT_DONE ? NULL : why->message);
  if (job->state == MF_JOB_FAILED)
    mf_log_error(why);
}

static mf_exit report(const mf_session *session) {
  if (session->observer->on_end)
    session->observer->on_end(&session->job, session->options);
  return session->job.exit_code;
}

static mf_exit conclude(mf_session *session, mf_exit code, const mf_error *why) {
  mf_job *job = &session->job;
  mf_spool_close(&session->spool);
  mf_log_set_footer(NULL);
  update_running_time(session);
  record_outcome(job, code, why);
  mf_error unsaved;
  mf_store_put_job(session->store, job);
  if (!mf_store_commit(session->store, &unsaved) && code != MF_EXIT_FAILED)
    record_outcome(job, MF_EXIT_FAILED, &unsaved);
  mf_log(MF_DEBUG, "job %s is %s, with exit code %d", job->name, mf_job_state_name(job),
         (int)job->exit_code);
  return report(session);
}

/* A blocked call cannot be interrupted, and need not be: any process may die at any instant. */
_Noreturn static void stop_now(mf_session *session) {
  if (session->copy)
    mf_copy_kill_children(session->copy);
  mf_error why;
  mf_fail(&why, "a signal stopped it");
  mf_exit code = conclude(session, MF_EXIT_PAUSED, &why);
  fflush(stdout);
  _Exit((int)code);
}

static void signalled(uv_signal_t *handle, int number) {
  (void)number;
  mf_session *session = handle->data;
  if (session->pausing || !session->copy)
    stop_now(session);
  session->pausing = true;
  mf_log(MF_INFO, "pausing once the running chunks are done; signal again to stop at once");
  mf_copy_pause(session->copy);
}

static void start_watching(mf_session *session) {
  static const int numbers[MF_LENGTH(session->signals)] = {SIGINT, SIGTERM};
  for (size_t i = 0; i < MF_LENGTH(numbers); i++) {
    uv_signal_init(&session->loop, &session->signals[i]);
    session->signals[i].data = session;
    uv_signal_start(&session->signals[i], signalled, numbers[i]);
  }
  session->earlier_ms = session->job.running_ms;
  session->logged_ms = mf_steady_ms();
  uv_timer_init(&session->loop, &session->ticker);
  session->ticker.data = session;
  uv_timer_start(&session->ticker, tick, 0, TICK_MS);
}

static void stop_watching(mf_session *session) {
  for (size_t i = 0; i < MF_LENGTH(session->signals); i++)
    uv_close((uv_handle_t *)&session->signals[i], NULL);
  uv_close((uv_handle_t *)&session->ticker, NULL);
}

static mf_exit copy_all(mf_session *session, mf_error *err) {
  mf_job *job = &session->job;
  mf_copy_setup setup = {
      &session->loop, job, session->store, session->options, &session->ends, &session->tools,
      &session->spool};
  session->copy = mf_copy_new(&setup);
  bool ok = mf_copy_run(session->copy, err);
  session->copy = NULL;
  if (!ok)
    return MF_EXIT_FAILED;
  mf_roll failed = {0};
  for (size_t i = 0; i < job->count; i++)
    if (job->collections[i].error)
      mf_roll_add(&failed, ", ", "%s", mf_namespace_of(&job->collections[i].source).text);
  if (!mf_roll_is_empty(&failed, "could not copy", "", err))
    return MF_EXIT_FAILED;
  mf_fail(err, "a signal paused it");
  return session->pausing ? MF_EXIT_PAUSED : MF_EXIT_DONE;
}

static mf_exit check_all(mf_session *session, mf_error *err) {
  mf_job *job = &session->job;
  mf_roll findings = {0};
  mf_log(MF_DEBUG, "checking the result");
  if (!mf_final_check(job, &session->selection, session->options, &session->ends, &findings, err))
    return MF_EXIT_FAILED;
  for (size_t i = 0; i < job->count; i++)
    mf_store_put_collection(session->store, &job->collections[i]);
  /* Under --append, --overwrite would destroy what the target held before. */
  const char *hint = mf_option_on(session->options, MF_OPT_APPEND)
                         ? "remove the cause, such as writes to the source, then copy those "
                           "collections again; --append --upsert also renews changed documents"
                         : "remove the cause, such as writes to the source, then copy those "
                           "collections again with --overwrite";
  return mf_roll_is_empty(&findings, "the copy is not exact:", hint, err) ? MF_EXIT_DONE
                                                                          : MF_EXIT_DIFFERENT;
}

static mf_exit work(mf_session *session, const char *name) {
  mf_error err;
  bool claimed = mf_session_claim(session, name, &err);
  if (claimed && session->resumes && session->job.finished) {
    mf_log(MF_INFO, "job %s has finished already, so nothing was written", name);
    return report(session);
  }
  if (!claimed || !mf_session_start(session, &err)) {
    mf_log_error(&err);
    return !claimed && err.code == UV_EBUSY ? MF_EXIT_BUSY : MF_EXIT_REFUSED;
  }
  start_watching(session);
  mf_exit code = copy_all(session, &err);
  if (code == MF_EXIT_DONE)
    code = check_all(session, &err);
  code = conclude(session, code, &err);
  stop_watching(session);
  return code;
}

static void release(mf_session *session) {
  mf_ends *ends = &session->ends;
  mf_crew_free(ends->crew);
  uv_run(&session->loop, UV_RUN_DEFAULT);
  uv_loop_close(&session->loop);
  mf_server_clear(&ends->source);
  mf_server_clear(&ends->target);
  mf_uri_free(ends->source_uri);
  mf_uri_free(ends->target_uri);
  mf_spool_close(&session->spool);
  mf_tools_clear(&session->tools);
  mf_selection_clear(&session->selection);
  mf_job_clear(&session->job);
  mf_store_close(session->store);
  mf_log_close();
  if (session->lock >= 0 && !session->keeps_folder)
    mf_path_remove(session->paths.folder);
  mf_file_close(&session->lock);
  mf_job_paths_clear(&session->paths);
}

static mf_exit run(const char *name, bool resumes, mf_options *options,
                   const mf_observer *observer) {
  mf_session session = {.options = options,
                        .observer = observer,
                        .resumes = resumes,
                        .lock = -1,
                        .began_ms = mf_steady_ms()};
  int status = uv_loop_init(&session.loop);
  if (status < 0) {
    mf_log(MF_ERROR, "cannot start: %s", uv_strerror(status));
    return MF_EXIT_REFUSED;
  }
  mf_mongo_start();
  mf_exit code = work(&session, name);
  release(&session);
  mf_mongo_stop();
  return code;
}

/* Like 20270102-150405-9f3c. */
static char *invent_name(void) {
  uint8_t random[2] = {0};
  uv_random(NULL, NULL, random, sizeof random, 0, NULL);
  mf_label now = mf_time_label(mf_now_ms());
  mf_text name = {0};
  for (const char *c = now.text; *c; c++)
    if (*c != '-' && *c != ':')
      mf_text_add(&name, "%c", *c == 'T' || *c == 'Z' ? '-' : *c);
  mf_text_add(&name, "%02x%02x", random[0], random[1]);
  return name.data;
}

mf_exit mf_job_run(mf_options *options, const mf_observer *observer) {
  const char *given = mf_option_text(options, MF_OPT_JOB);
  char *name = given ? bson_strdup(given) : invent_name();
  mf_exit code = run(name, false, options, observer);
  bson_free(name);
  return code;
}

mf_exit mf_job_resume(const char *name, mf_options *options, const mf_observer *observer) {
  return run(name, true, options, observer);
}
