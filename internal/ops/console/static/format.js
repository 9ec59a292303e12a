// Numbers, times and clients' text, as people read them.

import {h} from './dom.js';

const whole = new Intl.NumberFormat('en', {maximumFractionDigits: 0});
const short = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});

export const number = n => whole.format(n);
export const compact = n => short.format(n);
export const rate = n => n > 0 && n < 10 ? n.toFixed(1) : number(n);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const sentence = text => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? '' : '.');
export const whyDown = ({name, problem}) => `Channel ${name} is down. ${sentence(problem.replace(/^unavailable: /, ''))}`;

export function bytes(n) {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(1, n)) / 10));
  const scaled = n / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 10 ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'][power]}`;
}

export function span(seconds) {
  const s = Math.max(0, Math.floor(seconds));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor(s / 3600) % 24}h`;
}

// Ages are by the server's clock, which the browser's may not agree with.
let clockOffset = 0;
export const setServerTime = time => clockOffset = Date.parse(time) - Date.now();
export const since = time => span((Date.now() + clockOffset - Date.parse(time)) / 1000);
export const clock = time => new Date(time).toLocaleTimeString('en-GB');
export const dateTime = time => new Date(time).toLocaleString('en-GB', {dateStyle: 'medium', timeStyle: 'medium'});
export const ago = time => h('time', {datetime: time, title: dateTime(time)}, `${since(time)} ago`);

export function due(time) {
  const seconds = (Date.parse(time) - Date.now() - clockOffset) / 1000;
  return h('time.due', {datetime: time, title: dateTime(time)}, seconds < 1 ? 'now' : `in ${span(seconds)}`);
}

const invisible = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/u;
// Besides those: spaces at an end or in a run, and characters that only look like a space.
const confusable = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}\u115f\u1160\u2800\u3164\uffa0]|[^\P{Zs} ]|^ | $| (?= )|(?<= ) )/u;

const escape = c => ({'\n': '\\n', '\r': '\\r', '\t': '\\t', ' ': '␣'})[c] ?? `\\u{${c.codePointAt(0).toString(16)}}`;
const escaping = (chosen, pattern) => h('bdi.chosen', chosen.split(pattern).map((part, i) => i % 2 ? h('span.escape', escape(part)) : part));

// text shows what a client chose, with escapes for characters that could hide or
// rearrange what is around them.
export const text = chosen => escaping(chosen, invisible);

// exact is text for a name, a topic or a key, where two that differ must not look alike.
export const exact = chosen => escaping(chosen, confusable);

// json colours a message without parsing it, so it is shown as it was published.
export function json(source) {
  const parts = source.replace(/[\t\r\n]+ */g, ' ').split(/("(?:[^"\\]|\\.)*"(?:\s*:)?)/);
  return h('code.json', parts.map((part, i) => i % 2 ? h(part.endsWith(':') ? 'span.field' : 'span.string', text(part)) : text(part)));
}
