#include "tools/cli/commands.h"

#include "gossip/base/text.h"
#include "node/config.h"
#include "tools/cli/print.h"

#include <stdio.h>
#include <strings.h>

enum {
    GROUP_QUERY = GROUP_SOCKET | GROUP_JSON
};

const struct command commands[] = {
    {"submit", "[OPTIONS] (-- COMMAND [ARG]... | -f FILE)", command_submit, WORDS_COMMAND,
     GROUP_JOB | GROUP_FILE | GROUP_DRY_RUN | GROUP_QUERY, "submit a job, and print its id",
     "The command is executed as given, with no shell. A file's jobs are all accepted, or\n"
     "none. Its keys are \"command\" and the job options; the command line wins.",
     "shoal submit --require 'memory >= 16G' --array 1-240 -- ./render.sh\n"
     "echo '{\"command\": [\"make\", \"-j4\"], \"cpus\": 4}' | shoal submit -f -",
     "Jobs"},
    {"run", "[OPTIONS] -- COMMAND [ARG]...", command_run, WORDS_COMMAND,
     GROUP_JOB | GROUP_DRY_RUN | GROUP_SOCKET,
     "submit a job, stream its output, and exit as it did", "Ctrl-C cancels the job.",
     "shoal run --require os=linux -- uname -a"},
    {"wait", "ID[:INDEX]... [--timeout DURATION]", command_wait, WORDS_SOME,
     GROUP_WAIT | GROUP_QUERY, "wait for jobs to finish",
     "The status is 0 if all succeeded, and otherwise 1.",
     "shoal wait $(shoal submit -f jobs.json) --timeout 1h"},
    {"jobs", "[--all]", command_jobs, WORDS_NONE, GROUP_JOBS | GROUP_QUERY,
     "list unfinished jobs, oldest first", NULL, "shoal jobs --all"},
    {"show", "ID[:INDEX]", command_show, WORDS_ONE, GROUP_SHOW | GROUP_QUERY,
     "show a job, and where and how its tasks ran", NULL, "shoal show k3f9x2m1q7-12"},
    {"logs", "ID[:INDEX] [--stderr] [--follow]", command_logs, WORDS_ONE, GROUP_LOGS | GROUP_QUERY,
     "print a task's output, from whichever machine ran it",
     "For a whole array it prints one task after another.", "shoal logs k3f9x2m1q7-12:7 --follow"},
    {"why", "ID", command_why, WORDS_ONE, GROUP_QUERY, "explain why a job is not running", NULL,
     "shoal why k3f9x2m1q7-12"},
    {"cancel", "ID[:INDEX]...", command_change, WORDS_SOME, GROUP_SOCKET, "cancel jobs or tasks",
     "A running task gets SIGTERM, and SIGKILL after its grace.",
     "shoal cancel k3f9x2m1q7-12 k3f9x2m1q7-13:7"},
    {"hold", "ID...", command_change, WORDS_SOME, GROUP_SOCKET, "keep jobs from starting tasks",
     "Tasks that are running go on.", "shoal hold k3f9x2m1q7-12"},
    {"release", "ID...", command_change, WORDS_SOME, GROUP_SOCKET, "let held jobs start tasks",
     NULL, "shoal release k3f9x2m1q7-12"},
    {"retry", "ID...", command_change, WORDS_SOME, GROUP_SOCKET,
     "run failed, lost and cancelled tasks again", NULL, "shoal retry k3f9x2m1q7-12"},
    {"set", "ID... --priority N", command_change, WORDS_SOME, GROUP_SET | GROUP_SOCKET,
     "change the priority of jobs", NULL, "shoal set k3f9x2m1q7-12 --priority 100"},

    {"keygen", "> FILE", command_keygen, WORDS_NONE, 0, "print a new cluster key",
     "Whoever has the key administers the whole cluster. A file gets mode 0600.",
     "shoal keygen > cluster.key", "The cluster"},
    {"agent", "[OPTIONS]", command_agent, WORDS_NONE, 0,
     "run this machine's agent, in the foreground",
     "With no options it is a cluster of one. SIGTERM or Ctrl-C leaves the cluster.",
     "shoal agent --key-file cluster.key --join node1 --attr site=oslo", .options = agent_options},
    {"status", "", command_status, WORDS_NONE, GROUP_QUERY,
     "show this agent, and its view of the cluster", NULL, "shoal status"},
    {"nodes", "", command_nodes, WORDS_NONE, GROUP_QUERY, "list the machines",
     "With --json it also gives every attribute.", "shoal nodes --json"},
    {"node forget", "NAME", command_forget, WORDS_ONE, GROUP_SOCKET,
     "declare a dead machine gone for good",
     "It stops counting for the quorum, and others take over its jobs. A node's id also\n"
     "serves as its name.",
     "shoal node forget node7"},
    {"leave", "", command_leave, WORDS_NONE, GROUP_SOCKET, "make this agent leave the cluster",
     "Its tasks are stopped and requeued. The command returns when the agent has gone.",
     "shoal leave"},
    {"restart", "", command_restart, WORDS_NONE, GROUP_SOCKET,
     "restart this agent, as after an upgrade",
     "Its tasks keep running. The command returns when the new agent answers.", "shoal restart"},

    {"match", "[JOB OPTIONS]", command_match, WORDS_NONE, GROUP_JOB | GROUP_QUERY,
     "list the machines that such a job could use, best first", NULL,
     "shoal match --require 'cpus >= 8' --prefer memory", "Trying things out"},
    {"eval", "EXPR [--attr NAME=VALUE]...", command_eval, WORDS_EXPRESSION, GROUP_EVAL | GROUP_JSON,
     "evaluate an expression, without an agent", NULL,
     "shoal eval 'memory >= 16G' --attr memory=32768"},
    {"sim", "--machines FILE --jobs FILE [OPTIONS]", command_sim, WORDS_NONE, GROUP_JSON,
     "try a policy on simulated machines, without an agent",
     "The files are JSON or JSON Lines, and times are seconds from 0.\n"
     "  a machine  {\"name\": \"n\", \"count\": 10, \"cpus\": 8, \"attributes\": {}, \"down\": "
     "[[60, 90]]}\n"
     "  a job      {\"name\": \"j\", \"at\": 0, \"duration\": 300, \"owner\": \"ann\", \"array\": "
     "\"1-99\"}\n"
     "  a queue    {\"name\": \"q\", \"quota\": \"40%\", \"preempt\": true}\n"
     "  a limit    {\"limit\": \"maya\", \"max\": 20}, among the queues",
     "shoal sim --machines pool.json --jobs week.json --queues policy.json",
     .options = sim_options},
    {"help", "[COMMAND]", command_help, WORDS_ANY, 0, "describe a command, with an example", NULL,
     "shoal help submit"},
    {0},
};

