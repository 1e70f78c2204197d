/* From a command to a planned and saved job. Whatever fails here is a refusal. */
#include "internal.h"

#include <xxhash.h>

bool mf_session_claim(mf_session *session, const char *name, mf_error *err) {
  mf_job_paths *paths = &session->paths;
  if (!mf_job_paths_find(paths, session->options, name, err))
    return false;
  if (session->resumes && !mf_path_exists(paths->state))
    return mf_fail_no_such_job(session->options, name, err);
  if (!mf_folder_create(paths->folder, err) ||
      !mf_lock_take(paths->lock, false, &session->lock, err)) {
    if (err->code == UV_EBUSY) {
      mf_fail(err, "job %s is running in another process", name);
      mf_hint(err, "see how far it is with: mongoferry status %s", name);
      err->code = UV_EBUSY;
    }
    return false;
  }
  session->keeps_folder = mf_path_exists(paths->state);
  session->store = mf_store_open(paths->state, true, err);
  if (!session->store || !mf_store_load(session->store, &session->job, err))
    return false;
  session->keeps_folder = session->job.planned || session->resumes;
  if (session->resumes && !session->job.name)
    return mf_fail_no_such_job(session->options, name, err);
  mf_replace(&session->job.name, name);
  mf_path_remove(paths->spool);
  if (session->job.spool)
    mf_path_remove(session->job.spool);
  return true;
}

static bool check_combination(const mf_options *options, mf_error *err) {
  bool overwrite = mf_option_on(options, MF_OPT_OVERWRITE);
  bool append = mf_option_on(options, MF_OPT_APPEND);
  if (overwrite && append)
    return mf_fail(err,
                   "--overwrite replaces target collections and --append keeps them; choose one");
  if (mf_option_on(options, MF_OPT_UPSERT) && !append)
    return mf_fail(err, "--upsert goes with --append");
  if (overwrite && !options->values[MF_OPT_COLLECTIONS]) {
    mf_fail(err, "--overwrite needs an explicit --collections");
    return mf_hint(err, "name what may be replaced; --collections '*.*' means all");
  }
  return true;
}

/* Decides between carrying on with the saved job and beginning anew. */
static bool adopt_or_begin(mf_session *session, mf_error *err) {
  mf_job *job = &session->job;
  if (job->finished && !mf_option_on(session->options, MF_OPT_AGAIN)) {
    mf_fail(err, "job %s has finished, at %s", job->name, mf_time_label(job->finished_at).text);
    return mf_hint(err, "start it anew with --again, or choose another name");
  }
  if (session->resumes || (job->planned && !job->finished)) {
    if (mf_options_restore(session->options, job->options, !session->resumes, err))
      return true;
    mf_context(err, "job %s cannot carry on with these options", job->name);
    return mf_hint(err, "carry on with: mongoferry resume %s; or choose another name", job->name);
  }
  char *name = bson_strdup(job->name);
  mf_job_clear(job);
  *job = (mf_job){.name = name, .started_at = mf_now_ms()};
  return true;
}

static bool save_job(mf_session *session, mf_job_state state, mf_error *err) {
  mf_job *job = &session->job;
  bson_free(job->options);
  job->options = mf_options_save(session->options);
  job->state = state;
  job->exit_code = MF_EXIT_DONE;
  mf_replace(&job->reason, NULL);
  mf_store_put_job(session->store, job);
  return mf_store_commit(session->store, err);
}

static bool get_tools(mf_session *session, mf_error *err) {
  const mf_options *options = session->options;
  bool needed = mf_copy_needs_tools(&session->job);
  if (!needed && !mf_option_text(options, MF_OPT_TOOLS_DIR))
    return true;
  if (!mf_tools_find(options, &session->tools, err))
    return false;
  if (!session->tools.folder && !mf_tools_install(options, NULL, &session->tools, err))
    return mf_context(err, "mongodump and mongorestore are not on PATH");
  mf_log(MF_DEBUG, "using mongo-tools %s in %s", session->tools.version, session->tools.folder);
  return true;
}

