// What a visitor without a good token sees.
import {el} from '../lib/dom.js';
import {keepToken} from '../lib/session.js';

/** @param {string} cause the agent's refusal, if there was one @param {() => void} onToken */
export function signInView(cause, onToken) {
  const input = el('input', {'type': 'password', 'autocomplete': 'off', 'required': true,
    'aria-label': 'Link or token', 'placeholder': 'Link or token'});
  const form = el('form', {class: 'bar'}, input, el('button', {}, 'Sign in'));
  form.addEventListener('submit', event => {
    event.preventDefault();
    keepToken(input.value);
    onToken();
  });
  return el('section', {class: 'card sign-in'},
    el('h1', {}, cause ? 'Your link no longer works' : 'Sign in'),
    el('p', {class: 'problem', role: 'alert'}, cause),
    el('p', {}, 'Run this on a machine of the cluster, and open the link that it prints:'),
    el('pre', {class: 'output'}, 'shoal dashboard'),
    el('p', {}, 'Or paste the link or a token here.'),
    form);
}
