import {h} from '../dom.js';
import {exact, number, span} from '../format.js';
import {List} from '../list.js';
import {card, clientLink, heading, none, state} from '../parts.js';
import {table} from '../table.js';

const filtersShown = 3;

export function lifetime({connected, expiry_seconds: expiry, away_seconds: away}) {
  if (expiry === null) return 'Never expires';
  if (!connected) return `Expires in ${span(expiry - away)}`;
  return expiry ? `Outlives its connection by ${span(expiry)}` : 'Ends with its connection';
}

const topic = name => h('code.topic', exact(name.length > 200 ? name.slice(0, 200) + '…' : name));

const filters = s => s.filter_count === 0 ? none() : h('div.topics',
  s.filters.slice(0, filtersShown).map(f => topic(f.filter)),
  s.filter_count > filtersShown && h('span.faint', `and ${number(s.filter_count - filtersShown)} more`));

function whenEmpty({searched, options}) {
  if (searched) return 'No session matches.';
  if (options.connected) return 'No MQTT client is online.';
  return 'This channel has no MQTT sessions. MQTT clients connect to the same port as all others.';
}

export function sessions(page) {
  const list = new List(page, '/sessions', {defaults: {connected: ''}});
  return {
    load: () => list.load(),
    draw: result => [
      heading('MQTT sessions', 'What each MQTT client has subscribed to, and how long that is kept while it is away.'),
      card('', [list.search('Search names and filters'), list.tabs('connected', {'': 'All', true: 'Online'})],
        table(result.items, s => s.name, whenEmpty(result),
          ['Name', s => clientLink(page, s.name)],
          ['State', s => s.connected ? state('good', 'online') : state(false, 'offline'), 'tight'],
          ['Backlog', s => s.durable ? h('a', {href: page.link('durables', s.durable)}, number(s.backlog)) : none(), 'number'],
          ['Lifetime', lifetime, 'tight'],
          ['Filters', filters, 'long'],
          ['Will', s => s.will ? topic(s.will.topic) : none(), 'long']),
        list.pager(result)),
    ],
  };
}
