/* Copies of the state, and recovery from them. A copy's name is NUMBER-TIME-HASH.db. */
#include "internal.h"

#include <xxhash.h>

enum { KEPT = 3 };
static const char shelf_name[] = "snapshots", draft_name[] = "recovered.db";

/* The paths, oldest first. */
static void list_snapshots(const char *folder, mf_strings *paths) {
  char *shelf = mf_path_join(folder, shelf_name);
  mf_strings names = {0};
  mf_folder_list(shelf, &names);
  for (size_t i = 0; i < names.count; i++)
    if (mf_equal(strchr(names.items[i], '.'), ".db"))
      mf_strings_add(paths, mf_path_join(shelf, names.items[i]));
  mf_strings_clear(&names);
  bson_free(shelf);
}

bool mf_has_snapshots(const char *folder) {
  mf_strings paths = {0};
  list_snapshots(folder, &paths);
  bool has = paths.count > 0;
  mf_strings_clear(&paths);
  return has;
}

static mf_label ending_for(const void *bytes, size_t length) {
  mf_label ending;
  bson_snprintf(ending.text, sizeof ending.text, "-%016" PRIx64 ".db",
                (uint64_t)XXH3_64bits(bytes, length));
  return ending;
}

void mf_store_snapshot(mf_store *store) {
  /* Copies of a damaged state would push the sound ones out. */
  if (!mf_store_is_whole(store))
    return;
  mf_strings older = {0};
  list_snapshots(store->folder, &older);
  int64_t last =
      older.count > 0 ? strtoll(strrchr(older.items[older.count - 1], '/') + 1, NULL, 10) : 0;
  sqlite3_int64 size = 0;
  unsigned char *bytes = sqlite3_serialize(store->db, "main", &size, 0);
  char *shelf = mf_path_join(store->folder, shelf_name);
  char *path = bson_strdup_printf("%s/%09" PRId64 "-%" PRId64 "%s", shelf, last + 1, mf_now_ms(),
                                  ending_for(bytes, bytes ? (size_t)size : 0).text);
  mf_error err;
  if ((bytes || mf_fail(&err, "cannot read the state")) && mf_folder_create(shelf, &err) &&
      mf_file_replace(path, bytes, (size_t)size, &err)) {
    for (size_t i = 0; i + KEPT <= older.count; i++)
      mf_path_remove(older.items[i]);
  } else {
    mf_log(MF_WARNING, "no snapshot of the job's state was kept: %s", err.message);
  }
  sqlite3_free(bytes);
  MF_FREE(path, shelf);
  mf_strings_clear(&older);
}

void mf_store_forget_past(mf_store *store) {
  char *shelf = mf_path_join(store->folder, shelf_name);
  mf_path_remove(shelf);
  mf_records_remove(store->folder);
  if (!store->failed)
    store->failed = !mf_path_sync(store->folder, &store->failure);
  bson_free(shelf);
}

/* Moves a state, with SQLite's files beside it, to another name; with NULL, removes it. */
static void clear_away(const char *folder, const char *name, const char *to_name) {
  static const char *const suffixes[] = {"", "-wal", "-shm"};
  for (size_t i = 0; i < MF_LENGTH(suffixes); i++) {
    char *from = bson_strdup_printf("%s/%s%s", folder, name, suffixes[i]);
    char *to = to_name ? bson_strdup_printf("%s/%s%s", folder, to_name, suffixes[i]) : NULL;
    mf_error absent;
    if (!to || !mf_path_rename(from, to, &absent))
      mf_path_remove(from);
    MF_FREE(from, to);
  }
}

/* Any chunk may have been begun since the snapshot. */
static bool bring_up_to_date(const char *folder, mf_error *err) {
  mf_store *store = mf_store_open_file(folder, draft_name, true, err);
  mf_job job = {0};
  bool ok = store && mf_store_load_rows(store, &job, err);
  if (ok) {
    mf_records_apply_prepared(folder, &job);
    mf_records_apply_finish(folder, &job);
    if (!job.finished) {
      job.state = MF_JOB_PAUSED;
      mf_replace(&job.reason, "its state was recovered from a snapshot");
    }
    mf_store_put_job(store, &job);
    for (size_t i = 0; i < job.count; i++)
      mf_store_put_collection(store, &job.collections[i]);
    mf_store_touch_chunks(store);
    ok = mf_store_commit(store, err);
  }
  mf_job_clear(&job);
  mf_store_close(store);
  return ok;
}

static bool restore(const char *folder, const mf_text *snapshot, mf_error *err) {
  char *draft = mf_path_join(folder, draft_name), *state = mf_path_join(folder, mf_state_name);
  char *unmerged = bson_strdup_printf("%s-wal", draft);
  clear_away(folder, draft_name, NULL);
  bool ok = mf_file_replace(draft, snapshot->data, snapshot->length, err) &&
            bring_up_to_date(folder, err) &&
            (!mf_path_exists(unmerged) || mf_fail_system(err, UV_EIO, "complete", draft));
  if (ok)
    clear_away(folder, mf_state_name, "damaged.db");
  ok = ok && mf_file_publish(draft, state, err);
  MF_FREE(unmerged, draft, state);
  return ok;
}

bool mf_store_recover(const char *folder, int64_t *taken_at, mf_error *err) {
  mf_strings paths = {0};
  list_snapshots(folder, &paths);
  bool sound = false, ok = false;
  for (size_t i = paths.count; !sound && i-- > 0;) {
    const char *name = strrchr(paths.items[i], '/') + 1;
    mf_text snapshot = {0};
    sound = mf_file_read(paths.items[i], INT32_MAX, &snapshot, err) &&
            mf_equal(strrchr(name, '-'), ending_for(snapshot.data, snapshot.length).text);
    if (sound) {
      *taken_at = strtoll(strchr(name, '-') + 1, NULL, 10);
      ok = restore(folder, &snapshot, err);
      sound = ok || err->code != MF_CODE_DAMAGED;
    }
    if (!sound)
      mf_log(MF_WARNING, "the snapshot %s is damaged too", paths.items[i]);
    bson_free(snapshot.data);
  }
  mf_strings_clear(&paths);
  if (sound)
    return ok;
  mf_fail(err, "%s holds no sound snapshot", folder);
  return mf_hint(err,
                 "remove the job with: mongoferry job remove; then copy again with --overwrite");
}
