/* The command line. */
#ifndef MONGOFERRY_CLI_H
#define MONGOFERRY_CLI_H

#include "mongoferry/base.h"

mf_exit mf_cli_main(int argc, char **argv);

#endif
