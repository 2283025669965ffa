/* Attributes such as os_version are stored and shown as numbers or strings, but compare part by
 * part, as they are spelt: 8.10 is later than 8.6, and is not 8.1. */
#pragma once

#include "match/expr/value.h"

bool version_is_attribute(const char *name);
/* False unless one of the two is a version, and both start with a digit. A missing part counts as
 * 0. `order` gets the sign of left - right. */
bool version_compare(struct value left, struct value right, int *order);
/* A number that grows with the version: 12.10.3 is 12.010003. NaN if it starts with no digit. */
double version_as_number(struct value value);
