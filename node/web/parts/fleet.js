// The machines, from /v1/map. Their names are fetched and sorted only when they have changed.
import {get} from '../lib/api.js';

/** @typedef {import('../lib/types.js').Machine} Machine */

/** @type {Record<string, string>} */
const STATES = {a: 'alive', n: 'draining', r: 'drained', f: 'aside', s: 'suspect', d: 'dead',
  l: 'left'};
export const UNUSUAL_STATES = Object.values(STATES).filter(state => state !== 'alive');
const NAME_ORDER = new Intl.Collator('en', {numeric: true});

let digest = '';
/** @type {Machine[]} */
let asSent = [];
/** @type {Machine[]} */
let byName = [];

/**
 * The same array for as long as the members stay the same.
 * @param {AbortSignal} signal
 */
export async function fetchMachines(signal) {
  let map = digest ? (await get('map', signal)).body : null;
  if (!map || map.digest !== digest) {
    map = (await get('map?names=true', signal)).body;
    digest = map.digest;
    asSent = map.names.map((/** @type {string} */ name, /** @type {number} */ i) =>
      ({name, id: map.ids[i], cpus: map.cpus[i], state: '', used: 0}));
    byName = [...asSent].sort((a, b) => NAME_ORDER.compare(a.name, b.name));
  }
  asSent.forEach((machine, i) => {
    machine.state = STATES[map.states[i]];
    machine.used = map.used[i];
  });
  return byName;
}
