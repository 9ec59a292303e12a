// Messages in the envelope form: reading them, and showing them.

import {send} from './api.js';
import {body, show} from './dialog.js';
import {h} from './dom.js';
import {bytes, exact, text} from './format.js';
import {List} from './list.js';
import {badge, button} from './parts.js';

const stringsAndBraces = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}]/g;

// parseEnvelopes is JSON.parse, but leaves each "body" and "headers" as its text, so that
// no number is rounded and no member is moved or lost.
export function parseEnvelopes(source) {
  let result = '', copied = 0, depth = 0, start, name;
  for (const {0: token, index} of source.matchAll(stringsAndBraces)) {
    if (depth === 0) {
      if (token === '{' && source[index - 1] === ':' && (name === '"body"' || name === '"headers"')) [depth, start] = [1, index];
      name = token;
      continue;
    }
    if (token === '{') depth++;
    if (token === '}') depth--;
    if (depth > 0) continue;
    result += source.slice(copied, start) + JSON.stringify(source.slice(start, index + 1));
    copied = index + 1;
  }
  return JSON.parse(result + source.slice(copied));
}

// A MessageList is a List of messages in the envelope form.
export class MessageList extends List {
  constructor(page, path, options) {
    super(page, page.api.adminRoot + path, options);
  }

  async fetch(path, query) {
    return parseEnvelopes(await send(path, {query: {...query, envelope: true}}));
  }
}

// client shows a name and its user, of which either may be missing.
export const client = ({name, user} = {}) => [name && exact(name), user && h('span.faint', name && ' as ', exact(user))];

// message shows the envelope on one line, and the body below it.
export function message(m) {
  const part = (label, value) => value && h('span', h('span.faint', label + ' '), value);
  const clipped = value => value && exact(value.length > 200 ? value.slice(0, 200) + '…' : value);
  return [
    h('div.envelope', m.topic && h('b', clipped(m.topic)), m.delete && badge('delete', 'bad'), m.retain && badge('retained'),
      part('from', m.sender && client(m.sender)), part('type', clipped(m.content_type)), part('ttl', m.ttl),
      part('reply to', clipped(m.response_topic)), part('correlation', m.correlation_base64 && shortBytes(m.correlation_base64)),
      part('headers', m.headers && body(m.headers, 'Headers'))),
    h('div.payload', m.body ? body(m.body) : m.body_base64 ? opaque(m.body_base64) : h('span.faint', 'No body')),
  ];
}

const decode = base64 => Uint8Array.from(atob(base64), c => c.charCodeAt(0));
const hex = data => Array.from(data, byte => byte.toString(16).padStart(2, '0')).join(' ');

// asText returns undefined unless data is UTF-8 that people would read. With cut, it may end within a character.
function asText(data, cut) {
  try {
    const decoded = new TextDecoder('utf-8', {fatal: true, ignoreBOM: true}).decode(data, {stream: cut});
    const controls = decoded.match(/[^\P{Cc}\t\r\n]/gu)?.length ?? 0;
    return decoded.includes('\0') || controls > decoded.length / 4 ? undefined : decoded;
  } catch {
    return undefined;
  }
}

function shortBytes(base64) {
  const most = 32, data = decode(base64.slice(0, 48)), start = data.subarray(0, most), words = asText(start, data.length > most);
  return [words === undefined ? hex(start) : text(words), data.length > most && '…'];
}

// opaque shows the start of a body that is not a JSON object, as text or in hexadecimal.
function opaque(base64) {
  const size = Math.floor((base64 + '=').indexOf('=') * 3 / 4), start = decode(base64.slice(0, 400));
  const words = asText(start, start.length < size), shown = words === undefined ? start.subarray(0, 32) : start;
  return [
    badge(`${words === undefined ? 'binary' : 'text'}, ${bytes(size)}`), ' ', h('code.json', words === undefined ? hex(shown) : text(words)),
    shown.length < size && '…', ' ', button('Open', () => showWhole(decode(base64)), {class: 'small'}),
  ];
}

function showWhole(data) {
  const most = 32 << 10, start = data.subarray(0, most), words = asText(start, data.length > most);
  const rows = Array.from({length: Math.ceil(start.length / 16)}, (_, row) => {
    const line = start.subarray(16 * row, 16 * row + 16);
    return `${(16 * row).toString(16).padStart(4, '0')}  ${hex(line).padEnd(47)}  ${String.fromCharCode(...line).replace(/[^ -~]/g, '.')}`;
  });
  show(data.length > most ? `The first ${bytes(most)} of ${bytes(data.length)}` : 'Message',
    words === undefined ? h('pre.json', rows.join('\n')) : h('code.json', words.split('\n').map(line => h('div', text(line + ' ')))),
    button('Download', () => download(data)));
}

function download(data) {
  const href = URL.createObjectURL(new Blob([data], {type: 'application/octet-stream'}));
  h('a', {href, download: 'message.bin'}).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
