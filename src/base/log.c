#include "mongoferry/base.h"

static uv_once_t once = UV_ONCE_INIT;
static uv_mutex_t mutex;
static mf_level shown_from = MF_INFO;
static uv_file log_file = -1;
static char *footer;

static void create_mutex(void) {
  BSON_ASSERT(uv_mutex_init(&mutex) == 0);
}

static void lock(void) {
  uv_once(&once, create_mutex);
  uv_mutex_lock(&mutex);
}

void mf_log_set_threshold(mf_level threshold) {
  shown_from = threshold;
}

bool mf_log_is_terminal(void) {
  return uv_guess_handle(2) == UV_TTY;
}

bool mf_log_open(const char *path, mf_error *err) {
  lock();
  mf_file_close(&log_file);
  bool ok = mf_file_open(path, UV_FS_O_WRONLY | UV_FS_O_CREAT | UV_FS_O_APPEND, &log_file, err);
  uv_mutex_unlock(&mutex);
  return ok;
}

void mf_log_close(void) {
  lock();
  mf_file_close(&log_file);
  uv_mutex_unlock(&mutex);
}

/* Writes `line` where the footer was, then `next_footer`, in one piece so that nothing flickers. */
static void show(const char *line, const char *next_footer) {
  mf_text out = {0};
  for (const char *c = footer; c && *c; c++)
    if (*c == '\n')
      mf_text_add(&out, "\033[A");
  mf_text_add(&out, "%s%s%s", footer ? "\r\033[J" : "", line, next_footer ? next_footer : "");
  fputs(out.data, stderr);
  bson_free(out.data);
}

void mf_log_set_footer(const char *lines) {
  lock();
  show("", lines);
  mf_replace(&footer, lines);
  uv_mutex_unlock(&mutex);
}

static void write_line(mf_level level, const char *prefix, const char *message) {
  char *printable = mf_printable(message);
  char *line = bson_strdup_printf("%s%s\n", prefix, printable);
  char *stamped = bson_strdup_printf("%s %s", mf_time_label(mf_now_ms()).text, line);
  lock();
  /* A log that cannot be written must not stop a migration. */
  if (log_file >= 0)
    (void)mf_file_write_all(log_file, stamped, strlen(stamped));
  if (level >= shown_from)
    show(log_file >= 0 && !mf_log_is_terminal() ? stamped : line, footer);
  uv_mutex_unlock(&mutex);
  bson_free(stamped);
  bson_free(line);
  bson_free(printable);
}

void mf_log(mf_level level, const char *format, ...) {
  static const char *const prefixes[] = {"", "", "warning: ", "error: "};
  va_list arguments;
  va_start(arguments, format);
  char *message = bson_strdupv_printf(format, arguments);
  va_end(arguments);
  write_line(level, prefixes[level], message);
  bson_free(message);
}

void mf_log_error(const mf_error *err) {
  mf_log(MF_ERROR, "%s", err->message);
  if (err->hint[0])
    write_line(MF_ERROR, "  hint: ", err->hint);
}
