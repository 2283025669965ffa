/* The clocks of the agent and its runner. */
#pragma once

#include "gossip/wire/link.h"

struct instant clock_now(void);
/* CLOCK_BOOTTIME alone. Unlike libuv's clock, it runs on while the machine is suspended. */
int64_t clock_now_ms(void);
int64_t clock_now_us(void);
/* What the calling thread has used. */
int64_t clock_thread_cpu_us(void);