/* How many of the words spell the name: 0, 1 or 2. */
static size_t match_name(const char *name, char *const *words)
{
    size_t size = strcspn(name, " ");
    if (strlen(words[0]) != size || strncasecmp(name, words[0], size) != 0)
        return 0;
    if (!name[size])
        return 1;
    return words[1] && strcasecmp(name + size + 1, words[1]) == 0 ? 2 : 0;
}

const struct command *command_find(char ***words, struct error *error)
{
    char **given = *words;
    struct buf both = {0};
    buf_printf(&both, "%s %s", given[0], given[1] ? given[1] : "");
    struct spelling of_one = {.word = given[0]};
    struct spelling of_two = {.word = buf_text(&both)};
    const struct command *command = commands;
    for (; command->name && !match_name(command->name, given); command++) {
        const char *second = strchr(command->name, ' ');
        spelling_offer(second ? &of_two : &of_one, command->name);
        bool is_first_word = second && strlen(given[0]) == (size_t)(second - command->name) &&
                             strncasecmp(command->name, given[0], strlen(given[0])) == 0;
        if (is_first_word || (second && strcasecmp(second + 1, given[0]) == 0))
            of_two.best = command->name;
    }
    if (command->name)
        *words += match_name(command->name, given);
    else if (of_one.best || of_two.best)
        error_input(error, "unknown command '%.64s': did you mean 'shoal %s'?",
                    of_two.best && of_two.distance ? of_two.word : given[0],
                    of_two.best ? of_two.best : of_one.best);
    else
        error_input(error, "unknown command '%.64s': 'shoal --help' lists the commands", given[0]);
    buf_free(&both);
    return command->name ? command : NULL;
}

static bool dispatch(struct invocation *it, struct error *error)
{
    const struct arguments *arguments = &it->arguments;
    if (arguments->version) {
        puts("shoal " SHOAL_VERSION);
        return true;
    }
    if (arguments->command && !arguments->help)
        return arguments->command->run(it, error);
    struct buf text = {0};
    if (arguments->command)
        help_describe(&text, arguments->command);
    else
        help_describe_all(&text);
    fputs(buf_text(&text), arguments->help ? stdout : stderr);
    buf_free(&text);
    it->exit_status = arguments->help ? 0 : ERROR_INPUT;
    return true;
}

int commands_main(char **argv)
{
    struct invocation it = {0};
    struct error error;
    bool ok = arguments_parse(argv, &it.arguments, &error);
    client_init(&it.client, it.arguments.socket);
    ok = ok && dispatch(&it, &error) && print_flush(&error);
    if (!ok)
        print_note("%s", error.text);
    client_free(&it.client);
    arguments_free(&it.arguments);
    return ok ? it.exit_status : (int)error.kind;
}
