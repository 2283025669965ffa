"""The protocol bugs that tools/mutate plants, one at a time.

An edit is a file, a text that it holds exactly once, and what replaces that text. A bug has several
edits where several mechanisms guard the same promise. The hunter must find it, unless it names a
scenario: that is for a race too narrow for a short hunt, or a rule that is not a promise.
"""

from typing import NamedTuple


class Mutant(NamedTuple):
    name: str
    bug: str
    edits: list[tuple[str, str, str]]
    scenario: str = ""


MUTANTS = [
    # The log.
    Mutant("send-before-sync", "A record leaves before it is on its author's disk.", [
        ("gossip/log/log.c",
         "commit_add(log, record, wait_ms == 0);",
         "commit_add(log, record, wait_ms == 0); spread_own(log, record);"),
    ]),
    Mutant("one-disk", "A submit is acknowledged on one disk.", [
        ("gossip/log/keep.c",
         "if (keep->failed || keep->confirmed)",
         "keep->confirmed |= keep->serial <= log->commit.durable_serial;"
         "if (keep->failed || *outcome == KEPT_TWICE)"),
    ]),
    Mutant("confirm-before-sync", "A peer confirms a job that is only in its memory.", [
        ("gossip/log/serve.c",
         "request->serial > log->commit.durable_serial",
         "(request->type != MESSAGE_KEEP && request->serial > log->commit.durable_serial)"),
    ]),
    Mutant("refused-job-kept", "A job that a full disk refused is written later.", [
        ("gossip/log/commit.c", "is_own(log, record) && opens_subject(record)", "false"),
    ]),
    Mutant("skip-without-retired", "Compacted records are skipped without the retired set.", [
        ("gossip/log/log.c", "retire(log, of_stream->stream, &of_stream->seqs);", ";"),
        ("node/core/steward/drops.c", "ranges_add_all(&draft->jobs, earlier);", ";"),
    ]),
    Mutant("no-fetch-from-leaver", "A node fetches only from peers that it knows as members.", [
        ("gossip/log/serve.c",
         "sync_request(log, request->peer);",
         "log_sync_with(log, request->peer.id);"),
        ("gossip/log/spread.c", "sync_request(log, from);", "log_sync_with(log, from.id);"),
    ], "a_node_that_joins_while_its_only_peer_leaves_gets_its_results"),
    Mutant("want-from-memory", "A record that has left memory is announced, but not sent.", [
        ("gossip/log/spread.c", "on_disk.count > 0", "false"),
    ], "announced_records_are_sent_although_they_have_left_memory"),
    Mutant("follow-any-clock", "A far-future stamp drags other clocks along.", [
        ("gossip/log/log.c", "time_us <= log->link->time.wall_us + MAX_CLOCK_LEAD_US", "true"),
        ("gossip/log/log.c", "log->clock_us > wall_us + 2 * MAX_CLOCK_LEAD_US", "false"),
    ], "a_far_future_stamp_drags_no_clock_along"),

    # The ledger.
    Mutant("partial-batch", "A batch takes effect job by job.", [
        ("node/core/ledger/ledger.c", "seqs.first == seqs.last", "true"),
    ]),
    Mutant("grant-after-result", "A grant that its result overtook revives the run.", [
        ("node/job/fold.c", "job_attempt_has_ended(job, walk.number, attempts->round)",
         "false"),
    ]),
    Mutant("last-change-wins", "Of two changes to a job, the last to arrive wins.", [
        ("node/job/fold.c", "COMPARE(change->version, control->version)", "1"),
    ]),
    Mutant("last-term-wins", "Of two terms, the last to arrive wins.", [
        ("node/job/fold.c", "term_compare(change->term, job->term)", "1"),
    ]),
    Mutant("cancelled-requeues", "A cancelled result makes its task pending.", [
        ("node/job/fold.c", "return &round->cancelled;", "return &round->interrupted;"),
    ], "a_steward_that_hears_of_a_cancelled_run_before_the_cancel_grants_nothing"),
    Mutant("requeue-at-most-once", "An at-most-once task is requeued when its lease lapses.", [
        ("node/job/fold.c", "runs[i].lapsed > 0", "false"),
    ]),
    Mutant("recall-loses-records", "Records that waited for their job's recall are lost.", [
        ("node/core/ledger/recall.c", "ledger_apply_late(ledger, *record);",
         "record_release(&ledger->pool->records, *record);"),
    ]),

    # Workers.
    Mutant("ignore-requirements", "A machine takes tasks that it does not match.", [
        ("match/pick/search.c",
         "class_judge(class, machine, member->load_centi).kind == VERDICT_MATCH",
         "true"),
        ("node/core/policy/queue_index.c", "class_may_match(class, machine)", "true"),
    ]),
    Mutant("ignore-room", "A machine does not count what it runs already.", [
        ("node/core/worker/claiming.c", "struct resources used = worker->running;",
         "struct resources used = {0};"),
    ]),
    Mutant("no-nonce", "A task starts on a grant that answers no open claim.", [
        ("node/core/worker/grants.c", "was_claimed && ranges_step(&walk)", "ranges_step(&walk)"),
    ]),
    Mutant("holder-ignores-term", "A task starts on a grant of a term that has ended.", [
        ("node/core/worker/grants.c", "term_compare(id->round.term, job->term) >= 0", "true"),
        ("node/core/worker/claiming.c", "MIN(job->spec->lease_ms, MAX_CLAIM_MS)", "MAX_CLAIM_MS"),
    ], "a_grant_that_a_full_disk_held_up_past_its_term_is_handed_back"),
    Mutant("stale-claim", "A claimant that wakes from a pause starts a lapsed grant.", [
        ("node/core/worker/grants.c", "open->expires_ms > worker_now_ms(worker)", "true"),
    ], "a_claimant_that_slept_through_its_lease_hands_the_grant_back"),
    Mutant("start-before-sync", "A steward starts a task before its own grant is on disk.", [
        ("node/core/worker/grants.c", "!log_is_own(worker->log, grant->id.stream)", "true"),
    ]),
    Mutant("forget-before-sync", "A journal entry goes before its result is on disk.", [
        ("node/core/worker/results.c", "attempts_vec_free(&result.forgiven);",
         "attempts_vec_free(&result.forgiven); worker->host.forget(worker->host.context, id);"),
    ]),
    Mutant("prefetch-keeps", "Prefetched tasks wait for ever.", [
        ("node/core/worker/prefetch.c", "MIN(MAX_WAIT_MS, job->spec->lease_ms / 4)", "1000000000"),
    ], "tasks_prefetched_behind_long_ones_go_to_another_machine"),
    Mutant("prefetch-goes-first", "Prefetched tasks start whatever has come since.", [
        ("node/core/worker/prefetch.c",
         "pick_prefetched_room(&view, lasting_reservations(worker), &queued)",
         "pick_room(view.self, queued.class, &used)"),
    ], "a_higher_priority_goes_before_what_is_prefetched"),
    Mutant("forget-before-drop", "A journal entry goes before its job's drop is on disk.", [
        ("node/core/worker/results.c", "vec_push(&worker->redundant_ends, task.assignment.id);",
         "worker->host.forget(worker->host.context, &task.assignment.id);"),
    ], "a_task_stays_in_the_journal_until_the_drop_of_its_job_is_on_disk"),
    Mutant("archive-hides-end", "A task that ends while its job is archived gets no result.", [
        ("node/core/worker/results.c", "!ledger_recall(worker->ledger, id->job)", "false"),
    ], "a_task_that_ends_while_its_job_is_in_the_archive_is_reported"),
    Mutant("loser-runs-on", "The younger of two runs is never stopped.", [
        ("node/core/worker/tasks.c", "(run && run->evicted)", "false"),
    ], "when_two_runs_meet_the_older_goes_on"),
    Mutant("forgiven-once", "A late failure does not say which earlier ones were forgiven.", [
        ("node/core/worker/health.c", "if (is_repeat || forgives_more)",
         "if (!is_repeat && forgives_more)"),
    ], "a_failure_repeats_what_was_forgiven_and_forgives_at_most_one_more"),
    Mutant("forgives-all", "A late failure forgives so many that a failed task waits again.", [
        ("node/core/worker/health.c", "forgives_more &= is_repeat;", ""),
        ("node/core/worker/health.c", "forgives_more = false;", ""),
    ], "a_failure_repeats_what_was_forgiven_and_forgives_at_most_one_more"),
    Mutant("own-stall-blamed", "A steward counts as silent because the worker was held up.", [
        ("node/core/worker/claiming.c", "worker_now_ms(worker) < open->ask_at_ms + STALL_MS",
         "true"),
    ], "a_machine_does_not_blame_a_steward_for_its_own_stall"),

    # Stewards.
    Mutant("steward-ignores-term", "A steward goes on granting after its term has ended.", [
        ("node/core/steward/claims.c", "job && !peer_is_steward(steward->peer, job)", "false"),
    ], "a_steward_whose_term_has_ended_sends_claims_on_to_the_new_one"),
    Mutant("lease-never-grows", "An old run lapses after the plain lease.", [
        ("node/core/peer/role.c", "job->spec->lease_grows &&", "false &&"),
    ], "an_old_run_outlasts_a_blip_and_counts_against_its_limit_meanwhile"),
    Mutant("new-disk-waits", "A run keeps its lease though its machine is back with a new id.", [
        ("node/core/peer/role.c", "holder && holder->is_replaced", "false"),
    ], "an_old_run_is_repeated_at_once_if_its_machine_returns_with_a_new_disk"),
    Mutant("forget-lapses-nothing", "The runs of a forgotten machine keep their leases.", [
        ("node/core/steward/hand_over.c", "run.holder == member &&", "false &&"),
    ], "forgetting_a_machine_ends_even_the_plain_lease"),
    Mutant("awaits-nobody", "An agent that was off runs older jobs before a peer answers.", [
        ("node/core/peer/saved_members.c", "member && member->state == MEMBER_DEAD", "false"),
    ], "two_machines_that_lose_power_in_turn_repeat_nothing"),
    Mutant("laptop-stewards", "A machine that only submits is as likely a steward as any.", [
        ("match/place/rank.c", " - only_submits;", ";"),
    ], "at_most_once_jobs_go_on_when_the_laptop_closes"),
    Mutant("laptop-keeps-jobs", "A machine that only submits never hands its jobs over.", [
        ("node/core/steward/hand_over.c", "peer_is_outranked(steward->peer)", "false"),
    ], "a_laptop_hands_over_the_jobs_that_it_accepted_while_it_was_cut_off"),
    Mutant("no-quorum", "Every node counts itself quorate.", [
        ("node/core/peer/quorum.c",
         "if (quorum->was_quorate && peer_now_ms(peer) - quorum->quorate_ms <= lease_ms / 2)",
         "if (true)"),
    ]),
    Mutant("no-lease", "A lease lapses as soon as its holder seems dead.", [
        ("node/core/peer/role.c", "MAX(since_ms, absence->since_ms);",
         "MAX(since_ms, absence->since_ms) - lease_ms;"),
    ]),
    Mutant("lapse-twice", "After one lapse, the task's next run lapses too, without cause.", [
        ("node/core/steward/leases.c", "struct run run = view->job->runs.items[i];",
         "struct run run = view->job->runs.items[i], last = view->job->runs.items[i - !!i];"
         "if (i > 0 && last.task == run.task && last.lapsed && run_is_live(&run) && !run.resumed) {"
         "leases_lapse(steward, view->job->id, run); continue; }"),
        ("node/core/steward/leases.c",
         "!member_is_up(swim_find(steward->swim, grant->grant.holder))", "true"),
    ]),
    Mutant("full-disk-counts", "A holder's time with a full disk counts towards its lease.", [
        ("node/core/peer/peer.c", "came_or_went || revision_of(member)", "revision_of(member)"),
    ], "time_with_a_full_disk_does_not_count_towards_a_lease"),
    Mutant("no-sync-after-start", "A node grants and claims before it has synced.", [
        ("node/core/peer/peer.c", "saved_as_recovering);\n    peer_fall_behind(peer, 0);",
         "saved_as_recovering); peer_finish_catching_up(peer);"),
    ], "a_restarted_steward_grants_nothing_before_it_has_synced"),
    Mutant("heir-fetches-nothing", "A steward with a full disk is replaced without its grants.", [
        ("node/core/peer/role.c", "absence->fetched_ms >= due_ms", "true"),
    ], "an_heir_fetches_the_grants_of_a_steward_whose_disk_is_full"),
    Mutant("impatient-heir", "An heir gives up on grants while the old steward is still there.", [
        ("node/core/steward/leases.c", "return granter == steward->link->self", "return true"),
    ], "an_heir_waits_for_grants_until_the_old_steward_has_been_gone_for_a_lease"),
    Mutant("wrong-granter", "An heir awaits grants from the last steward, not from their own.", [
        ("node/core/steward/leases.c", "view, attempts->round.term.steward)",
         "view, view->job->steward_change->author)"),
    ], "after_two_hand_overs_the_heir_waits_for_the_steward_that_wrote_the_grants"),
    Mutant("stale-heir", "An older agent with a stale profile inherits a cap over newer jobs.", [
        ("node/core/steward/leases.c", "!member_seems_outdated(next_steward, revision)",
         "!member_is_outdated(next_steward, revision)"),
    ], "no_older_agent_inherits_a_cap_that_new_jobs_are_under"),
    Mutant("hasty-heir", "An heir grants before it has seen the old steward's grants.", [
        ("node/core/steward/claims.c", "bool lacks_grants = unseen.count > 0;",
         "bool lacks_grants = false;"),
        ("node/core/peer/role.c", "role->term.number == FIRST_TERM ||", "true ||"),
    ], "an_heir_grants_nothing_before_it_has_seen_the_old_stewards_grants"),
    Mutant("third-run", "A task is granted again on the news that its younger run gave way.", [
        ("node/core/steward/steward.c", " || cause->result.end.ending == ENDING_SUPERSEDED", ""),
    ], "a_steward_that_hears_of_an_evicted_run_before_the_older_one_starts_no_third"),
    Mutant("take-over-at-most-once", "An at-most-once job is taken over like any other.", [
        ("node/core/peer/role.c", "role->has_no_heir ||", ""),
    ], "an_at_most_once_job_waits_for_its_steward_until_that_is_forgotten"),
    Mutant("forget-loses-nothing", "Forgetting a steward marks no task lost.", [
        ("node/core/steward/hand_over.c",
         "ranges_remove_all(&lost.items[0].tasks, &job->succeeded);",
         "ranges_free(&lost.items[0].tasks);"),
    ], "an_at_most_once_job_waits_for_its_steward_until_that_is_forgotten"),
    Mutant("ailing-steward-stays", "A steward with a full disk is never taken over.", [
        ("match/place/rank.c", "(offer_of(member) && offer_of(member)->ailing)", "false"),
    ], "a_steward_with_a_full_disk_is_taken_over"),
    Mutant("no-sync-after-recovery", "A steward grants as soon as its disk has room again.", [
        ("node/core/peer/peer.c", "recovery_disk_works(peer);", ";"),
        ("node/core/peer/peer.c",
         "catchup_after_pause(peer, peer_now_ms(peer) - peer->disk_failed_ms);", ";"),
    ], "a_steward_whose_disk_recovers_as_it_is_taken_over_starts_nothing_twice"),
    Mutant("ailing-on-old-news", "A steward is taken over on old news of its full disk.", [
        ("node/core/peer/role.c", "has_answered == is_up", "(!has_answered || is_up)"),
        ("node/core/peer/role.c", "absence->fetched_ms >= due_ms", "true"),
    ], "a_steward_that_recovers_unseen_in_a_short_cut_is_not_taken_over"),
    Mutant("no-room-for-peers", "A lone agent saves no list, and then cannot on a full disk.", [
        ("node/core/peer/saved_members.c", "|= !knows_a_peer(peer)", "|= false"),
    ], "a_lone_steward_remembers_the_heir_that_it_met_while_its_disk_was_full"),
    Mutant("hasty-recovery", "A steward that recovered grants before it hears of a takeover.", [
        ("node/core/peer/role.c", "if (peer_may_have_been_replaced(peer, role))", "if (false)"),
    ], "a_steward_that_recovers_behind_a_short_cut_waits_for_news_of_its_heir"),
    Mutant("restart-ends-recovery", "A steward forgets at a restart that its disk had failed.", [
        ("node/core/peer/saved_members.c", "|= member == swim_self(peer->swim)", "|= false"),
    ], "a_steward_that_restarts_after_a_full_disk_still_waits_for_news_of_its_heir"),
    Mutant("hasty-hand-over", "A steward that recovered names a rival to its heir as it leaves.", [
        ("node/core/steward/hand_over.c",
         "|| peer_may_have_been_replaced(steward->peer, role)", ""),
    ], "a_steward_that_leaves_after_a_full_disk_names_no_rival_to_its_heir"),
    Mutant("outages-add-up", "Brief failures of a disk count as one long one.", [
        ("node/core/peer/recovery.c", "outage.ended_ms < NEWS_MS", "outage.ended_ms < 10000"),
    ], "brief_failures_of_a_disk_do_not_stop_its_jobs"),
    Mutant("start-ends-outage", "A start on a full disk counts as the end of the outage.", [
        ("node/core/peer/recovery.c", "!peer->has_written", "false"),
    ], "a_quiet_start_does_not_end_an_outage"),
    Mutant("uncounted-permit", "A cap's new steward ignores a permit whose job it lacks.", [
        ("node/core/steward/caps.c", "!ledger_lacks_permitted_job(steward->ledger, cap)", "cap"),
    ], "a_shared_cap_holds_when_its_heir_gets_a_permit_before_the_job"),
    Mutant("own-lease-only", "An outage is forgotten while a job with a long lease waits.", [
        ("node/core/peer/recovery.c", "if (peer_is_steward(peer, view->job))", "if (false)"),
    ], "a_job_with_a_long_lease_waits_as_long_for_news_of_its_heir"),
    Mutant("second-heir", "The second in line takes over while the first is only suspected.", [
        ("match/place/rank.c", "!member_is_absent(member) &&\n           (view",
         "can_steward(member) && (view"),
    ], "a_suspected_heir_keeps_its_place"),
    Mutant("dead-stay-on-roster", "A member counts for the quorum however long it is dead.", [
        ("node/core/peer/quorum.c", "swim_expel(peer->swim, due.items[i]);", ";"),
    ], "members_that_are_dead_for_ten_minutes_leave_the_roster"),
    Mutant("minority-expels", "A minority takes the others off its roster.", [
        ("node/core/peer/quorum.c", "i < due.count && authority == AUTHORITY_YES", "i < due.count"),
    ], "a_minority_takes_nobody_off_its_roster"),
    Mutant("silent-steward", "A new job is given to a steward that did not answer.", [
        ("node/core/peer/probes.c", "vec_each (id, &probes->answered)",
         "vec_each (id, &probes->asked)"),
    ], "jobs_submitted_right_after_a_cut_start_at_once_on_either_side"),
    Mutant("no-relay", "A claim never goes through a peer.", [
        ("node/core/worker/claiming.c", "open->silent_tries >= DIRECT_TRIES", "false"),
    ], "a_claim_goes_through_a_peer_when_the_steward_is_out_of_reach"),
    Mutant("twins-both-cancelled", "An heir cancels a job whose grant it has not seen.", [
        ("node/core/steward/choose.c", "if (listed_was_granted(",
         "if (job->steward_change || listed_was_granted("),
    ], "twins_do_not_cancel_each_other_after_a_takeover"),
    Mutant("twins-both-run", "Two jobs with one idempotency key both run.", [
        ("node/core/steward/choose.c", "if (gives_way_to_twin(steward, job))", "if (false)"),
    ], "one_idempotency_key_accepted_by_two_nodes_at_once_runs_once"),
    Mutant("twins-both-permitted", "A job is granted while its twin waits for permits.", [
        ("node/core/steward/choose.c", "must_wait |= promised.count > 0;", ""),
    ], "twins_that_both_await_permits_run_once"),
    Mutant("key-while-behind", "A node that is behind grants a job with an idempotency key.", [
        ("node/core/peer/role.c", "!job->spec->idempotency_key &&", ""),
    ], "a_key_repeated_on_a_node_that_is_behind_does_not_run_again"),
    Mutant("alone-after-leaving", "The last node to leave restarts without syncing.", [
        ("node/core/peer/catchup.c", "peer->catchup.has_ever_synced :", "true :"),
    ], "the_last_to_leave_syncs_before_it_runs_what_it_left_waiting"),
    Mutant("forget-spares-failed", "Forget takes a failed task for one that cannot be running.", [
        ("node/core/steward/hand_over.c",
         "ranges_remove_all(&lost.items[0].tasks, &job->succeeded);",
         "ranges_remove_all(&lost.items[0].tasks, &job->succeeded);"
         "ranges_remove_all(&lost.items[0].tasks, &job->failed);"),
    ], "forget_allows_for_a_retry_that_only_the_old_steward_saw"),

    # Policy.
    Mutant("stale-revision", "A steward's stale profile keeps workers from its jobs.", [
        ("node/core/peer/role.c", "revision) && member_profile_is_current(member)", "revision)"),
    ], "a_steward_that_was_just_upgraded_is_asked_before_its_new_profile_has_come"),
    Mutant("unnoticed-profile", "A stale profile that turns out to be the same is no news.", [
        ("gossip/swim/table.c", "a->profile_stale != b->profile_stale", "false"),
    ], "an_older_steward_that_restarts_is_taken_over_once_its_profile_has_come"),
    Mutant("stale-priority", "A job keeps its place in order when its priority is changed.", [
        ("node/core/ledger/ledger.c", "job_priority(job),", "job->spec->priority,"),
    ]),
    Mutant("newest-first", "Among equals, the newest job goes first.", [
        ("match/queue/line.h", "COMPARE(a->time_us, b->time_us)",
         "COMPARE(b->time_us, a->time_us)"),
    ]),
    Mutant("cap-off-beside-fault", "A cap's steward stops counting while any member is dead.", [
        ("node/core/steward/caps.c", "policy_room_under(steward->policy, request->cap, job);",
         "policy_room_under(steward->policy, request->cap, job);"
         "room += peer_count_roster(steward->peer).up < peer_count_roster(steward->peer).all;"),
    ]),
    Mutant("ignore-permits", "A task under a shared cap is granted without a permit.", [
        ("node/core/steward/claims.c", "ledger_needs_permits(steward->ledger, job->spec)", "false"),
    ]),
    Mutant("beyond-max-running", "A steward leaves --max-running to the claimants.", [
        ("node/core/steward/choose.c", "cap_room = policy_own_cap(steward->policy, job).room",
         "cap_room = NO_CAP"),
    ]),
    Mutant("ignore-ceiling", "A steward grants beyond the share that a claim names.", [
        ("node/core/steward/choose.c", "share_room = ceiling ?", "share_room = false ?"),
    ], "two_users_share_slots_that_come_free_in_one_instant"),
    Mutant("contest-hidden", "A steward's stale count hides a job, and its rival takes all.", [
        ("match/pick/plan.c", "entry->is_at_share && ", "false && "),
    ], "a_job_near_its_end_keeps_its_share_while_its_results_are_late"),
    Mutant("cap-without-quorum", "A cap's steward gives permits without a quorum.", [
        ("node/core/steward/caps.c", "    if (authority == AUTHORITY_NO)",
         "    if (peer_is_informed(steward->peer, &role)) authority = AUTHORITY_YES;"
         "if (authority == AUTHORITY_NO)"),
    ], "the_steward_of_a_cap_permits_nothing_in_a_minority"),
    Mutant("cap-while-behind", "A cap's steward gives permits before it has caught up.", [
        ("node/core/steward/caps.c", "peer_authority(steward->peer, &role)", "AUTHORITY_YES"),
    ], "the_steward_of_a_cap_permits_nothing_before_it_has_synced"),
    Mutant("two-first-stewards", "A cap that two nodes declared at once has two stewards.", [
        ("node/core/steward/caps.c", "|| yields_first_term(steward, request->cap, &role)", ""),
    ], "a_limit_that_is_declared_twice_as_a_machine_returns_holds"),
    Mutant("start-after-last-failure", "A holder starts a task that it knows has failed.", [
        ("node/core/worker/grants.c", "job_task_failures(job, task) > job->spec->retries", "false"),
    ], "a_claimant_that_learns_of_the_last_failure_hands_the_grant_back"),
    Mutant("hasty-gate", "A retried job is cancelled on old news of its dependency.", [
        ("node/core/steward/dependencies.c", "gate.epoch > settled_epoch",
         "false && settled_epoch"),
    ], "a_retry_that_overtakes_that_of_its_dependency_is_not_cancelled_again"),
    Mutant("unnoticed-drop", "A job waits for good for a dropped job that was never seen.", [
        ("node/core/wiring.c", "steward_jobs_dropped(core->steward, stream, subjects);", ""),
    ], "a_job_ends_if_its_steward_learns_only_that_its_dependency_was_dropped"),
    Mutant("reserve-in-minority", "A minority reserves room for a job that it cannot grant.", [
        ("node/core/policy/eligibility.c", "peer_count_roster(policy->peer).has_half_up &&", ""),
    ], "a_minority_reserves_no_room_for_a_wide_job_that_it_cannot_grant"),
    Mutant("preempt-at-most-once", "An at-most-once task is preempted.", [
        ("match/queue/rights.c", "return !victim->job.spec->at_most_once;", "return true;"),
        ("node/core/worker/tasks.c", "run->preempted_for.stream && !job->spec->at_most_once",
         "run->preempted_for.stream"),
    ]),
    Mutant("gate-opens-early", "A job starts once one of those that it waits for has ended.", [
        ("node/core/steward/dependencies.c", "open->count > 0 && !gate.failed.stream",
         "!only && open->count > 0 && !gate.failed.stream"),
    ]),
    Mutant("shared-gpu", "A task is given a GPU that another has.", [
        ("node/core/worker/grants.c", "taken |= task->assignment.gpus;", ";"),
    ]),
    Mutant("no-reservation", "No machine reserves room for a wide job.", [
        ("match/pick/reservation.c", "return reserves ?", "return false ?"),
    ], "a_wide_job_starts_within_one_small_tasks_run_time"),
    Mutant("stuck-job-leads", "A job that cannot start lets its class pass a wide one.", [
        ("match/pick/cap_reservation.c",
         "next->submit == job->submit", "next->class == job->class"),
    ], "a_stuck_job_does_not_lead_its_class_past_a_wide_one"),
    Mutant("gate-ignores-outputs", "A job starts before its dependency's outputs are there.", [
        ("node/core/ledger/dependencies.c",
         "return is_undelivered ? DEPENDENCY_WAITS : DEPENDENCY_MET;",
         "return DEPENDENCY_MET;"),
    ]),
    Mutant("drop-owed-outputs", "A job is dropped with outputs that were never delivered.", [
        ("node/core/steward/retention.c", "|| job.owes_outputs ||", "||"),
    ], "a_job_is_neither_archived_nor_dropped_while_it_owes"),
    Mutant("hasty-drop", "A machine that returns drops a job that was retried meanwhile.", [
        ("node/core/steward/retention.c", "may_have_missed_a_retry(steward, job))", "false)"),
    ], "a_machine_that_returns_waits_for_news_of_a_retry_before_it_drops_a_job"),
    Mutant("endless-keeping", "Brief stalls put off every drop.", [
        ("node/core/peer/catchup.c", "paused_ms >= peer->config.lease.ms", "paused_ms >= 0"),
    ], "brief_stalls_and_failed_writes_do_not_put_off_a_drop"),
    Mutant("hasty-unfit", "The first machine that lacks a program fails the task.", [
        ("node/core/worker/results.c", "!policy_has_untried_machine(worker->policy, job)", "true"),
    ]),
    Mutant("prefetch-crashes", "A crash counts against tasks that were only prefetched.", [
        ("node/job/fold_rare.c", " && !result->was_prefetched", ""),
    ], "tasks_that_were_only_prefetched_do_not_count"),
    Mutant("any-revision", "A machine runs a job that it does not understand.", [
        ("match/place/class.c", "machine->revision < class->revision", "false"),
    ]),
    Mutant("hasty-seizure", "A cap's new steward permits while the older one still may.", [
        ("node/core/ledger/caps.c", "values->count > 1 && strcmp", "false && strcmp"),
    ], "a_cap_is_seized_from_an_older_steward_and_never_exceeded"),
]
