// The box that publishes from the console.

import {guarded, perform, whyFailed} from '../actions.js';
import {Failure, send} from '../api.js';
import {toast} from '../dialog.js';
import {h} from '../dom.js';
import {clock, count, number} from '../format.js';
import {card} from '../parts.js';

const formats = {
  json: ['JSON', '{"_dest": "fills", "qty": 100}'],
  text: ['Text', 'Any text, or none'],
  base64: ['Bytes in Base64', 'CJYB'],
  file: ['File'],
  envelope: ['Envelope form', '{"topic": "fills", "headers": {"region": "eu"}, "body": {"qty": 100}}'],
};
const maxBodyBytes = 1 << 20;

const encode = data => btoa(Array.from(data, byte => String.fromCharCode(byte)).join(''));
const member = (name, value) => `${JSON.stringify(name)}:${value}`;

// Anything else could reach into the envelope.
function checkIsOneValue(typed) {
  try {
    JSON.parse(typed);
  } catch (error) {
    throw new Error(`with parts of an envelope, the body must be one JSON object: ${error.message}`);
  }
}

// bodyOf returns the envelope's member for the body. JSON goes in as it was typed.
async function bodyOf(format, form) {
  const typed = form.get('message');
  if (format === 'json') {
    checkIsOneValue(typed);
    return member('body', typed);
  }
  if (format === 'base64') return member('body_base64', JSON.stringify(typed.replace(/\s/g, '')));
  if (format === 'text') return member('body_base64', `"${encode(new TextEncoder().encode(typed))}"`);
  const file = form.get('file');
  if (file.size > maxBodyBytes) throw new Error('a message may have 1 MiB');
  return member('body_base64', `"${encode(new Uint8Array(await file.arrayBuffer()))}"`);
}

function headersOf(typed) {
  return typed.split('\n').filter(line => line.trim()).map(line => {
    const [, name, value] = line.match(/^([^:=]+)[:=](.*)$/s) ?? [];
    if (!name) throw new Error('write each header on a line of its own, as name: value');
    return member(name.trim(), JSON.stringify(value.trim()));
  });
}

// requestOf returns the query and the body that publish the form's message.
async function requestOf(format, form) {
  const query = {ttl: form.get('ttl').trim(), delay: form.get('delay').trim(), delete: form.has('delete')};
  if (format === 'envelope') return {query: {...query, envelope: true}, body: form.get('message')};
  const headers = headersOf(form.get('headers'));
  const parts = ['topic', 'content_type'].filter(name => form.get(name)).map(name => member(name, JSON.stringify(form.get(name))));
  if (headers.length) parts.push(member('headers', `{${headers}}`));
  if (form.has('retain')) parts.push(member('retain', true));
  if (format === 'json' && !parts.length) return {query, body: form.get('message')}; // which may be many
  return {query: {...query, envelope: true}, body: `{${[...parts, await bodyOf(format, form)]}}`};
}

// explain says what became of the messages of a publish that has failed, wholly or in part.
function explain(error) {
  const {stored = 0, refused = []} = error.reply ?? {}, reason = whyFailed(error);
  if (error instanceof Failure && error.uncertain) {
    const known = stored ? `Published ${count(stored, 'message')}, and the rest may have been stored too.` : 'It may have been published all the same.';
    return [`${reason} ${known} Publishing again could store it twice.`, 'warn'];
  }
  if (stored === 0) return [reason, 'bad'];
  const numbers = refused.slice(0, 10).map(index => number(index + 1)).join(', ') + (refused.length > 10 ? ', …' : '');
  return [`Published ${number(stored)} of ${count(stored + refused.length, 'message')}. Refused: number ${numbers}. ${reason}`, 'warn'];
}

async function publish(page, format, form) {
  try {
    const {stored} = JSON.parse(await send(page.api.clientRoot + '/publish', {method: 'POST', ...await requestOf(format, form)}));
    const delay = form.get('delay').trim();
    return [`Published ${count(stored, 'message')} at ${clock(Date.now())}${delay && `, with a delay of ${delay}`}.`, 'good'];
  } catch (error) {
    return explain(error);
  }
}

export function publishBox(page) {
  let format = 'json', outcome = '', tone;
  function onsubmit(event) {
    event.preventDefault();
    const form = new FormData(event.target);
    perform(page, async () => {
      [outcome, tone] = ['Publishing…'];
      page.redraw();
      [outcome, tone] = await publish(page, format, form);
      if (page.left.aborted) toast(outcome, tone);
      page.redraw();
    });
  }
  const onkeydown = event => {
    if (event.key !== 'Enter') return;
    if (event.repeat && event.target.matches('input')) event.preventDefault();
    if (!event.repeat && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
  };
  const onchange = event => {
    format = event.target.value;
    page.redraw();
  };
  const field = (label, name, placeholder, tag = 'input') => h('label', {key: name}, label, h(tag, {
    name, placeholder, spellcheck: 'false', autocomplete: 'off', rows: tag === 'textarea' && 1,
    disabled: format === 'envelope' && name !== 'ttl' && name !== 'delay',
  }));
  return () => card('Publish', h('span.faint', 'Real subscribers get what you publish here.'), h('form.publish', {onsubmit, onkeydown},
    format === 'file' ? h('input', {type: 'file', name: 'file', required: true, 'aria-label': 'File'}) :
      h('textarea', {name: 'message', rows: 3, required: format === 'json' || format === 'envelope', spellcheck: 'false', 'aria-label': 'Message', placeholder: formats[format][1]}),
    h('div.fields',
      h('label', 'Body', h('select', {name: 'format', onchange}, Object.entries(formats).map(([value, [label]]) => h('option', {value}, label)))),
      field('Topic', 'topic', 'The body’s _dest'), field('Content type', 'content_type', 'None'), field('Headers', 'headers', 'name: value', 'textarea'),
      field('Delay', 'delay', 'None, or 30s'), field('Time to live', 'ttl', 'For ever, or 5m')),
    h('div.actions', h('button.primary', guarded(), 'Publish'), h('kbd.roomy', 'Ctrl+Enter'),
      h('label.choice', h('input', {type: 'checkbox', name: 'delete'}), 'As a delete'),
      h('label.choice', h('input', {type: 'checkbox', name: 'retain', disabled: format === 'envelope'}), 'Retain for MQTT'),
      h('span.outcome', {role: 'status', 'data-tone': tone}, outcome))));
}
