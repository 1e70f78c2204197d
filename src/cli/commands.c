#include "internal.h"

#include "mongoferry/tools.h"

enum { SUMMARY_ROWS = 30 };

static mf_exit refuse(const mf_error *err) {
  mf_log_error(err);
  return MF_EXIT_REFUSED;
}

static void print_summary(const mf_job *job, const mf_options *options) {
  mf_print_job(job, options, SUMMARY_ROWS);
}

static mf_observer observer_for_stderr(void) {
  char *terminal = mf_environment("TERM");
  bool draws = mf_log_is_terminal() && !mf_equal(terminal, "dumb");
  bson_free(terminal);
  return (mf_observer){draws ? mf_draw_progress : NULL, print_summary};
}

static mf_exit run(mf_options *options, const mf_strings *operands) {
  (void)operands;
  mf_observer observer = observer_for_stderr();
  return mf_job_run(options, &observer);
}

static mf_exit resume(mf_options *options, const mf_strings *operands) {
  mf_observer observer = observer_for_stderr();
  return mf_job_resume(operands->items[0], options, &observer);
}

static mf_exit status_of_all(const mf_options *options) {
  mf_error err;
  mf_strings names = {0};
  if (!mf_job_list(options, &names, &err))
    return refuse(&err);
  mf_exit code = MF_EXIT_DONE;
  mf_job *jobs = NULL;
  size_t count = 0;
  for (size_t i = 0; i < names.count; i++) {
    mf_job job = {0};
    if (mf_job_read(options, names.items[i], &job, &err)) {
      *MF_PUSH(jobs, count) = job;
    } else if (err.code != UV_ENOENT) {
      mf_log_error(&err);
      code = MF_EXIT_FAILED;
    }
  }
  mf_print_job_list(jobs, count, options);
  for (size_t i = 0; i < count; i++)
    mf_job_clear(&jobs[i]);
  bson_free(jobs);
  mf_strings_clear(&names);
  return code;
}

static mf_exit status(mf_options *options, const mf_strings *operands) {
  if (operands->count == 0)
    return status_of_all(options);
  mf_error err;
  mf_job job = {0};
  if (!mf_job_read(options, operands->items[0], &job, &err))
    return refuse(&err);
  mf_print_job(&job, options, SIZE_MAX);
  mf_job_clear(&job);
  return MF_EXIT_DONE;
}

static mf_exit print_tools(mf_tools *tools) {
  puts(tools->folder);
  mf_tools_clear(tools);
  return MF_EXIT_DONE;
}

static mf_exit tools_install(mf_options *options, const mf_strings *operands) {
  mf_error err;
  mf_tools tools = {0};
  const char *origin = operands->count > 0 ? operands->items[0] : NULL;
  return mf_tools_install(options, origin, &tools, &err) ? print_tools(&tools) : refuse(&err);
}

static mf_exit tools_path(mf_options *options, const mf_strings *operands) {
  (void)operands;
  mf_error err;
  mf_tools tools = {0};
  if (!mf_tools_find(options, &tools, &err))
    return refuse(&err);
  if (tools.folder)
    return print_tools(&tools);
  mf_fail(&err, "mongodump and mongorestore are neither in the cache nor on PATH");
  mf_hint(&err, "get them with: mongoferry tools install");
  mf_log_error(&err);
  return MF_EXIT_FAILED;
}

const mf_command_spec mf_commands[] = {
    {"run", "--source URI --target URI [options]", "Copy one deployment to another.", MF_FOR_RUN, 0,
     0, run},
    {"resume", "JOB [options]", "Carry on with a job that was paused, killed or failed.",
     MF_FOR_RESUME, 1, 1, resume},
    {"status", "[JOB] [--json]", "Show one job, or list them all.", MF_FOR_STATUS, 0, 1, status},
    {"tools install", "[URL|FILE] [options]", "Put mongodump and mongorestore into the cache.",
     MF_FOR_TOOLS, 0, 1, tools_install},
    {"tools path", "[options]", "Print the folder of the tools that a job would use.", MF_FOR_TOOLS,
     0, 0, tools_path},
};
const size_t mf_command_count = MF_LENGTH(mf_commands);
