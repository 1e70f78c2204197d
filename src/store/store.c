#include "mongoferry/store.h"

#include "rows.h"

/* Raise it, and migrate older files in prepare_to_write, when a table or an enum changes. */
enum { FORMAT = 1, BUSY_WAIT_MS = 5000 };

#define COLUMN(name, type, field, largest)                                                         \
  { name, offsetof(ROW, field), MF_COLUMN_##type, largest }

#define ROW mf_job
static const mf_column job_columns[] = {
    COLUMN("name", TEXT, name, 0),
    COLUMN("options", TEXT, options, 0),
    COLUMN("source_uri", TEXT, source.uri, 0),
    COLUMN("source_needs_secrets", BOOL, source.needs_secrets, 0),
    COLUMN("source_identity", TEXT, source.identity, 0),
    COLUMN("source_members", TEXT, source.members, 0),
    COLUMN("target_uri", TEXT, target.uri, 0),
    COLUMN("target_needs_secrets", BOOL, target.needs_secrets, 0),
    COLUMN("target_identity", TEXT, target.identity, 0),
    COLUMN("target_members", TEXT, target.members, 0),
    COLUMN("spool", TEXT, spool, 0),
    COLUMN("state", ENUM, state, MF_JOB_DONE),
    COLUMN("reason", TEXT, reason, 0),
    COLUMN("planned", BOOL, planned, 0),
    COLUMN("finished", BOOL, finished, 0),
    COLUMN("exit_code", ENUM, exit_code, MF_EXIT_BUSY),
    COLUMN("start_time", INT64, start_time, 0),
    COLUMN("started_at", INT64, started_at, 0),
    COLUMN("finished_at", INT64, finished_at, 0),
    COLUMN("running_ms", INT64, running_ms, 0),
};
#undef ROW

#define ROW mf_collection
static const mf_column collection_columns[] = {
    COLUMN("position", INT64, position, 0),
    COLUMN("kind", ENUM, kind, MF_TIME_SERIES),
    COLUMN("source_db", TEXT, source.db, 0),
    COLUMN("source_name", TEXT, source.name, 0),
    COLUMN("source_uuid", TEXT, source.uuid, 0),
    COLUMN("source_options", BSON, source.options, 0),
    COLUMN("target_db", TEXT, target.db, 0),
    COLUMN("target_name", TEXT, target.name, 0),
    COLUMN("target_uuid", TEXT, target.uuid, 0),
    COLUMN("target_options", BSON, target.options, 0),
    COLUMN("query", BSON, filter, 0),
    COLUMN("indexes", BSON, indexes, 0),
    COLUMN("target_use", ENUM, target_use, MF_TARGET_REPLACE),
    COLUMN("target_documents", INT64, target_documents, 0),
    COLUMN("final_documents", INT64, final_documents, 0),
    COLUMN("estimated_documents", INT64, estimated_documents, 0),
    COLUMN("estimated_bytes", INT64, estimated_bytes, 0),
    COLUMN("partitioning", BSON, partitioning, 0),
    COLUMN("method", TEXT, method, 0),
    COLUMN("id_type", TEXT, id_type, 0),
    COLUMN("driver_reason", TEXT, driver_reason, 0),
    COLUMN("indexed_first", BOOL, indexed_first, 0),
    COLUMN("stage", ENUM, stage, MF_STAGE_DONE),
    COLUMN("error", TEXT, error, 0),
    COLUMN("difference", TEXT, difference, 0),
};
#undef ROW

#define ROW mf_chunk
static const mf_column chunk_columns[] = {
    COLUMN("number", INT64, number, 0),
    COLUMN("kind", ENUM, kind, MF_CHUNK_RECORDS),
    COLUMN("bounds", BSON, bounds, 0),
    COLUMN("weight", INT64, weight, 0),
    COLUMN("route", ENUM, route, MF_ROUTE_DRIVER),
    COLUMN("state", ENUM, state, MF_CHUNK_DONE),
    COLUMN("repeated", BOOL, repeated, 0),
    COLUMN("documents", INT64, tally.documents, 0),
    COLUMN("bytes", INT64, tally.bytes, 0),
    COLUMN("existing", INT64, tally.existing, 0),
    COLUMN("digest", INT64, tally.digest, 0),
};
#undef ROW

enum { JOB, COLLECTIONS, CHUNKS, TABLE_COUNT };
static const mf_table tables[TABLE_COUNT] = {
    {"job", "owner", job_columns, MF_LENGTH(job_columns)},
    {"collections", "owner, position", collection_columns, MF_LENGTH(collection_columns)},
    {"chunks", "owner, number", chunk_columns, MF_LENGTH(chunk_columns)},
};

struct mf_store {
  char *path;
  sqlite3 *db;
  sqlite3_stmt *puts[TABLE_COUNT];
  int format;
  bool failed;
  mf_error failure;
};

static void fail(mf_store *store, int code, const char *cause) {
  if (store->failed)
    return;
  store->failed = true;
  mf_fail(&store->failure, "cannot use the job's state in %s: %s", store->path, cause);
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
    mf_hint(&store->failure, "the file is damaged; copy again under another job name");
  else
    mf_hint(&store->failure, "check that its disk has free space and can be written, then run the "
                             "same command again");
}

static bool check(mf_store *store, int code) {
  if (code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE)
    fail(store, code, sqlite3_errmsg(store->db));
  return !store->failed;
}

static bool report(const mf_store *store, mf_error *err) {
  if (store->failed)
    *err = store->failure;
  return !store->failed;
}

static bool execute(mf_store *store, const char *sql) {
  return !store->failed && check(store, sqlite3_exec(store->db, sql, NULL, NULL, NULL));
}

/* Takes ownership of `sql`. */
static sqlite3_stmt *prepare(mf_store *store, char *sql) {
  sqlite3_stmt *statement = NULL;
  if (!store->failed)
    check(store, sqlite3_prepare_v2(store->db, sql, -1, &statement, NULL));
  bson_free(sql);
  return statement;
}

static bool has_row(mf_store *store, sqlite3_stmt *statement) {
  if (store->failed)
    return false;
  int code = sqlite3_step(statement);
  return check(store, code) && code == SQLITE_ROW;
}

static bool begin(mf_store *store) {
  return !store->failed && (!sqlite3_get_autocommit(store->db) || execute(store, "BEGIN"));
}

static void read_format(mf_store *store) {
  sqlite3_stmt *statement = prepare(store, bson_strdup("PRAGMA user_version"));
  if (has_row(store, statement))
    store->format = sqlite3_column_int(statement, 0);
  sqlite3_finalize(statement);
  if (store->format > FORMAT) {
    fail(store, SQLITE_ERROR, "a later release of mongoferry wrote it");
    mf_hint(&store->failure, "use that release for this job");
  }
}

static void create_tables(mf_store *store) {
  mf_text sql = {0};
  for (int i = 0; i < TABLE_COUNT; i++) {
    char *create = mf_table_create_sql(&tables[i]);
    mf_text_add(&sql, "%s;", create);
    bson_free(create);
  }
  mf_text_add(&sql, "PRAGMA user_version = %d; COMMIT", FORMAT);
  if (begin(store) && execute(store, sql.data))
    store->format = FORMAT;
  bson_free(sql.data);
}

static void prepare_to_write(mf_store *store) {
  execute(store, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
  if (store->format == 0)
    create_tables(store);
  for (int i = 0; i < TABLE_COUNT; i++)
    store->puts[i] = prepare(store, mf_table_put_sql(&tables[i]));
}

mf_store *mf_store_open(const char *path, bool to_write, mf_error *err) {
  /* SQLite would create the file for all to read. */
  if (to_write && !mf_path_exists(path) && !mf_file_write(path, "", err))
    return NULL;
  mf_store *store = bson_malloc0(sizeof *store);
  store->path = bson_strdup(path);
  int flags = to_write ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY;
  if (check(store, sqlite3_open_v2(path, &store->db, flags, NULL)))
    sqlite3_busy_timeout(store->db, BUSY_WAIT_MS);
  read_format(store);
  if (to_write)
    prepare_to_write(store);
  if (report(store, err))
    return store;
  mf_store_close(store);
  return NULL;
}

void mf_store_close(mf_store *store) {
  if (!store)
    return;
  for (int i = 0; i < TABLE_COUNT; i++)
    sqlite3_finalize(store->puts[i]);
  sqlite3_close(store->db);
  MF_FREE(store->path, store);
}

static void expect(mf_store *store, bool sound) {
  if (!sound)
    fail(store, SQLITE_CORRUPT, "it holds a value that mongoferry did not write");
}

static void load_job(mf_store *store, mf_job *job) {
  int64_t owner;
  sqlite3_stmt *rows = prepare(store, mf_table_select_sql(&tables[JOB], ""));
  if (has_row(store, rows))
    expect(store, mf_row_read(&tables[JOB], rows, &owner, job) && job->name && job->options);
  sqlite3_finalize(rows);
}

static void load_collections(mf_store *store, mf_job *job) {
  int64_t owner;
  sqlite3_stmt *rows =
      prepare(store, mf_table_select_sql(&tables[COLLECTIONS], "ORDER BY owner, position"));
  while (has_row(store, rows)) {
    mf_collection *row = MF_PUSH(job->collections, job->count);
    expect(store, mf_row_read(&tables[COLLECTIONS], rows, &owner, row) && row->source.db &&
                      row->source.name && row->target.db && row->target.name &&
                      row->position + 1 == (int64_t)job->count);
  }
  sqlite3_finalize(rows);
}

static void load_totals(mf_store *store, mf_job *job) {
  sqlite3_stmt *rows = prepare(store, mf_table_select_sql(&tables[CHUNKS], ""));
  while (has_row(store, rows)) {
    mf_chunk chunk = {0};
    int64_t owner;
    expect(store, mf_row_read(&tables[CHUNKS], rows, &owner, &chunk) && chunk.bounds &&
                      owner >= 0 && owner < (int64_t)job->count);
    if (!store->failed)
      mf_totals_add(&job->collections[owner].totals, &chunk, 1);
    bson_destroy(chunk.bounds);
  }
  sqlite3_finalize(rows);
}

bool mf_store_load(mf_store *store, mf_job *job, mf_error *err) {
  /* One transaction, so that a reader sees the three tables at one moment. */
  if (store->format > 0 && begin(store)) {
    load_job(store, job);
    load_collections(store, job);
    load_totals(store, job);
  }
  if (mf_store_commit(store, err))
    return true;
  mf_job_clear(job);
  return false;
}

bool mf_store_load_chunks(mf_store *store, const mf_collection *collection, mf_chunk **chunks,
                          size_t *count, mf_error *err) {
  sqlite3_stmt *rows =
      prepare(store, mf_table_select_sql(&tables[CHUNKS],
                                         "WHERE owner = ? AND state != ? ORDER BY number"));
  sqlite3_bind_int64(rows, 1, collection->position);
  sqlite3_bind_int(rows, 2, MF_CHUNK_DONE);
  int64_t owner;
  while (has_row(store, rows))
    expect(store, mf_row_read(&tables[CHUNKS], rows, &owner, MF_PUSH(*chunks, *count)));
  sqlite3_finalize(rows);
  return report(store, err);
}

static void put(mf_store *store, int table, int64_t owner, const void *row) {
  if (!begin(store))
    return;
  mf_row_bind(&tables[table], store->puts[table], owner, row);
  check(store, sqlite3_step(store->puts[table]));
  sqlite3_reset(store->puts[table]);
}

void mf_store_forget_collections(mf_store *store) {
  if (begin(store))
    execute(store, "DELETE FROM chunks; DELETE FROM collections");
}

void mf_store_forget_chunks(mf_store *store, const mf_collection *collection) {
  char *sql = bson_strdup_printf("DELETE FROM chunks WHERE owner = %" PRId64, collection->position);
  if (begin(store))
    execute(store, sql);
  bson_free(sql);
}

void mf_store_put_job(mf_store *store, const mf_job *job) {
  put(store, JOB, 0, job);
}

void mf_store_put_collection(mf_store *store, const mf_collection *collection) {
  put(store, COLLECTIONS, 0, collection);
}

void mf_store_put_chunk(mf_store *store, const mf_collection *collection, const mf_chunk *chunk) {
  put(store, CHUNKS, collection->position, chunk);
}

bool mf_store_commit(mf_store *store, mf_error *err) {
  if (!sqlite3_get_autocommit(store->db))
    execute(store, "COMMIT");
  return report(store, err);
}
