#include "mongoferry/base.h"

void mf_findings_add(mf_findings *findings, mf_level level, const char *topic, const char *format,
                     ...) {
  va_list arguments;
  va_start(arguments, format);
  char *message = bson_strdupv_printf(format, arguments);
  va_end(arguments);
  *MF_PUSH(findings->items, findings->count) = (mf_finding){level, topic, message, NULL};
  findings->errors += level == MF_ERROR;
}

bool mf_findings_check(mf_findings *findings, const char *topic, bool passed, const mf_error *err) {
  if (passed)
    return true;
  mf_findings_add(findings, MF_ERROR, topic, "%s", err->message);
  findings->items[findings->count - 1].hint = err->hint[0] ? bson_strdup(err->hint) : NULL;
  return false;
}

void mf_findings_clear(mf_findings *findings) {
  for (size_t i = 0; i < findings->count; i++)
    MF_FREE(findings->items[i].message, findings->items[i].hint);
  bson_free(findings->items);
  *findings = (mf_findings){0};
}
