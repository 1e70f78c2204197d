#include "mongoferry/base.h"

void mf_error_set(mf_error *err, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  /* The arguments may point into the error itself. */
  char *message = bson_strdupv_printf(format, arguments);
  va_end(arguments);
  memset(err, 0, sizeof *err);
  bson_strncpy(err->message, message, sizeof err->message);
  bson_free(message);
}

void mf_error_set_hint(mf_error *err, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  bson_vsnprintf(err->hint, sizeof err->hint, format, arguments);
  va_end(arguments);
}

void mf_error_add_context(mf_error *err, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *context = bson_strdupv_printf(format, arguments);
  va_end(arguments);
  char *message = bson_strdup_printf("%s: %s", context, err->message);
  bson_strncpy(err->message, message, sizeof err->message);
  bson_free(message);
  bson_free(context);
}

void mf_error_set_system(mf_error *err, int uv_status, const char *action, const char *path) {
  char cause[128];
  mf_error_set(err, "cannot %s %s: %s", action, path,
               uv_strerror_r(uv_status, cause, sizeof cause));
  err->code = uv_status;
  if (uv_status == UV_ENOSPC)
    mf_error_set_hint(err, "free some space on that disk, then run the same command again");
  else if (uv_status == UV_EACCES || uv_status == UV_EPERM || uv_status == UV_EROFS)
    mf_error_set_hint(err, "give this user access to it, or choose another place");
}
