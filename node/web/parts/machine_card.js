// All that is known of the chosen machine.
import {get} from '../lib/api.js';
import {card, el, setFacts, setText} from '../lib/dom.js';
import {listed, number, size} from '../lib/format.js';
import {live} from '../lib/live.js';

const SHOWN_AS_USAGE = ['name', 'cpus', 'memory', 'disk', 'gpus'];

/** @param {any} node as /v1/nodes gives it */
function factsOf(node) {
  /** @param {string} key @param {(amount: number) => string} format */
  const usage = (key, format) => [key, node.capacity && node.capacity[key] ?
    `${format(node.used[key])} of ${format(node.capacity[key])} in use` : ''];
  const attributes = Object.entries({...node.attributes, ...node.spellings})
    .filter(([name]) => !SHOWN_AS_USAGE.includes(name));
  const drain = node.draining ? 'draining' : 'drained';
  return [
    ['state', node.drained ? `${node.state}, ${drain}` : node.state],
    ['stands aside', node.fault],
    ['address', node.address],
    usage('cpus', number), usage('memory', size), usage('disk', size), usage('gpus', number),
    ['accepts', node.accept],
    ['favors', node.favor],
    ['barred from', listed(node.bars.map((/** @type {{job: string}} */ bar) => bar.job))],
    ...attributes.map(([name, value]) => [name, listed(value)]),
  ];
}

/** @param {AbortSignal} lifetime @param {string} first a machine's name or id, or empty */
export function createMachineCard(lifetime, first) {
  let chosen = first;
  const hint = el('p', {class: 'empty'}, 'Choose a machine to see its attributes.');
  const facts = el('dl', {class: 'rows'});
  const problem = el('p', {class: 'problem'});
  const element = card('Machine', [], hint, problem, facts);
  const title = /** @type {HTMLElement} */ (element.querySelector('h2'));

  const updates = live(lifetime, problem, async signal => {
    if (!chosen)
      return;
    const node = (await get(`nodes/${encodeURIComponent(chosen)}`, signal)).body;
    hint.hidden = true;
    setText(title, node.name);
    setFacts(facts, factsOf(node));
  });

  return {element, choose(/** @type {{id: string}} */ {id}) {
    chosen = id;
    history.replaceState(null, '', `#/machines?node=${id}`);
    updates.now();
  }};
}
