// One job: what it asked for, why it is where it is, its tasks, and one task's output.
import {get} from '../lib/api.js';
import {card, el, setFacts, setText} from '../lib/dom.js';
import {command, counted, duration, listed, number, since, size} from '../lib/format.js';
import {live} from '../lib/live.js';
import {createPager} from '../lib/pager.js';
import {createTable, textColumn} from '../lib/table.js';
import {countTasks, createBadge, createProgress, describeCounts} from '../parts/gauges.js';
import {CAP, createActions, createStepper, PRIORITY} from '../parts/job_controls.js';
import {createOutput} from '../parts/output.js';
import {createTaskTable} from '../parts/task_table.js';

/**
 * @typedef {import('../lib/types.js').Job} Job
 * @typedef {import('../lib/types.js').Task} Task
 */

const PAGE_TASKS = 12;

/** @param {{id: string, undelivered?: {pending: number, withheld: number}}} job */
function describeUndelivered({id, undelivered}) {
  const count = undelivered ? undelivered.pending + undelivered.withheld : 0;
  return count === 0 ? '' :
    `those of ${counted(count, 'attempt')} are not delivered: 'shoal fetch ${id}' brings them`;
}

/** @param {any} job as /v1/jobs/ID gives it */
function factsOf(job) {
  const demands = [counted(job.cpus || 1, 'cpu'), job.memory && size(job.memory),
    job.disk && `${size(job.disk)} of disk`, job.gpus && counted(job.gpus, 'gpu'),
    listed(job.resource)];
  const conduct = [job.timeout && `timeout ${duration(job.timeout)}`,
    job.retries && `retries ${job.retries}`, job.at_most_once && 'at most once',
    job.preemptible && 'preemptible'];
  return [
    ['id', job.id], ['owner', job.owner], ['queue', job.queue],
    ['submitted', `${since(job.submitted)} ago`],
    ['command', command(job.command)],
    ['each task', listed(demands.filter(Boolean))],
    ['runs with', listed(conduct.filter(Boolean))],
    ['directory', listed(job.cwd || job.directory)],
    ['limits', listed(job.limit)], ['labels', listed(job.label)],
    ['requires', listed(job.require, '\n')], ['prefers', listed(job.prefer, '\n')],
    ['after', listed(job.dependencies.map((/** @type {Job} */ other) => other.name || other.id))],
    ['tasks', describeCounts(job.counts)],
    ['outputs', describeUndelivered(job)],
    ['replaced files', job.kept_aside &&
      `kept in ${job.kept_aside.directory} on ${job.kept_aside.node}`],
    ...(countTasks(job.counts) > 1 ? ['running', 'failed', 'lost'] : [])
      .map(state => [`${state} indexes`, job.indexes[state]]),
  ];
}

function createWhy() {
  const reason = el('span', {class: 'tag'});
  const detail = el('p', {id: 'why'});
  /** @type {import('../lib/table.js').Column<{clause: string, rules_out: number}>[]} */
  const columns = [
    textColumn('Clause', row => row.clause, 'code prose'),
    textColumn('Machines ruled out', row => number(row.rules_out), 'number'),
  ];
  const clauses = createTable('Clauses', columns, row => row.clause, '');
  clauses.element.hidden = true;
  return {element: card('Why', [reason], detail, clauses.element), show(/** @type {any} */ why) {
    setText(reason, why.reason);
    setText(detail, why.detail);
    clauses.show(why.clauses || []);
    clauses.element.hidden = !why.clauses || why.clauses.length === 0;
  }};
}

/** @param {import('../parts/job_controls.js').Context} context */
function createHead(context) {
  const title = el('h1', {}, 'Job');
  const parts = [createBadge(), createProgress(), createStepper(context, PRIORITY),
    createStepper(context, CAP), createActions(context, true)];
  const [badge, progress, priority, cap, actions] = parts.map(part => part.element);
  const tools = el('div', {class: 'bar controls', hidden: true}, badge, progress,
    el('span', {}, 'Priority ', priority), el('span', {}, 'Cap ', cap), actions);
  return {element: el('div', {}, title, tools), show(/** @type {Job} */ job) {
    setText(title, job.name);
    document.title = `${job.name} · Shoal`;
    parts.forEach(part => part.show(job));
    tools.hidden = false;
  }};
}

/** @param {import('../lib/types.js').Place} place */
export function jobView({account, subject, signal: lifetime}) {
  const id = encodeURIComponent(subject);
  let chosen = -1;
  const problem = el('p', {class: 'problem'});
  const facts = el('dl', {class: 'rows'});
  const why = createWhy();
  const output = createOutput(lifetime, id);
  const head = createHead({account, onChange(job) {
    head.show(job);
    updates.now();
  }});
  const tasks = createTaskTable(() => chosen, task => {
    chosen = task.index;
    output.show(task);
    updates.now();
  });
  const pager = createPager(PAGE_TASKS, () => updates.now());
  const start = el('input', {'type': 'number', 'min': 0, 'aria-label': 'From task',
    'placeholder': 'From task', 'oninput': () => {
      pager.rewind();
      updates.soon();
    }});
  const body = el('div', {hidden: true},
    el('div', {class: 'columns'}, card('Job', [], facts), why.element),
    el('div', {class: 'columns'},
      card('Tasks', [start], tasks.element, pager.element), output.element));

  /** @param {Task[]} page @param {AbortSignal} signal */
  async function updateOutput(page, signal) {
    const task = page.find(({index}) => index === chosen);
    if (task || chosen >= 0)
      output.show(task || (await get(`jobs/${id}:${chosen}`, signal)).body.tasks[0]);
  }

  const updates = live(lifetime, problem, async signal => {
    const from = pager.cursor() || Math.max(Math.floor(Number(start.value)), 0);
    const [page, reason] = await Promise.all([
      get(`jobs/${id}?limit=${PAGE_TASKS}&from=${from}`, signal), get(`jobs/${id}/why`, signal)]);
    const job = page.body;
    if (chosen < 0 && job.tasks.length > 0)
      chosen = job.tasks[0].index;
    head.show(job);
    setFacts(facts, factsOf(job));
    why.show(reason.body);
    tasks.show(job.tasks);
    pager.show(job.tasks.length, start.value ? null : countTasks(job.counts),
      page.next.get('from'));
    body.hidden = false;
    await updateOutput(job.tasks, signal);
  });

  return el('div', {}, head.element, problem, body);
}
