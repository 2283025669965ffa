// One page of jobs, newest first. The agent does the searching, and the address keeps the filter.
import {get} from '../lib/api.js';
import {choice, el, setAttribute, setText} from '../lib/dom.js';
import {counted, number, since} from '../lib/format.js';
import {live} from '../lib/live.js';
import {createPager} from '../lib/pager.js';
import {createTable, textColumn} from '../lib/table.js';
import {createBadge, createProgress} from '../parts/gauges.js';
import {CAP, createActions, createStepper, PRIORITY} from '../parts/job_controls.js';

/** @typedef {import('../lib/types.js').Job} Job */

const PAGE_JOBS = 50;
const STATES = [['', 'Any state'], ['pending,held,running', 'unfinished'],
  ...['pending', 'held', 'running', 'succeeded', 'failed', 'cancelled', 'lost']
    .map(state => [state, state])];

/** @returns {import('../lib/table.js').Cell<Job>} */
function createName() {
  const link = el('a');
  const id = el('small', {class: 'code'});
  return {element: el('span', {}, link, id), show(job) {
    setText(link, job.name);
    setAttribute(link, 'href', `#/jobs/${job.id}`);
    setAttribute(link, 'title', job.name);
    setText(id, job.id);
  }};
}

/** @param {import('../parts/job_controls.js').Context} context */
function createJobTable(context) {
  /** @type {import('../lib/table.js').Column<Job>[]} */
  const columns = [
    {title: 'Job', kind: 'name', create: createName},
    textColumn('Owner', job => job.owner, 'name minor'),
    textColumn('Queue', job => job.queue, 'name minor'),
    {title: 'State', kind: 'state', create: createBadge},
    {title: 'Tasks done', create: createProgress},
    textColumn('Running', job => number(job.counts.running), 'number minor'),
    textColumn('Age', job => since(job.submitted), 'number age minor'),
    {title: 'Priority', create: () => createStepper(context, PRIORITY)},
    {title: 'Cap', create: () => createStepper(context, CAP)},
    {title: 'Actions', create: () => createActions(context, false)},
  ];
  return createTable('Jobs', columns, job => job.id, "No jobs here. 'shoal submit' starts one.");
}

/** @param {import('../lib/types.js').Place} place */
export function jobsView({account, query, signal: lifetime}) {
  const queue = query.get('queue') || '';
  const problem = el('p', {class: 'problem'});
  const total = el('span', {class: 'muted', id: 'total'});
  const search = el('input', {'type': 'search', 'aria-label': 'Search', 'oninput': narrow,
    'placeholder': 'Search by name, id, owner or queue', 'value': query.get('search') || ''});
  const state = choice('State', STATES, narrow);
  state.value = query.get('state') || '';
  const pager = createPager(PAGE_JOBS, () => updates.now());
  const table = createJobTable({account, onChange(job) {
    table.update(job);
    updates.now();
  }});

  function filter() {
    const parts = Object.entries({search: search.value.trim(), state: state.value, queue});
    return new URLSearchParams(parts.filter(([, value]) => value));
  }

  function narrow() {
    history.replaceState(null, '', `#/jobs?${filter()}`);
    pager.rewind();
    updates.soon();
  }

  const updates = live(lifetime, problem, async signal => {
    const wanted = filter();
    if (pager.cursor())
      wanted.set('after', pager.cursor());
    const page = await get(`jobs?${wanted}&all=true&newest=true&limit=${PAGE_JOBS}`, signal);
    table.show(page.body);
    setText(total, counted(page.total, 'job'));
    pager.show(page.body.length, page.total, page.next.get('after'));
  });

  return el('div', {},
    el('div', {class: 'bar'}, el('h1', {}, queue ? `Jobs in ${queue}` : 'Jobs'), total),
    el('section', {class: 'card jobs'}, el('div', {class: 'bar filters'}, search, state), problem,
      table.element, pager.element));
}
