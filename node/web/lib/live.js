// Keeps a part of the page up to date: one request at a time, none while the tab is hidden, and
// fewer when the agent is slow to answer.
import {Outage, Refusal} from './api.js';
import {byId, setText} from './dom.js';

const SHORTEST_PAUSE_MS = 2000;
const LONGEST_PAUSE_MS = 10000;
const PAUSE_PER_WAIT = 4;
const GIVE_UP_MS = 20000;
const TYPING_PAUSE_MS = 150;
const OUTAGE = 'The agent does not answer, so this page may be out of date. Trying again…';

/** The parts of the page whose last request went unanswered. */
const unanswered = new Set();

/**
 * @param {(signal: AbortSignal) => Promise<void>} refresh
 * @param {AbortSignal} signal
 * @returns {Promise<Error | null>}
 */
const attempt = (refresh, signal) => refresh(signal).then(() => null, error => error);

/**
 * @param {AbortSignal} lifetime
 * @param {HTMLElement} problem shows the agent's refusal
 * @param {(signal: AbortSignal) => Promise<void>} refresh
 * @returns {{now: () => void, soon: () => void}} both drop the request that is under way, so that
 *   an old reply never covers a new one; `soon` waits for a pause in typing
 */
export function live(lifetime, problem, refresh) {
  let timer = 0;
  /** @type {AbortController | null} */
  let current = null;

  /** @param {number} pauseMs */
  function restart(pauseMs) {
    clearTimeout(timer);
    if (current)
      current.abort();
    current = null;
    if (!lifetime.aborted && !document.hidden)
      timer = setTimeout(run, pauseMs);
  }

  async function run() {
    const mine = current = new AbortController();
    const beganMs = performance.now();
    timer = setTimeout(() => mine.abort(), GIVE_UP_MS);
    const error = await attempt(refresh, mine.signal);
    if (current !== mine)
      return;
    current = null;
    const pauseMs = PAUSE_PER_WAIT * (performance.now() - beganMs);
    restart(Math.min(Math.max(pauseMs, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS));
    if (error instanceof Outage)
      unanswered.add(refresh);
    else
      unanswered.delete(refresh);
    setText(byId('outage'), unanswered.size > 0 ? OUTAGE : '');
    setText(problem, error instanceof Refusal ? error.message : '');
    if (error && !(error instanceof Outage || error instanceof Refusal))
      throw error;
  }

  const now = () => restart(0);
  document.addEventListener('visibilitychange', now, {signal: lifetime});
  lifetime.addEventListener('abort', () => {
    unanswered.delete(refresh);
    restart(0);
  });
  now();
  return {now, soon: () => restart(TYPING_PAUSE_MS)};
}
