/* What the files of job/ share. */
#ifndef MONGOFERRY_JOB_INTERNAL_H
#define MONGOFERRY_JOB_INTERNAL_H

#include "mongoferry/copy.h"
#include "mongoferry/job.h"

/* folder.c */

typedef struct {
  char *home, *folder, *lock, *state, *log, *spool;
} mf_job_paths;

/* Checks the name, which becomes a folder's. */
bool mf_job_paths_find(mf_job_paths *paths, const mf_options *options, const char *name,
                       mf_error *err);
void mf_job_paths_clear(mf_job_paths *paths);
bool mf_fail_no_such_job(const mf_options *options, const char *name, mf_error *err);

/* progress.c */

enum { MF_RATE_SAMPLES = 60 };

/* The recent past of a job's progress. Starts as {0}. */
typedef struct {
  struct {
    int64_t ms, bytes;
    double fraction;
  } samples[MF_RATE_SAMPLES];
  size_t taken;
} mf_meter;

/* Fills in the rate and the time left. */
void mf_meter_read(mf_meter *meter, int64_t now_ms, mf_progress *progress);

/* All that one run of a job holds. */
typedef struct {
  mf_options *options;
  const mf_observer *observer;
  bool resumes; /* the command is `resume` */
  mf_job_paths paths;
  uv_file lock;
  bool keeps_folder; /* it holds something that a refusal must not remove */
  mf_store *store;
  mf_job job;
  mf_selection selection;
  mf_ends ends;
  mf_tools tools;
  mf_spool spool;

  uv_loop_t loop;
  mf_copy *copy; /* while it runs */
  uv_timer_t ticker;
  uv_signal_t signals[2];
  bool pausing;
  mf_meter meter;
  int64_t began_ms, earlier_ms, logged_ms;
} mf_session;

/* start.c: everything up to the first write. After success the job is planned and saved. */
bool mf_session_claim(mf_session *session, const char *name, mf_error *err);
bool mf_session_start(mf_session *session, mf_error *err);

/* sides.c */
bool mf_session_connect(mf_session *session, mf_error *err);
bool mf_session_read_uris(mf_session *session, mf_error *err);
/* Refuses a job whose targets another running job writes. Hold the home's lock. */
bool mf_check_no_rival(const mf_session *session, mf_error *err);

#endif
