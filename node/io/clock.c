#include "node/io/clock.h"

#include <time.h>

int64_t clock_now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

struct instant clock_now(void)
{
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    uint64_t seconds = wall.tv_sec > 0 ? (uint64_t)wall.tv_sec : 0;
    return (struct instant){clock_now_ms(), seconds * 1000000 + (uint64_t)wall.tv_nsec / 1000};
}
