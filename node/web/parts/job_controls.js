// What changes a job: hold, release, cancel and retry, and its priority and cap.
import {send} from '../lib/api.js';
import {actionButton, el, setAttribute, setIdle, setText} from '../lib/dom.js';
import {counted} from '../lib/format.js';
import {notify} from '../lib/notice.js';
import {isFinal} from './gauges.js';

/**
 * @typedef {import('../lib/types.js').Job} Job
 * @typedef {import('../lib/table.js').Cell<Job>} Control
 * @typedef {{account: import('../lib/types.js').Account, onChange: (job: Job) => void}} Context
 */

/**
 * Why the user may not change the job; empty if they may.
 * @param {Context} context @param {Job} job
 */
function obstacle({account}, job) {
  if (account.read_only)
    return 'This token is read-only';
  return account.administrator || account.user === job.owner ? '' : `This is ${job.owner}'s job`;
}

/**
 * @param {HTMLButtonElement | HTMLInputElement} control
 * @param {Context} context @param {Job} job @param {string} label
 */
function prepare(control, context, job, label) {
  control.disabled = obstacle(context, job) !== '';
  setAttribute(control, 'title', obstacle(context, job) || label);
  setAttribute(control, 'aria-label', `${label}: ${job.name}`);
}

/**
 * @param {Context} context @param {Job} job
 * @param {string | ((changed: Job) => string)} outcome what to say if it works
 * @param {string} method @param {object} [body] @param {string} [suffix] of the path
 */
async function change(context, job, outcome, method, body, suffix = '') {
  try {
    const reply = await send(method, `jobs/${job.id}${suffix}`, body);
    const said = typeof outcome === 'string' ? outcome : outcome(reply.body);
    notify(`${job.name}: ${[said, ...reply.warnings].join('; ')}`, reply.warnings.length > 0);
    context.onChange(reply.body);
  } catch (error) {
    notify(`${job.name}: ${/** @type {Error} */ (error).message}`, true);
  }
}

/**
 * Asks first if a task is running. That may have begun since the last update.
 * @param {Context} context @param {Job} shown
 */
async function cancelJob(context, shown) {
  /** @type {Job} */
  const job = await send('GET', `jobs/${shown.id}?limit=1`).then(reply => reply.body, () => shown);
  const {running} = job.counts;
  if (running === 0 || confirm(`Cancel ${job.name} (${job.id}, of ${job.owner})? ` +
      `That stops ${counted(running, 'running task')}.`))
    await change(context, job, 'cancelled', 'DELETE');
}

/** @param {Context} context @param {boolean} offersRetry @returns {Control} */
export function createActions(context, offersRetry) {
  /** @type {Job} */
  let job;
  const isHeld = () => job.counts.held > 0;
  const hold = actionButton('', () =>
    change(context, job, isHeld() ? 'released' : 'held', 'PATCH', {hold: !isHeld()}),
  {class: 'hold'});
  const cancel = actionButton('Cancel', () => cancelJob(context, job), {class: 'danger'});
  const retry = actionButton('Retry', () => change(context, job, 'retried', 'POST', {}, '/retry'),
    {hidden: !offersRetry});
  return {element: el('span', {class: 'actions'}, hold, cancel, retry), show(latest) {
    job = latest;
    setText(hold, isHeld() ? 'Release' : 'Hold');
    for (const button of [hold, cancel, retry])
      prepare(button, context, job, button.textContent || '');
    setIdle(hold, job.counts.held + job.counts.pending === 0);
    setIdle(cancel, isFinal(job.state));
    setIdle(retry, job.counts.failed + job.counts.lost + job.counts.cancelled === 0);
  }};
}

/**
 * @typedef {object} Setting
 * @property {string} name
 * @property {'priority' | 'max_running'} key
 * @property {(job: Job, direction: number) => number | null} step null if it can go no further
 * @property {(value: number | string) => string} [refuse] why it is not sent; empty if it is
 */

/** @type {Setting} */
export const PRIORITY = {name: 'priority', key: 'priority', step: (job, by) => job.priority + by};

/**
 * With no cap, lowering starts from what runs now.
 * @type {Setting}
 */
export const CAP = {name: 'cap', key: 'max_running', step(job, by) {
  if (job.cap === null)
    return by < 0 ? Math.max(job.counts.running - 1, 1) : null;
  return job.cap + by > 0 ? job.cap + by : null;
}, refuse(value) {
  // To the agent 0 means no cap, which is the opposite of what it says.
  return parseFloat(String(value)) === 0 ?
    "a cap is at least 1, so it is unchanged: Hold starts no more tasks, and 'none' lifts it" : '';
}};

/**
 * A field between a minus and a plus. Enter sends what was typed, and Escape drops it.
 * @param {Context} context @param {Setting} setting @returns {Control}
 */
export function createStepper(context, {name, key, step, refuse}) {
  /** @type {Job} */
  let job;
  let isEdited = false;
  // Each change waits for the one before, so that three quick clicks make three steps.
  let turn = Promise.resolve();
  const input = el('input', {placeholder: 'none', autocomplete: 'off'});
  const [lower, raise] = [-1, 1].map(by =>
    actionButton(by < 0 ? '−' : '+', () => set(() => step(job, by))));

  /** @param {Job} changed */
  const describe = changed =>
    changed[key] === null ? `${name} is lifted` : `${name} is now ${changed[key]}`;

  /** @param {() => number | string | null} choose */
  function set(choose) {
    turn = turn.then(async () => {
      const value = choose();
      const refusal = value !== null && refuse ? refuse(value) : '';
      if (refusal)
        notify(`${job.name}: ${refusal}`, true);
      else if (value !== null)
        await change(context, job, describe, 'PATCH', {[key]: value});
      show(job);
    });
  }

  /** @param {Job} latest */
  function show(latest) {
    job = latest;
    const text = job[key] === null ? '' : String(job[key]);
    if (!isEdited && input.value !== text)
      input.value = text;
    input.readOnly = isFinal(job.state);
    prepare(input, context, job, `Set ${name}`);
    prepare(lower, context, job, `Lower ${name}`);
    prepare(raise, context, job, `Raise ${name}`);
    setIdle(lower, isFinal(job.state) || step(job, -1) === null);
    setIdle(raise, isFinal(job.state) || step(job, 1) === null);
  }

  function commit() {
    const text = input.value.trim() || 'none';
    if (isEdited)
      set(() => /^[-+]?\d+$/.test(text) ? Number(text) : text);
    isEdited = false;
  }

  input.addEventListener('input', () => isEdited = true);
  // Going to another window blurs the field too, but the user has not finished with it.
  input.addEventListener('blur', () => document.activeElement === input || commit());
  input.addEventListener('keydown', event => {
    if (event.key === 'Enter') {
      commit();
    } else if (event.key === 'Escape') {
      isEdited = false;
      show(job);
    }
  });
  return {element: el('span', {class: 'stepper'}, lower, input, raise), show};
}
