/* Keys that Shoal has nothing for. Those that decide what runs, where its files go or what counts
 * as success are refused; the rest get a warning. */
#include "tools/import/condor.h"

#include "gossip/base/text.h"

struct key_rule {
    const char *names;
    bool refuses;
    const char *advice;
    const char *fine_values; /* that ask for what Shoal does anyway */
};

static const struct key_rule rules[] = {
    {"universe", true,
     "only the vanilla universe can run here; for a container, make the executable a script that "
     "starts it",
     "vanilla 5"},
    {"docker_image container_image MY.SingularityImage MY.ApptainerImage MY.ContainerImage "
     "MY.DockerImage",
     true, "Shoal runs no container images: make the executable a script that starts the container",
     ""},
    {"machine_count", true, "a task runs on one machine: ask for its cpus with request_cpus", "1"},
    {"grid_resource", true, "jobs are not passed on to other systems", ""},
    {"output_destination", true, "files come back only to the submit directory: drop this key", ""},
    {"remote_initialdir MY.PreCmd MY.PostCmd", true, "do that in a script that wraps the program",
     ""},
    {"deferral_time cron_minute cron_hour cron_day_of_month cron_month cron_day_of_week", true,
     "jobs have no start time: submit with --hold, and run 'shoal release' from cron or at", ""},
    {"success_exit_code", true, "only 0 is success: wrap the program in a script", "0"},
    {"checkpoint_exit_code", true, "a task is not restarted from checkpoints: loop in a script",
     ""},
    {"noop_job", true, "the job would run: leave it out of the queue statement", "false"},
    {"x509userproxy use_x509userproxy use_oauth_services use_scitokens scitokens_file", true,
     "credentials are not delegated: send the file with transfer_input_files", "false"},
    {"log log_xml dagman_log", false, "there is no event log; see 'shoal show'", "false /dev/null"},
    {"notification notify_user email_attributes", false, "no mail is sent; see 'shoal wait'",
     "never"},
    {"when_to_transfer_output", false, "files come back when the task exits", "on_exit"},
    {"stream_output stream_error stream_input", false, "see 'shoal logs --follow'", "false"},
    {"accounting_group accounting_group_user nice_user", false,
     "choose a queue with --queue, or a priority", "false"},
    {"max_idle max_materialize", false, "to cap running tasks, see --max-running and --limit", ""},
    {"on_exit_remove", false, "a task that exits is finished, unless max_retries is set", "true"},
    {"on_exit_hold on_exit_hold_reason on_exit_hold_subcode periodic_hold periodic_hold_reason "
     "periodic_hold_subcode periodic_release periodic_remove periodic_vacate retry_until "
     "retry_request_memory retry_request_disk",
     false, "a task is stopped only by --timeout, and run again only by max_retries", "false"},
    {"kill_sig remove_kill_sig hold_kill_sig", false, "a task is stopped with SIGTERM",
     "SIGTERM 15"},
    {"leave_in_queue job_lease_duration coresize image_size copy_to_spool want_graceful_removal "
     "description submit_event_notes transfer_plugins transfer_checkpoint_files run_as_owner "
     "max_transfer_input_mb max_transfer_output_mb encrypt_input_files encrypt_output_files "
     "encrypt_execute_directory job_machine_attrs job_ad_information_attrs keep_claim_idle "
     "want_io_proxy next_job_start_delay transfer_output transfer_error stack_size",
     false, "Shoal has nothing like it", ""},
};

const struct key_rule *condor_rule_for(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (import_is_one_of(name, rules[i].names))
            return &rules[i];
    return NULL;
}

/* All refusals are named at once, since they tend to come together: a universe and its image. */
void condor_apply_rules(struct condor *condor)
{
    struct importer *importer = condor->importer;
    struct directive first = {0};
    struct buf refusals = {0};
    vec_each (macro, &condor->macros) {
        const struct key_rule *rule = (*macro)->rule;
        if (!rule)
            continue;
        condor->marks = true;
        struct directive at = condor_read_macro(condor, *macro);
        condor->marks = false;
        if (!at.value || import_is_one_of(at.value, rule->fine_values))
            continue;
        if (!rule->refuses) {
            importer_warn(importer, &at, "ignored: %s", rule->advice);
            continue;
        }
        if (first.key)
            buf_printf(&refusals, "\nline %zu: %s: ", at.line, at.key);
        else
            first = at;
        buf_printf(&refusals, "'%.64s' is refused: %s", at.value, rule->advice);
    }
    if (first.key)
        importer_refuse(importer, &first, "%s", buf_text(&refusals));
    buf_free(&refusals);
}

void condor_warn_of_unused(struct condor *condor)
{
    static const char *const common[] = {"executable",
                                         "arguments",
                                         "environment",
                                         "getenv",
                                         "input",
                                         "output",
                                         "error",
                                         "initialdir",
                                         "requirements",
                                         "rank",
                                         "priority",
                                         "request_cpus",
                                         "request_memory",
                                         "request_disk",
                                         "request_gpus",
                                         "require_gpus",
                                         "max_retries",
                                         "concurrency_limits",
                                         "should_transfer_files",
                                         "transfer_executable",
                                         "transfer_input_files",
                                         "transfer_output_files",
                                         "transfer_output_remaps",
                                         "batch_name",
                                         "universe"};
    vec_each (each, &condor->macros) {
        const struct macro *macro = *each;
        if (macro->used)
            continue;
        struct directive at = {macro->key, .line = macro->line};
        struct spelling spelling = {.word = macro->name};
        for (size_t i = 0; i < COUNT_OF(common); i++)
            spelling_offer(&spelling, common[i]);
        if (spelling.best && strcasecmp(spelling.best, macro->name) != 0)
            importer_warn(condor->importer, &at, "ignored: did you mean %s?", spelling.best);
        else
            importer_warn(condor->importer, &at,
                          "ignored: no queue statement after it uses it, as a key or a macro");
    }
}
