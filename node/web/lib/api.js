// Requests to the agent's REST API.
import {forgetToken, token} from './session.js';

const UNAUTHORIZED = 401;

/** The agent has answered, and said no. */
export class Refusal extends Error {}

/** No answer came. */
export class Outage extends Error {}

/** @returns {never} */
function failAsOutage() {
  throw new Outage('the agent does not answer');
}

/**
 * @param {string} method
 * @param {string} path under /v1/
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 */
async function request(method, path, body, signal) {
  const bearer = token();
  const headers = {'Authorization': `Bearer ${bearer}`, 'Content-Type': 'application/json'};
  const response = await fetch(`v1/${path}`, {method, headers, signal, body: JSON.stringify(body)})
    .catch(failAsOutage);
  if (response.ok)
    return response;
  const {error} = await response.json().catch(failAsOutage);
  if (response.status === UNAUTHORIZED && bearer === token())
    forgetToken(error);
  throw new Refusal(error);
}

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 * @returns {Promise<{body: any, warnings: string[], total: number, next: URLSearchParams}>}
 *   `next` is the query of the next page, and empty on the last
 */
export async function send(method, path, body, signal) {
  const response = await request(method, path, body, signal);
  const link = /\?([^>]*)>/.exec(response.headers.get('Link') || '');
  return {
    body: await response.json().catch(failAsOutage),
    warnings: JSON.parse(response.headers.get('Shoal-Warnings') || '[]'),
    total: Number(response.headers.get('Shoal-Total')),
    next: new URLSearchParams(link ? link[1] : ''),
  };
}

/** @param {string} path @param {AbortSignal} signal */
export const get = (path, signal) => send('GET', path, undefined, signal);

/**
 * Hands over a reply piece by piece, and hangs up after about `mostBytes`.
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {number} mostBytes
 * @param {(bytes: Uint8Array) => void} take
 * @returns {Promise<boolean>} whether that was all
 */
export async function stream(path, signal, mostBytes, take) {
  const {body} = await request('GET', path, undefined, signal);
  if (!body)
    return true;
  const reader = body.getReader();
  for (let size = 0; size < mostBytes;) {
    const {value} = await reader.read().catch(failAsOutage);
    if (!value)
      return true;
    size += value.length;
    take(value);
  }
  await reader.cancel();
  return false;
}
