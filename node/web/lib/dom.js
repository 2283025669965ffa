// Building and changing elements. Strings only ever become text nodes or attributes' values.

/**
 * @typedef {Record<string, string | number | boolean | ((event: any) => unknown)>} Attributes
 *   a function listens to the event that its key names after "on"
 * @typedef {Node | string} Child
 */

/** @param {Element} element @param {string} name @param {string | number | boolean} value */
export function setAttribute(element, name, value) {
  if (value === false)
    element.removeAttribute(name);
  else if (element.getAttribute(name) !== String(value))
    element.setAttribute(name, String(value));
}

/**
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function')
      element.addEventListener(name.slice('on'.length), value);
    else
      setAttribute(element, name, value);
  }
  element.append(...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag @param {Attributes} attributes @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag @param {Attributes} attributes @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/** @param {string} id of an element of index.html */
export const byId = id => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Leaves equal text alone, so that a selection lasts and a screen reader stays quiet.
 * @param {Element} element @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text)
    element.textContent = text;
}

/**
 * The same for children that hold nothing focusable.
 * @param {Element} element @param {Node[]} children
 */
export function setChildren(element, children) {
  const old = element.childNodes;
  if (old.length !== children.length || children.some((child, i) => !child.isEqualNode(old[i])))
    element.replaceChildren(...children);
}

/**
 * Unlike a disabled button, it keeps the focus.
 * @param {Element} button @param {boolean} isIdle
 */
export function setIdle(button, isIdle) {
  setAttribute(button, 'aria-disabled', isIdle);
}

/** @param {string} label @param {() => unknown} act @param {Attributes} attributes */
export function actionButton(label, act, attributes = {}) {
  const button = el('button', {type: 'button', ...attributes}, label);
  button.addEventListener('click', () => button.hasAttribute('aria-disabled') || act());
  return button;
}

/**
 * @param {string} label
 * @param {string[][]} options each a value and its text
 * @param {() => void} onchange
 */
export function choice(label, options, onchange) {
  return el('select', {'aria-label': label, onchange},
    ...options.map(([value, text]) => el('option', {value}, text)));
}

/** @param {string} title @param {Child[]} tools beside the title @param {Child[]} children */
export function card(title, tools, ...children) {
  return el('section', {class: 'card'},
    el('div', {class: 'bar'}, el('h2', {}, title), ...tools), ...children);
}

/**
 * Leaves out a fact whose value is empty.
 * @param {HTMLDListElement} list @param {string[][]} facts each a name and a value
 */
export function setFacts(list, facts) {
  setChildren(list, facts.filter(([, value]) => value)
    .map(([name, value]) => el('div', {}, el('dt', {}, name), el('dd', {}, value))));
}
