/* Replays, without libFuzzer, each target's seeds, its packed corpus, and every input that has ever
 * broken it. */
#include "gossip/wire/codec.h"
#include "tests/check.h"
#include "tests/fuzz/targets.h"

#include <glob.h>

static struct buf read_file(const char *path)
{
    struct buf bytes = {0};
    FILE *file = fopen(path, "rb");
    REQUIRE(file);
    uint8_t chunk[4096];
    for (size_t size; (size = fread(chunk, 1, sizeof(chunk), file)) > 0;)
        buf_append(&bytes, chunk, size);
    fclose(file);
    return bytes;
}

/* Frees the inputs. */
static void replay_all(const struct fuzz_target *target, struct buf *inputs)
{
    assert_true(inputs->size > 0);
    struct reader in = {.rest = buf_slice(inputs)};
    while (reader_more(&in))
        fuzz_run(target->run, read_bytes(&in));
    assert_false(in.failed);
    buf_free(inputs);
}

static void replay_findings(const struct fuzz_target *target)
{
    char pattern[64];
    snprintf(pattern, sizeof(pattern), "fuzz/findings/%s-*", target->name);
    glob_t paths = {0};
    int status = glob(pattern, 0, NULL, &paths);
    assert_true(status == 0 || status == GLOB_NOMATCH);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        print_message("%s\n", paths.gl_pathv[i]);
        struct buf input = read_file(paths.gl_pathv[i]);
        fuzz_run(target->run, buf_slice(&input));
        buf_free(&input);
    }
    globfree(&paths);
}

static void replay(void **state)
{
    const struct fuzz_target *target = *state;
    struct buf inputs = {0};
    target->seed(&inputs);
    replay_all(target, &inputs);
    char path[64];
    snprintf(path, sizeof(path), "fuzz/corpus/%s.pack", target->name);
    inputs = read_file(path);
    replay_all(target, &inputs);
    replay_findings(target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        {"wire", replay, .initial_state = (void *)&fuzz_wire},
        {"records", replay, .initial_state = (void *)&fuzz_records},
        {"expr", replay, .initial_state = (void *)&fuzz_expr},
        {"control", replay, .initial_state = (void *)&fuzz_control},
        {"import", replay, .initial_state = (void *)&fuzz_import},
        {"config", replay, .initial_state = (void *)&fuzz_config},
        {"files", replay, .initial_state = (void *)&fuzz_files},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