static bool open_spool(mf_session *session, mf_error *err) {
  const char *shared = mf_option_text(session->options, MF_OPT_SPOOL_DIR);
  const char *own = session->paths.folder;
  if (!shared && !mf_copy_needs_tools(&session->job))
    return true;
  /* Jobs of one name in two homes may share a spool disk. */
  char *folder = shared
                     ? bson_strdup_printf("%s/mongoferry-%s-%08" PRIx32, shared, session->job.name,
                                          (uint32_t)XXH3_64bits(own, strlen(own)))
                     : bson_strdup(session->paths.spool);
  int64_t limit = mf_option_number(session->options, MF_OPT_SPOOL_LIMIT_MB) * MF_MB;
  bool ok = mf_spool_open(&session->spool, folder, limit, err);
  /* The job's own folder may move, so only a spool elsewhere needs remembering. */
  mf_replace(&session->job.spool, shared ? folder : NULL);
  bson_free(folder);
  return ok;
}

/* The home's lock makes looking for rivals and joining them one step. */
static bool commit_plan(mf_session *session, mf_error *err) {
  mf_job *job = &session->job;
  char *path = mf_path_join(session->paths.home, "lock");
  uv_file lock = -1;
  bool ok = mf_lock_take(path, true, &lock, err) && mf_check_no_rival(session, err);
  if (ok && !job->planned) {
    mf_store_forget_collections(session->store);
    for (size_t i = 0; i < job->count; i++)
      mf_store_put_collection(session->store, &job->collections[i]);
    job->planned = true;
  }
  char *jobs = mf_path_parent(session->paths.folder);
  ok = ok && save_job(session, MF_JOB_COPYING, err) && mf_path_sync(jobs, err);
  session->keeps_folder |= ok;
  mf_file_close(&lock);
  MF_FREE(path, jobs);
  return ok;
}

static void announce(const mf_session *session, bool resumed) {
  const mf_job *job = &session->job;
  const mf_ends *ends = &session->ends;
  int64_t bytes = 0, tiny = 0;
  for (size_t i = 0; i < job->count; i++) {
    bytes += job->collections[i].estimated_bytes;
    tiny += mf_equal(job->collections[i].driver_reason, mf_reason_tiny);
  }
  mf_log(MF_INFO, "job %s %s %s, about %s, from %s (MongoDB %s) to %s (MongoDB %s)", job->name,
         resumed ? "carries on with" : "copies",
         mf_noun_label((int64_t)job->count, "collection").text, mf_size_label(bytes).text,
         ends->source_uri->hosts, ends->source.version, ends->target_uri->hosts,
         ends->target.version);
  if (tiny > 0 && !resumed && mf_equal(mf_option_text(session->options, MF_OPT_ENGINE), "tools"))
    mf_log(MF_INFO, "plan: %s through the driver, each too small to be worth two processes",
           mf_noun_label(tiny, "collection").text);
}

bool mf_session_start(mf_session *session, mf_error *err) {
  mf_job *job = &session->job;
  bool was_planned = job->planned;
  if (!adopt_or_begin(session, err) || !check_combination(session->options, err) ||
      !mf_selection_read(&session->selection, session->options, err) ||
      !mf_session_read_uris(session, err) ||
      !mf_log_open(session->paths.log,
                   mf_option_number(session->options, MF_OPT_LOG_LIMIT_MB) * MF_MB, err))
    return false;
  /* What an earlier run saved stays as it is until this one has passed its checks. */
  if (!was_planned && !save_job(session, MF_JOB_PLANNING, err))
    return false;
  bool resumed = job->planned;
  if (!mf_session_connect(session, err) ||
      !(resumed ? mf_plan_recheck(job, &session->ends, err)
                : mf_plan_make(job, &session->selection, session->options, &session->ends, err)) ||
      !get_tools(session, err) || !open_spool(session, err) || !commit_plan(session, err))
    return false;
  announce(session, resumed);
  return true;
}
