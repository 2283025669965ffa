/* The leak check itself, under tests/sanitizer_options.c. */
#include "tests/check.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    MISREAD_OFFSET = 16,
    MAX_FILLERS = 4 * PAGE / MISREAD_OFFSET
};
enum verdict {
    CLEAN = 10,
    LEAKY,
    NEVER_PLACED
};

/* Absent from a build without ASan. */
int finds_leaks(void) __asm__("__lsan_do_recoverable_leak_check") __attribute__((weak));

struct trial {
    void **(*slot)(void);
    size_t fillers;
    bool keeps_block;
};

static void *allocate_into(void *slot)
{
    *(void **)slot = malloc(PAGE);
    return NULL;
}

/* Another thread allocates, so that no stack or register here holds the address. */
static void run_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, argument) != 0 || pthread_join(thread, NULL) != 0)
        abort();
}

static void *check_if_placed(void *argument)
{
    const struct trial *trial = argument;
    for (size_t i = 0; i < trial->fillers; i++) {
        void *volatile filler = malloc(sizeof(void *));
        free(filler); /* the quarantine keeps its place taken */
    }
    void **slot = trial->slot();
    if ((uintptr_t)slot % PAGE != MISREAD_OFFSET)
        return NULL;
    run_thread(allocate_into, slot);
    if (!trial->keeps_block)
        *slot = NULL;
    _exit(finds_leaks() ? LEAKY : CLEAN);
}

static void assert_verdict(bool keeps_block, enum verdict expected)
{
    struct trial trial = {.keeps_block = keeps_block};
    if (!finds_leaks)
        skip();
    void *module = dlopen(THREAD_LOCAL_MODULE, RTLD_NOW | RTLD_NODELETE);
    assert_non_null(module);
    void *slot = dlsym(module, "thread_local_slot");
    assert_non_null(slot);
    dlclose(module);
    memcpy(&trial.slot, &slot, sizeof(slot));

    pid_t child = fork();
    if (child == 0) {
        if (expected == LEAKY)
            close(STDERR_FILENO); /* its report would look like a failure */
        for (; trial.fillers < MAX_FILLERS; trial.fillers++)
            run_thread(check_if_placed, &trial);
        _exit(NEVER_PLACED);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), expected);
}

TEST(what_a_loaded_library_holds_for_a_thread_is_no_leak)
{
    assert_verdict(true, CLEAN);
}

TEST(what_it_has_dropped_is_one)
{
    assert_verdict(false, LEAKY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_a_loaded_library_holds_for_a_thread_is_no_leak),
        cmocka_unit_test(what_it_has_dropped_is_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
