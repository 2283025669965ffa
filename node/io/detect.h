/* What this machine is, as far as the system tells. */
#pragma once

#include "match/expr/attrs.h"

/* The caller frees it. */
char *detect_host_name(void);
/* Sets os, distro, os_version, arch, cpus, memory, cpu_model and cpu_flags. */
void detect_machine(struct attrs *attrs);
/* These two take the text of /etc/os-release and of /proc/cpuinfo, and cut it up. */
void detect_from_os_release(struct attrs *attrs, char *text);
void detect_from_cpuinfo(struct attrs *attrs, char *text);
/* The load average over a minute. */
double detect_load(void);
/* It changes when the machine restarts, and is kept in files. 0 if the system does not tell. */
uint64_t detect_boot(void);
