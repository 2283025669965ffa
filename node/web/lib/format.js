// Numbers, times and values, as people read them.

const NUMBERS = new Intl.NumberFormat('en', {maximumFractionDigits: 1});
const CLOCK = new Intl.DateTimeFormat('en-GB', {hour: '2-digit', minute: '2-digit',
  second: '2-digit'});
/** @type {[string, number][]} */
const TIME_UNITS = [['d', 86400], ['h', 3600], ['m', 60], ['s', 1]];

/** @param {number} value */
export const number = value => NUMBERS.format(value);

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  const value = whole ? 100 * part / whole : 0;
  return value > 0 && value < 0.1 ? '<0.1%' : `${number(value)}%`;
}

/** @param {number} time in seconds since 1970 */
export const clock = time => CLOCK.format(1000 * time);

/** @param {number} mib */
export function size(mib) {
  if (mib < 1024)
    return `${number(mib)} MiB`;
  return mib < 1024 ** 2 ? `${number(mib / 1024)} GiB` : `${number(mib / 1024 ** 2)} TiB`;
}

/**
 * In its two largest units.
 * @param {number} seconds
 */
export function duration(seconds) {
  const first = TIME_UNITS.findIndex(([, length]) => seconds >= length);
  if (first < 0)
    return '0s';
  let left = seconds;
  return TIME_UNITS.slice(first, first + 2).map(([unit, length]) => {
    const count = Math.floor(left / length);
    left -= count * length;
    return count + unit;
  }).join(' ');
}

/** @param {number} time in seconds since 1970 */
export const since = time => duration(Date.now() / 1000 - time);

/**
 * A value or a list of them.
 * @param {unknown} value @param {string} separator
 */
export function listed(value, separator = ', ') {
  return value === null || value === undefined ? '' : [value].flat().join(separator);
}

/**
 * As a shell would need it.
 * @param {string[]} words
 */
export function command(words) {
  const quoted = (/** @type {string} */ word) => `'${word.replace(/'/g, "'\\''")}'`;
  return words.map(word => /^[\w./:=,%+@-]+$/.test(word) ? word : quoted(word)).join(' ');
}
