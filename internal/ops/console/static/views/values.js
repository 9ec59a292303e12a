// A last-value durable as a live table. It reads a view, which changes nothing on the server.

import {body} from '../dialog.js';
import {h} from '../dom.js';
import {ago, count, exact, number, sentence, text} from '../format.js';
import {badge, card, empty} from '../parts.js';
import {followStream} from '../stream.js';

const mostKept = 20_000, mostShown = 100, mostColumns = 8;
// How long a row stays marked after it has changed or left.
const markedFor = 1500;
const byKey = new Intl.Collator('en', {numeric: true});

// Numbers keep their digits, which a JavaScript number may not hold.
const exactly = (key, value, context) => typeof value === 'number' && context ? JSON.rawJSON(context.source) : value;
const shown = value => typeof value === 'string' ? value : JSON.stringify(value);

function keyOf(message, field) {
  const [, part, name] = field.match(/^\$(headers|sender)\.(.*)$/s) ?? [];
  if (part) return message[part]?.[name];
  return field === '_dest' && message.topic || message.body?.[field];
}

class TooMany extends Error {}

// Rows is the values of a view, by the id of their key.
class Rows {
  #all = new Map();
  #leaving = new Set();
  #sorted;
  field = '';
  complete = false;

  get size() { return this.#all.size - this.#leaving.size; }

  apply({event, id, data}) {
    const value = JSON.parse(data, exactly), row = this.#all.get(id);
    if (event === 'snapshot') this.field = value.key;
    else if (event === 'snapshot-end') this.complete = true;
    else if (event === 'removed' && row) this.#leaving.add(Object.assign(row, {removed: value.removed, marked: Date.now()}));
    else if (!event) this.#set(id, row, value);
  }

  #set(id, row, message) {
    if (!row) {
      if (this.size >= mostKept) throw new TooMany(`more than ${number(mostKept)} values pass; a filter would pick fewer, and keep them up to date`);
      this.#all.set(id, row = {id, key: shown(keyOf(message, this.field)) ?? ''});
      this.#sorted = undefined;
    }
    this.#leaving.delete(row);
    Object.assign(row, {message, removed: undefined, marked: this.complete && Date.now()});
  }

  // first returns the rows to show, with those that have only just left.
  first() {
    for (const row of this.#leaving) {
      if (isMarked(row)) break;
      this.#leaving.delete(row);
      this.#all.delete(row.id);
      this.#sorted = undefined;
    }
    this.#sorted ??= [...this.#all.values()].sort((a, b) => byKey.compare(a.key, b.key));
    return this.#sorted.slice(0, mostShown);
  }
}

const isMarked = row => Date.now() - row.marked < markedFor;

function cell(message, field) {
  if (!Object.hasOwn(message.body ?? {}, field)) return h('td');
  const value = message.body[field];
  const label = {'data-label': field.slice(0, 40)};
  if (JSON.isRawJSON?.(value) || typeof value === 'number') return h('td.number', label, shown(value).slice(0, 40));
  return h('td', label, h('div.clipped', typeof value === 'string' ? text(value.slice(0, 200)) : body(shown(value))));
}

function valuesTable(rows, keyField) {
  const fields = [...new Set(rows.flatMap(row => Object.keys(row.message.body ?? {})))].filter(field => field !== keyField).slice(0, mostColumns);
  const isNumeric = field => rows.some(row => JSON.isRawJSON?.(row.message.body?.[field]));
  return h('div.scroller', h('table.live',
    h('thead', h('tr', h('th', {scope: 'col'}, text(keyField)),
      fields.map(field => h('th', {scope: 'col', class: isNumeric(field) && 'number'}, h('div.clipped', text(field.slice(0, 200))))),
      h('th', {scope: 'col', class: 'number'}, 'Changed'))),
    h('tbody', rows.map(row => h('tr', {key: row.id, 'data-state': row.removed ? 'left' : isMarked(row) && 'changed'},
      h('td', h('div.clipped.name', exact(row.key.slice(0, 200)))), fields.map(field => cell(row.message, field)),
      h('td.number', {'data-label': 'Changed'}, row.removed ? badge(row.removed, 'warn') : ago(row.message.time)))))));
}

// liveValues returns a function that draws the table of the durable at a path of the admin API.
// The view starts with its first call.
export function liveValues(page, path) {
  let rows = new Rows(), following, filtered, state = 'Loading', tone;
  const say = (...words) => {
    [state, tone] = words;
    page.redrawSoon();
  };

  async function follow(where) {
    following?.abort();
    following = new AbortController();
    filtered = where !== '';
    let fresh; // the old rows stay until these are complete
    try {
      await followStream(page.api.adminRoot + path + '/view', AbortSignal.any([following.signal, page.left]), {
        query: () => ({where, conflate: '250ms'}),
        onOpen: () => fresh = new Rows(),
        onEvents: events => {
          events.filter(event => event.data).forEach(event => fresh.apply(event));
          if (!fresh.complete) return;
          rows = fresh;
          say('Live', 'good');
        },
        onBreak: () => say('Reconnecting', 'warn'),
      });
    } catch (error) {
      rows = error instanceof TooMany ? fresh : new Rows();
      say(sentence(error.message), error instanceof TooMany ? 'warn' : 'bad');
    }
  }

  function onsubmit(event) {
    event.preventDefault();
    say('Loading');
    follow(new FormData(event.target).get('where').trim());
  }

  return () => {
    if (!following) follow('');
    const first = rows.first();
    if (first.some(row => row.removed || isMarked(row))) page.redrawSoon();
    return card('Values', h('span.state', {role: 'status', 'data-tone': tone}, state),
      h('form.watch', {onsubmit},
        h('input', {name: 'where', spellcheck: 'false', 'aria-label': 'Filter', placeholder: 'All values, or a filter such as {"status": "open"}'}),
        h('button.primary', 'Filter')),
      first.length ? valuesTable(first, rows.field) : rows.complete && empty(filtered ? 'No value passes the filter.' : 'It holds no values.'),
      rows.size > 0 && h('footer.pager', h('span', rows.size > mostShown && `The first ${mostShown} of `, count(rows.size, 'value'))));
  };
}
