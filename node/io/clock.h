/* The agent's clocks. */
#pragma once

#include "gossip/wire/link.h"

struct instant clock_now(void);
/* CLOCK_BOOTTIME alone. Unlike libuv's clock, it runs on while the machine is suspended. */
int64_t clock_now_ms(void);
