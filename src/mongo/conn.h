/* What the files of mongo/ share. */
#ifndef MONGOFERRY_MONGO_CONN_H
#define MONGOFERRY_MONGO_CONN_H

#include "mongoferry/mongo.h"

bool mf_conn_open(mf_conn *conn, mf_error *err);
/* mf_command with libmongoc's options, such as a session and a server. */
bool mf_command_routed(mf_conn *conn, const char *db, bson_t *command, const bson_t *routing,
                       bson_t *reply, mf_error *err);
/* Turns a library's error into ours, and decides whether a retry can help. */
bool mf_fail_driver(mf_conn *conn, const bson_error_t *cause, const bson_t *reply, mf_error *err);

#endif
