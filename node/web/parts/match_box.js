// The box that asks the agent which machines match an expression, as it is typed.
import {send} from '../lib/api.js';
import {el, setText} from '../lib/dom.js';
import {counted, number} from '../lib/format.js';
import {live} from '../lib/live.js';

// The answer may list every machine, so an unchanged expression is asked about less often.
const ANSWER_LIFE_MS = 20000;

/**
 * @param {AbortSignal} lifetime
 * @param {(names: Set<string> | null, isNew: boolean) => void} onAnswer null for an empty box;
 *   `isNew` if the expression has changed
 */
export function createMatchBox(lifetime, onAnswer) {
  let answered = '';
  let goodUntilMs = 0;
  const verdict = el('p', {id: 'verdict', role: 'status'});
  const problem = el('pre', {class: 'problem', role: 'status'});
  const input = el('input', {'type': 'search', 'class': 'code', 'spellcheck': 'false',
    'autocomplete': 'off', 'aria-label': 'Expression', 'aria-describedby': 'verdict',
    'placeholder': 'gpus > 0 && memory >= 16G'});

  const updates = live(lifetime, problem, async signal => {
    const expression = input.value;
    const isNew = expression !== answered;
    if (!isNew && performance.now() < goodUntilMs)
      return;
    if (isNew)
      setText(verdict, '');
    goodUntilMs = 0;
    const names = expression.trim() ? await ask(expression, signal) : null;
    answered = expression;
    goodUntilMs = performance.now() + ANSWER_LIFE_MS;
    onAnswer(names, isNew);
  });

  /** @param {string} expression @param {AbortSignal} signal */
  async function ask(expression, signal) {
    const reply = await send('POST', 'match', {require: expression}, signal).catch(error => {
      error.message = error.message.replace(/^--require: /, '');
      throw error;
    });
    /** @type {{name: string, has_room: boolean}[]} */
    const rows = reply.body;
    const free = rows.filter(row => row.has_room).length;
    const verb = rows.length === 1 ? 'matches' : 'match';
    setText(verdict, rows.length === 0 ? reply.warnings.join('; ') || 'No machine matches.' :
      `${counted(rows.length, 'machine')} ${verb}, ${number(free)} with room now.`);
    return new Set(rows.map(row => row.name));
  }

  input.addEventListener('input', () => {
    goodUntilMs = 0;
    updates.soon();
  });
  return el('div', {class: 'match'}, input, verdict, problem);
}
