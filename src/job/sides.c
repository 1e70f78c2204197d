/* The job's two deployments: reaching them, and knowing them again. */
#include "internal.h"

static mf_uri *read_uri(const mf_session *session, mf_option_id id, const mf_side *saved,
                        mf_error *err) {
  const char *side = mf_option_table[id].name, *text = mf_option_text(session->options, id);
  if (text || (saved->uri && !saved->needs_secrets))
    return mf_uri_new(side, text ? text : saved->uri, err);
  char *variable = mf_option_variable(id);
  if (saved->uri)
    mf_fail(err, "the %s needs its password again, since passwords are never saved", side);
  else
    mf_fail(err, "no %s is given", side);
  mf_hint(err, "put its URI in %s, or give --%s URI", variable, side);
  bson_free(variable);
  return NULL;
}

static void remember_uri(mf_side *side, const mf_uri *uri) {
  mf_replace(&side->uri, uri->public_text);
  side->needs_secrets = uri->has_secrets;
}

bool mf_session_read_uris(mf_session *session, mf_error *err) {
  mf_ends *ends = &session->ends;
  mf_job *job = &session->job;
  ends->source_uri = read_uri(session, MF_OPT_SOURCE, &job->source, err);
  ends->target_uri = ends->source_uri ? read_uri(session, MF_OPT_TARGET, &job->target, err) : NULL;
  if (!ends->target_uri)
    return false;
  remember_uri(&job->source, ends->source_uri);
  remember_uri(&job->target, ends->target_uri);
  return true;
}

/* A secondary may be far behind, and a shard has only its part: either would pass every check. */
static bool check_role(const mf_server *server, const mf_uri *uri, mf_error *err) {
  if (server->is_shard) {
    mf_fail(err, "the %s (%s) is one shard of a cluster", uri->side, uri->hosts);
    return mf_hint(err, "give the URI of the cluster's mongos");
  }
  if (server->is_writable)
    return true;
  mf_fail(err, "the %s (%s) is not a primary", uri->side, uri->hosts);
  return mf_hint(err, "add replicaSet=%s to the %s URI, so that the primary is found",
                 server->set_name ? server->set_name : "NAME", uri->side);
}

static bool inspect(void *context, size_t index, mf_links *links, mf_error *err) {
  mf_session *session = context;
  bool is_source = index == 0;
  mf_conn *conn = is_source ? &links->source : &links->target;
  mf_server *server = is_source ? &session->ends.source : &session->ends.target;
  if (!mf_server_inspect(conn, server, err) || !check_role(server, conn->uri, err))
    return false;
  mf_server_judge_link(conn, server);
  if (!is_source || session->job.planned)
    return true;
  uint64_t start;
  bool ok = mf_server_mark_time(conn, server, true, &start, err);
  session->job.start_time = (int64_t)start;
  return ok;
}

static mf_side side_of(const mf_server *server, const mf_uri *uri) {
  return (mf_side){.identity = server->identity,
                   .members = server->members ? server->members : uri->hosts};
}

/* Deployments cloned from one set of files share an identity, so `twins` also compares hosts. */
static bool same_deployment(const mf_side *a, const mf_side *b, bool twins) {
  bool identified = a->identity && b->identity;
  if (identified && !mf_equal(a->identity, b->identity))
    return false;
  return (identified && !twins) || mf_equal(a->members, b->members);
}

static bool recognise(const mf_job *job, mf_side *saved, const mf_server *server, const mf_uri *uri,
                      mf_error *err) {
  mf_side now = side_of(server, uri);
  if (!job->planned) {
    mf_replace(&saved->identity, now.identity);
    mf_replace(&saved->members, now.members);
    return true;
  }
  if (same_deployment(saved, &now, mf_equal(job->source.identity, job->target.identity)))
    return true;
  mf_fail(err, "the %s (%s) is not the deployment that job %s began with (%s)", uri->side,
          uri->hosts, job->name, saved->members);
  return mf_hint(err, "give the job's own %s, or start a job under another name", uri->side);
}

static void suit_link(const mf_options *options, const mf_server *server, mf_uri *uri) {
  const char *when = mf_option_text(options, MF_OPT_COMPRESSION);
  bool slow = server->is_distant || server->is_narrow;
  if (mf_equal(when, "on") || (slow && mf_equal(when, "auto")))
    mf_uri_compress(uri);
  if (slow)
    mf_log(MF_INFO, "the link to the %s is %s%s", uri->side,
           server->is_distant ? "distant" : "narrow",
           uri->compressors ? ", and its traffic is compressed" : "");
}

bool mf_session_connect(mf_session *session, mf_error *err) {
  mf_ends *ends = &session->ends;
  mf_job *job = &session->job;
  ends->crew = mf_crew_new(&session->loop, ends->source_uri, ends->target_uri);
  /* A server that is not there at the start is more likely a slip than a passing fault. */
  if (!mf_crew_each(ends->crew, 2, inspect, session, err))
    return false;
  suit_link(session->options, &ends->source, ends->source_uri);
  suit_link(session->options, &ends->target, ends->target_uri);
  mf_crew_configure(ends->crew, mf_round_trips_at_once(ends),
                    mf_option_number(session->options, MF_OPT_RETRIES));
  return recognise(job, &job->source, &ends->source, ends->source_uri, err) &&
         recognise(job, &job->target, &ends->target, ends->target_uri, err);
}

static int compare_targets(const void *a, const void *b) {
  return mf_end_compare(&((const mf_collection *)a)->target, &((const mf_collection *)b)->target);
}

static bool check_rival(const mf_job *job, mf_job *rival, mf_error *err) {
  if (rival->state >= MF_JOB_PAUSED || rival->count == 0 ||
      !same_deployment(&job->target, &rival->target, false))
    return true;
  qsort(rival->collections, rival->count, sizeof *rival->collections, compare_targets);
  for (size_t i = 0; i < job->count; i++) {
    const mf_collection *ours = &job->collections[i];
    if (bsearch(ours, rival->collections, rival->count, sizeof *ours, compare_targets)) {
      mf_fail(err, "job %s is running, and writes %s on the same target", rival->name,
              mf_namespace_of(&ours->target).text);
      return mf_hint(err, "wait for it to end, or leave that collection out with --exclude");
    }
  }
  return true;
}

bool mf_check_no_rival(const mf_session *session, mf_error *err) {
  mf_strings names = {0};
  bool ok = mf_job_list(session->options, &names, err);
  for (size_t i = 0; ok && i < names.count; i++) {
    mf_job_paths paths = {0};
    mf_job rival = {0};
    if (!mf_equal(names.items[i], session->job.name) &&
        mf_job_paths_find(&paths, session->options, names.items[i], err) &&
        mf_lock_is_held(paths.lock) && mf_job_read(session->options, names.items[i], &rival, err))
      ok = check_rival(&session->job, &rival, err);
    mf_job_clear(&rival);
    mf_job_paths_clear(&paths);
  }
  mf_strings_clear(&names);
  return ok;
}
