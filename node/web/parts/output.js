// One task's output. Each update asks only for the bytes that are new.
import {stream} from '../lib/api.js';
import {card, choice, el, setText} from '../lib/dom.js';
import {live} from '../lib/live.js';
import {isFinal} from './gauges.js';

/** @typedef {import('../lib/types.js').Task} Task */

const MAX_BYTES_PER_UPDATE = 4 << 20;
const MAX_SHOWN_CHARACTERS = 100000;
const ESCAPE_SEQUENCES = new RegExp(`${String.fromCharCode(0x1b)}\\[[0-?]*[ -/]*[@-~]`, 'g');
const STREAMS = [['false', 'Standard output'], ['true', 'Standard error']];

const newReading = () => ({offset: 0, text: '', decoder: new TextDecoder(), isCut: false,
  isWhole: false});

/**
 * Drops colours and other escape sequences, and of a line that was written over, as a progress bar
 * is, keeps the last version.
 * @param {string} text
 */
function asOnTerminal(text) {
  const lastVersion = (/** @type {string} */ line) => line.split('\r').filter(Boolean).pop() || '';
  return text.replace(ESCAPE_SEQUENCES, '').split('\n').map(lastVersion).join('\n');
}

/** @param {AbortSignal} lifetime @param {string} jobId */
export function createOutput(lifetime, jobId) {
  /** @type {Task | null} */
  let task = null;
  let reading = newReading();
  const text = el('pre', {'class': 'output', 'tabindex': 0, 'role': 'region',
    'aria-label': 'Output'});
  const note = el('p', {class: 'muted'});
  const problem = el('p', {class: 'problem'});
  const stderr = choice('Stream', STREAMS, startOver);
  const element = card('Output', [stderr], problem, text, note);
  const title = /** @type {HTMLElement} */ (element.querySelector('h2'));

  function startOver() {
    reading = newReading();
    text.replaceChildren();
    setText(note, 'Reading…');
    updates.now();
  }

  /** @param {Uint8Array} bytes */
  function take(bytes) {
    const all = reading.text + reading.decoder.decode(bytes, {stream: true});
    reading.offset += bytes.length;
    reading.isCut = reading.isCut || all.length > MAX_SHOWN_CHARACTERS;
    reading.text = all.slice(-MAX_SHOWN_CHARACTERS);
  }

  /** It follows the end, unless the user has scrolled away from there. */
  function display() {
    const isAtEnd = text.scrollTop + text.clientHeight >= text.scrollHeight - 2;
    const shown = text.textContent || '';
    const wanted = asOnTerminal(reading.text);
    if (!wanted.startsWith(shown))
      text.textContent = wanted;
    else if (wanted !== shown)
      text.append(wanted.slice(shown.length));
    if (isAtEnd)
      text.scrollTop = text.scrollHeight;
  }

  /** @param {Task} asked @param {boolean} isAll whether the last read reached the end */
  function describe({index, node}, isAll) {
    if (!isAll)
      return 'Reading…';
    if (reading.isCut)
      return `This is the last part. 'shoal logs ${jobId}:${index}' prints it all.`;
    if (reading.offset > 0)
      return '';
    return node ? 'The task has written nothing here.' : 'The task has not started.';
  }

  const updates = live(lifetime, problem, async signal => {
    const asked = task;
    if (!asked || reading.isWhole)
      return;
    const query = `format=text&stderr=${stderr.value}&offset=${reading.offset}`;
    const isAll = await stream(`jobs/${jobId}:${asked.index}/logs?${query}`, signal,
      MAX_BYTES_PER_UPDATE, take);
    reading.isWhole = isAll && isFinal(asked.state);
    display();
    setText(note, describe(asked, isAll));
    if (!isAll)
      updates.soon();
  });

  return {element, show(/** @type {Task} */ latest) {
    const old = task;
    task = latest;
    setText(title, `Output of task ${latest.index}`);
    if (!old || old.index !== latest.index || old.attempt !== latest.attempt)
      startOver();
    else if (old.state !== latest.state)
      reading.isWhole = false;
  }};
}
