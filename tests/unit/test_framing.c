#include "check.h"

#include "copy/spool.h"

TEST(documents_are_counted_however_the_stream_is_cut) {
  for (uint64_t round = 1; round <= 200; round++) {
    uint64_t seed = round * 7919;
    mf_text stream = {0};
    uint32_t documents = 1 + random_below(&seed, 20);
    for (uint32_t i = 0; i < documents; i++) {
      bson_t *document = bson_new();
      for (uint32_t field = random_below(&seed, 80); field > 0; field--)
        BSON_APPEND_INT32(document, "n", 5);
      mf_text_append(&stream, (const char *)bson_get_data(document), document->len);
      bson_destroy(document);
    }
    mf_framing framing = {0};
    const uint8_t *bytes = (const uint8_t *)stream.data;
    for (size_t at = 0, piece; at < stream.length - 1; at += piece) {
      piece = 1 + random_below(&seed, round % 2 ? 3 : 900);
      piece = BSON_MIN(piece, stream.length - 1 - at);
      mf_framing_feed(&framing, bytes + at, piece);
    }
    assert_false(mf_framing_is_whole(&framing));
    mf_framing_feed(&framing, bytes + stream.length - 1, 1);
    assert_true(mf_framing_is_whole(&framing));
    assert_int_equal(framing.documents, documents);
    bson_free(stream.data);
  }
}

TEST(an_impossible_length_is_damage) {
  mf_framing framing = {0};
  mf_framing_feed(&framing, (const uint8_t[]){4, 0, 0, 0}, 4);
  assert_false(mf_framing_is_whole(&framing));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(documents_are_counted_however_the_stream_is_cut),
      cmocka_unit_test(an_impossible_length_is_damage),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
