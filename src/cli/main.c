#include "mongoferry/cli.h"

int main(int argc, char **argv) {
  mf_platform_start();
  return (int)mf_cli_main(argc, argv);
}
