#include "check.h"

#include "tools/internal.h"

TEST(each_system_gets_its_archive) {
  const char *cases[][3] = {
      {"VERSION_ID=\"12\"\nID=debian\n", "x86_64", "debian12-x86_64"},
      {"ID=debian\nVERSION_ID=\"13\"", "x86_64", "debian12-x86_64"},
      {"ID=debian\nVERSION_ID=\"12\"", "aarch64", "ubuntu2004-arm64"},
      {"ID_LIKE=debian\nID=ubuntu\nVERSION_ID=\"22.04\"", "aarch64", "ubuntu2204-arm64"},
      {"ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\nVERSION_ID=9.3", "x86_64", "rhel88-x86_64"},
      {"ID=\"amzn\"\nID_LIKE=fedora\nVERSION_ID=\"2023\"", "aarch64", "amazon2023-aarch64"},
      {"ID=\"sles\"\nID_LIKE=\"suse\"\nVERSION_ID=\"15.5\"", "x86_64", "suse15-x86_64"},
  };
  for (size_t i = 0; i < MF_LENGTH(cases); i++) {
    char *expected = bson_strdup_printf(
        "https://fastdl.mongodb.org/tools/db/mongodb-database-tools-%s-100.16.1.tgz", cases[i][2]);
    assert_text(mf_release_url(cases[i][0], cases[i][1]), expected);
    bson_free(expected);
  }
}

TEST(an_unknown_system_gets_none) {
  assert_null(mf_release_url("ID=alpine\nVERSION_ID=3.20", "x86_64"));
  assert_null(mf_release_url("ID=debian\nVERSION_ID=12", "riscv64"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_system_gets_its_archive),
      cmocka_unit_test(an_unknown_system_gets_none),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
