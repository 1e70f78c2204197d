/* A job's life: starting, resuming, and reading its status. */
#ifndef MONGOFERRY_JOB_H
#define MONGOFERRY_JOB_H

#include "mongoferry/options.h"
#include "mongoferry/store.h"

/* All of it is derived from the chunks' states. */
typedef struct {
  double fraction; /* 1 only when every chunk is done */
  int64_t documents, documents_total, bytes, chunks, chunks_done;
  int64_t existing; /* under --append, the _ids that the target had already */
  size_t collections_done;
  int64_t bytes_per_second, ms_left; /* -1 while unknown */
} mf_progress;

mf_progress mf_collection_progress(const mf_collection *collection);
/* With no rate. */
mf_progress mf_job_progress(const mf_job *job);
const char *mf_job_state_name(const mf_job *job);
const char *mf_collection_state_name(const mf_collection *collection);
/* "42% of about 1,000 documents, ..." */
char *mf_progress_text(const mf_progress *progress);
json_t *mf_job_json(const mf_job *job, bool with_collections);

/* A front end's view of a running job. Either may be NULL. */
typedef struct {
  /* Several times a second, while the job is planned and running. */
  void (*on_progress)(const mf_job *job, const mf_progress *progress);
  /* Once, unless the job was refused. */
  void (*on_end)(const mf_job *job, const mf_options *options);
} mf_observer;

/* These run the job to its end, log any error, and return the exit code. They add the job's saved
 * options to `options`. */
mf_exit mf_job_run(mf_options *options, const mf_observer *observer);
mf_exit mf_job_resume(const char *name, mf_options *options, const mf_observer *observer);

/* Only reads. A job whose process has died shows as paused. */
bool mf_job_read(const mf_options *options, const char *name, mf_job *job, mf_error *err);
bool mf_job_list(const mf_options *options, mf_strings *names, mf_error *err);
char *mf_job_log_path(const mf_options *options, const char *name);

#endif
