/* The memory of a set of processes, from /proc. What counts is what the kernel could not simply
 * drop: anonymous and shared memory, in RAM or in swap, and not the pages of files. */
#pragma once

#include "node/runner/census.h"

/* Quick, but a page counts once for each process that maps it. */
uint64_t footprint_ceiling_kib(const process_list *processes);
/* Each page counts once. It walks their page tables, so it belongs on a worker. */
uint64_t footprint_exact_kib(const process_list *processes);
