#include "mongoferry/base.h"

#include <ctype.h>

static mf_strings secrets;

void mf_secret_add(const char *secret) {
  if (secret && *secret && !mf_strings_have(&secrets, secret))
    mf_strings_add(&secrets, bson_strdup(secret));
}

/* How many bytes at `text` must not be shown. */
static size_t hidden_length(const char *text) {
  /* The tools print their URI when they cannot connect, with its escapes garbled. */
  if (mf_starts_with(text, "mongodb://") || mf_starts_with(text, "mongodb+srv://"))
    return strcspn(text, " \n");
  size_t longest = 0;
  for (size_t i = 0; i < secrets.count; i++)
    if (mf_starts_with(text, secrets.items[i]))
      longest = BSON_MAX(longest, strlen(secrets.items[i]));
  return longest;
}

/* Servers quote a document or a key in braces, and a few values bare, after these words. */
static bool starts_field_values(const char *text) {
  static const char *const openings[] = {
      "{",
      " dup key:",
      "language override unsupported:",
      ", lng:",
  };
  for (size_t i = 0; i < MF_LENGTH(openings); i++)
    if (mf_starts_with(text, openings[i]))
      return true;
  return false;
}

/* An expression that fails on a document quotes the value in many ways, after a few plain words. */
static const char *end_of_plain_cause(const char *text) {
  static const char lead[] = "caused by :: ";
  const char *failure = strstr(text, "xecutor error");
  const char *cause = failure ? strstr(failure, lead) : NULL;
  if (!cause)
    return NULL;
  for (cause += strlen(lead); isalpha((unsigned char)*cause) || *cause == ' ' || *cause == '$';)
    cause++;
  return cause;
}

char *mf_redact(const char *text) {
  /* These quote an index's spec, and give the cause after it. */
  bool of_a_spec =
      mf_starts_with(text, "Error in specification") || mf_starts_with(text, ". Index spec");
  const char *end = end_of_plain_cause(text);
  mf_text out = {0};
  mf_text_append(&out, "", 0);
  while (*text && (!end || text < end) && (of_a_spec || !starts_field_values(text))) {
    size_t hidden = hidden_length(text);
    mf_text_append(&out, hidden ? "***" : text, hidden ? 3 : 1);
    text += hidden ? hidden : 1;
  }
  if (mf_starts_with(text, "language override unsupported"))
    mf_text_add(&out, "a document names a language that the text index does not support");
  else if (*text && !mf_starts_with(text, " dup key:"))
    mf_text_add(&out, *text == '{' ? "{...}" : "...");
  return out.data;
}
