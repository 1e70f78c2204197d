/* Where jobs live, and reading them from outside. */
#include "internal.h"

enum { LONGEST_NAME = 64 };

static bool is_job_name(const char *name) {
  static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  size_t length = strlen(name);
  return length > 0 && length <= LONGEST_NAME && strspn(name, allowed) == length &&
         name[0] != '.' && name[0] != '-';
}

bool mf_job_paths_find(mf_job_paths *paths, const mf_options *options, const char *name,
                       mf_error *err) {
  /* It is not quoted: a URI in the wrong place would arrive here. */
  if (!is_job_name(name))
    return mf_fail(err,
                   "a job's name is 1 to %d letters, digits, '.', '_' or '-', and does not "
                   "begin with '.' or '-'",
                   LONGEST_NAME);
  paths->home = mf_options_home(options, err);
  if (!paths->home)
    return false;
  paths->folder = bson_strdup_printf("%s/jobs/%s", paths->home, name);
  paths->lock = mf_path_join(paths->folder, "lock");
  paths->state = mf_path_join(paths->folder, "state.db");
  paths->spool = mf_path_join(paths->folder, "spool");
  paths->log = mf_path_join(paths->folder, "job.log");
  return true;
}

void mf_job_paths_clear(mf_job_paths *paths) {
  MF_FREE(paths->home, paths->folder, paths->lock, paths->state, paths->log, paths->spool);
  *paths = (mf_job_paths){0};
}

char *mf_job_log_path(const mf_options *options, const char *name) {
  mf_job_paths paths = {0};
  mf_error unused;
  char *log = mf_job_paths_find(&paths, options, name, &unused) ? bson_strdup(paths.log) : NULL;
  mf_job_paths_clear(&paths);
  return log;
}

bool mf_job_list(const mf_options *options, mf_strings *names, mf_error *err) {
  char *home = mf_options_home(options, err);
  if (!home)
    return false;
  char *jobs = mf_path_join(home, "jobs");
  mf_strings entries = {0};
  mf_folder_list(jobs, &entries);
  for (size_t i = 0; i < entries.count; i++) {
    mf_job_paths paths = {0};
    if (mf_job_paths_find(&paths, options, entries.items[i], err) && mf_path_exists(paths.state))
      mf_strings_add(names, bson_strdup(entries.items[i]));
    mf_job_paths_clear(&paths);
  }
  mf_strings_clear(&entries);
  MF_FREE(jobs, home);
  return true;
}

bool mf_fail_no_such_job(const mf_options *options, const char *name, mf_error *err) {
  mf_strings names = {0};
  mf_nearest nearest = {.wanted = name};
  mf_job_list(options, &names, err);
  for (size_t i = 0; i < names.count; i++)
    if (!mf_equal(names.items[i], name))
      mf_nearest_offer(&nearest, names.items[i]);
  char *home = mf_options_home(options, err);
  mf_fail(err, "there is no job named %s in %s", name, home);
  err->code = UV_ENOENT;
  if (nearest.best)
    mf_hint(err, "did you mean %s?", nearest.best);
  else
    mf_hint(err, "list the jobs with: mongoferry status");
  mf_strings_clear(&names);
  bson_free(home);
  return false;
}

static bool load(const mf_job_paths *paths, mf_job *job, mf_error *err) {
  /* Before and after, so that a job that ends or starts meanwhile is not taken for dead. */
  bool running = mf_lock_is_held(paths->lock);
  mf_store *store = mf_store_open(paths->state, false, err);
  bool ok = store && mf_store_load(store, job, err);
  mf_store_close(store);
  if (ok && job->name && job->state < MF_JOB_PAUSED && !running && !mf_lock_is_held(paths->lock)) {
    job->state = MF_JOB_PAUSED;
    mf_replace(&job->reason, "its process ended without warning");
  }
  return ok;
}

bool mf_job_read(const mf_options *options, const char *name, mf_job *job, mf_error *err) {
  mf_job_paths paths = {0};
  bool ok = mf_job_paths_find(&paths, options, name, err) &&
            (!mf_path_exists(paths.state) || load(&paths, job, err)) &&
            (job->name || mf_fail_no_such_job(options, name, err));
  mf_job_paths_clear(&paths);
  return ok;
}
