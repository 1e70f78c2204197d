/* Finding, installing and running mongodump and mongorestore. */
#ifndef MONGOFERRY_TOOLS_H
#define MONGOFERRY_TOOLS_H

#include "mongoferry/mongo.h"
#include "mongoferry/options.h"

typedef struct {
  char *folder;
  char *version;
} mf_tools;

/* Looks in --tools-dir, else the cache, else PATH. Success with no folder means there are none. */
bool mf_tools_find(const mf_options *options, mf_tools *tools, mf_error *err);
/* Puts an archive's tools into the cache. `origin` is a URL, a file, or NULL for --tools-url. */
bool mf_tools_install(const mf_options *options, const char *origin, mf_tools *tools,
                      mf_error *err);
void mf_tools_clear(mf_tools *tools);

/* Why the tools cannot carry this collection exactly, or NULL if they can. */
const char *mf_tools_obstacle(const char *collection);

/* One run of a tool. The caller fills the first part, and keeps it alive until `done`. */
typedef struct mf_transfer mf_transfer;
struct mf_transfer {
  const mf_tools *tools;
  const mf_uri *uri;
  const mf_server *server;
  const char *db, *collection;
  const char *file; /* the dump's query, or the restore's input */
  void (*done)(mf_transfer *transfer);
  void *owner;

  /* For a restore only. */
  int64_t writers, batch_documents;
  bool gzipped, ignores_validator;

  bool ok; /* it exited cleanly, gave its count, and refused no document */
  int64_t documents;
  mf_error err;
  int64_t news; /* rises with each line that differs from the one before */

  struct mf_child *child;
  struct mf_tool_report *report;
};

/* After success `done` is called once, from the loop. A failure is in transfer->err.
 * The caller reads the documents from the pipe `output`, and closes it. */
bool mf_dump_start(uv_loop_t *loop, mf_transfer *transfer, uv_file *output);
/* With `input`, it reads no file: the caller writes plain BSON to that pipe, and closes it. */
bool mf_restore_start(uv_loop_t *loop, mf_transfer *transfer, uv_file *input);
/* 0 once it has ended. */
int mf_transfer_pid(const mf_transfer *transfer);
/* `done` still follows. */
void mf_transfer_kill(mf_transfer *transfer);

#endif
