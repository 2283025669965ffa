/* A library for dlopen. The loader takes each thread's copy of its variable from malloc. */

void **thread_local_slot(void);

void **thread_local_slot(void)
{
    static _Thread_local void *slot;
    return &slot;
}
