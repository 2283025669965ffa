/* The steward of a cap that spans jobs. It permits attempts by record, before a job's steward
 * grants them. A permit counts against the cap until its attempt is granted or released, so all
 * that a new steward needs to know is in the log. */
#include "node/core/steward/private.h"

/* It chooses by rendezvous, so two nodes that declare a cap at once name the same steward. */
void steward_draft_first_term(const struct steward *steward, setting_change_vec *draft,
                              const char *cap)
{
    if (ledger_cap_term(steward->ledger, cap).term.steward)
        return;
    const struct member *best =
        peer_best_steward(steward->peer, cap_id(cap), peer_revision(steward->peer));
    ledger_draft_cap_term(steward->ledger, draft, cap,
                          best ? best->identity->id : steward->link->self, false);
}

void caps_begin_term(struct steward *steward, const char *cap, node_id heir, bool is_seized)
{
    struct entry entry = {ENTRY_SETTING};
    ledger_draft_cap_term(steward->ledger, &entry.settings, cap, heir, is_seized);
    peer_append(steward->peer, (job_id){0}, &entry);
    entry_free(&entry);
}

/* A node that saw other members may have declared the cap at the same time, and named the one that
 * rendezvous now prefers. A hand-over to that one outranks both first terms. */
static bool yields_first_term(struct steward *steward, const char *cap, const struct role *role)
{
    bool is_from_disk = role->seen_ms <= peer_started_ms(steward->peer); /* its age is unknown */
    if (role->term.number != FIRST_TERM || is_from_disk ||
        steward_now_ms(steward) - role->seen_ms >= role->lease_ms)
        return false;
    const struct member *best =
        peer_best_steward(steward->peer, role->hash, peer_revision(steward->peer));
    if (!best || best->identity->id == steward->link->self)
        return false;
    link_reach(steward->link, "cap: a first steward yields");
    caps_begin_term(steward, cap, best->identity->id, false);
    return true;
}

/* A new steward can get its predecessor's permit before the job that it is for. The wait ends after
 * a lease, since that job may have been lost with its disks. */
static bool awaits_permitted_job(struct steward *steward, const char *cap, const struct role *role)
{
    if (steward_now_ms(steward) - role->seen_ms >= role->lease_ms ||
        !ledger_lacks_permitted_job(steward->ledger, cap))
        return false;
    link_reach(steward->link, "cap: a permit has come before its job");
    peer_ask_to_sync(steward->peer);
    return true;
}

static enum answer_kind permit(struct steward *steward, const struct job *job,
                               const struct permit_request *request)
{
    struct ranges known = job_permitted_in(job, cap_id(request->cap), request->attempts.round);
    ranges_intersect(&known, &request->attempts.tasks);
    bool is_repeat = known.count > 0;
    ranges_free(&known);
    if (is_repeat) /* the record is on its way */
        return ANSWER_WORKING;

    uint64_t room = policy_room_under(steward->policy, request->cap, job);
    struct entry entry = {ENTRY_PERMIT,
                          .permit = {{request->attempts.round}, cap_id(request->cap)}};
    entry.permit.attempts.tasks = job_first_tasks(job, &request->attempts.tasks, room);
    if (room > 0)
        peer_append(steward->peer, request->job, &entry);
    entry_free(&entry);
    return room > 0 ? ANSWER_GRANTED : ANSWER_CAPPED;
}

static enum answer_kind answer_permit_request(struct steward *steward,
                                              const struct permit_request *request, node_id from)
{
    const struct job_view *view = ledger_view(steward->ledger, request->job);
    struct role role = peer_cap_role(steward->peer, request->cap);
    if (log_is_retired(steward->log, request->job) || !peer_is_in_service(steward->peer))
        return ANSWER_NOT_NOW;
    if (!view || !view->in_effect || !job_is_open(view->job) ||
        !policy_knows_settings(steward->policy, view) || role.term.steward != steward->link->self) {
        link_reach(steward->link, "cap: one of the two stewards is behind");
        if (from != steward->link->self)
            log_sync_with(steward->log, from);
        return ANSWER_WORKING;
    }
    const struct job *job = view->job;
    if (!job_counts_against(job, request->cap) || !peer_understands(steward->peer, job) ||
        ledger_cap_term(steward->ledger, request->cap).is_seized ||
        term_compare(request->attempts.round.term, job->term) < 0)
        return ANSWER_NOT_NOW;
    enum authority authority = peer_authority(steward->peer, &role);
    /* The job's lease may be shorter than the cap's, and its runs then lapse that much sooner. */
    if (authority == AUTHORITY_YES)
        authority = peer_check_quorum(steward->peer, job->spec->lease_ms);
    if (authority == AUTHORITY_NO)
        return ANSWER_NOT_NOW;
    if (authority == AUTHORITY_SOON || yields_first_term(steward, request->cap, &role) ||
        awaits_permitted_job(steward, request->cap, &role))
        return ANSWER_WORKING;
    return permit(steward, job, request);
}

void steward_receive_permit_request(struct steward *steward, struct message *message, node_id via)
{
    struct permit_request request = {0};
    schema_read(&message->body, PERMIT_REQUEST_SCHEMA, &request);
    if (!message->body.failed && request.attempts.tasks.count > 0) {
        log_take_records(steward->log, &message->body);
        struct answer answer = {request.nonce,
                                answer_permit_request(steward, &request, message->from)};
        if (answer.kind != ANSWER_GRANTED) { /* a permit goes out once it is on disk */
            schema_write(link_begin(steward->link, MESSAGE_PERMIT_ANSWER, message->from),
                         ANSWER_SCHEMA, &answer);
            struct cap_term now = ledger_cap_term(steward->ledger, request.cap);
            if (now.term.steward != steward->link->self)
                peer_attach(steward->peer, now.record);
            peer_send(steward->peer, message->from, via);
        }
    }
    schema_free(PERMIT_REQUEST_SCHEMA, &request);
}
