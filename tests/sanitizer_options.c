/* Linked into every program that is built with ASan, so that no environment can drop it.
 *
 * The runtimes of clang 14 and gcc 12 guess the bounds of a loaded library's thread-local block.
 * They guess wrong if malloc puts it 16 bytes into a page, and the leak check then crashes. An
 * agent that serves HTTP gets such a block, from GnuTLS. The check needs no guess: it also scans
 * all that the loader has allocated. */

// NOLINTBEGIN(bugprone-reserved-identifier): the runtime's name
const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
    return "intercept_tls_get_addr=0";
}
// NOLINTEND(bugprone-reserved-identifier)
