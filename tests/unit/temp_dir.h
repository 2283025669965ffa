/* A fresh directory as the working directory of one test. */
#pragma once

#include "gossip/base/buf.h"

int temp_dir_enter(void **state);
int temp_dir_leave(void **state);
#define TEST_IN_TEMP_DIR(name) cmocka_unit_test_setup_teardown(name, temp_dir_enter, temp_dir_leave)

/* The file gets mode 0600. */
void temp_dir_write(const char *path, struct slice contents);
/* The caller frees it. */
struct buf temp_dir_read(const char *path);
/* Where the tests were started. */
const char *temp_dir_origin(void);
