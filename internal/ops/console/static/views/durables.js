import {h} from '../dom.js';
import {bytes, exact, json, number, span} from '../format.js';
import {List} from '../list.js';
import {badge, bar, card, heading, none} from '../parts.js';
import {table} from '../table.js';
import {serverFlags} from './welcome.js';

const orders = {
  bytes: 'Largest first', backlog: 'Most messages first', age: 'Oldest first', dead: 'Most dead letters first',
  retrying: 'Most retries first', stuck: 'Most stuck keys first', name: 'By name',
};

export const kind = d => d.retired ? 'retired' : d.static ? 'static' : 'dynamic';
export const isSelective = d => d.matcher && d.matcher !== '{}';
const heldBytes = d => d.backlog_bytes + d.dead_bytes;

function matcher(d) {
  if (d.session) return h('span.faint', 'MQTT filters');
  return isSelective(d) ? h('div.clipped', json(d.matcher.slice(0, 200))) : h('span.faint', 'everything');
}

const retrying = d => d.retrying + d.stuck_keys === 0 ? none() :
  [d.retrying > 0 && h('span', number(d.retrying)), d.stuck_keys > 0 && badge(`${number(d.stuck_keys)} stuck`, 'warn')];

export function durableColumns(page, rows) {
  const largest = Math.max(1, ...rows.map(heldBytes));
  return {
    name: ['Durable', d => h('a.name', {href: page.link('durables', d.id)}, exact(d.name))],
    type: ['Type', d => [h('span', d.type), d.static && badge(kind(d), d.retired && 'warn')], 'tight'],
    backlog: ['Backlog', d => number(d.backlog), 'number'],
    size: ['Size', d => bytes(heldBytes(d)), 'number'],
    share: ['', d => bar(heldBytes(d), largest), 'share'],
    oldest: ['Oldest', d => d.backlog ? span(d.oldest_seconds) : none(), 'number'],
    retrying: ['Retrying', retrying, 'number'],
    dead: ['Dead', d => d.dead ? badge(number(d.dead), 'warn') : none(), 'number'],
    members: ['Members', d => d.members.length ? number(d.members.length) : none(), 'number'],
    matcher: ['Matcher', matcher, 'long'],
  };
}

function whenEmpty(page, result) {
  if (result.searched) return 'No durable matches.';
  if (page.summary.persistence === 'none') return 'A channel without persistence has no durables.';
  return ['This channel has no durables. A subscriber makes one, as with ', h('code', `callsign sub ${serverFlags(page)} --name desk --durable fills`), '.'];
}

export function durables(page) {
  const list = new List(page, '/durables', {defaults: {sort: 'bytes'}});
  return {
    load: () => list.load(),
    draw: result => [
      heading('Durables', 'Subscriptions that the server keeps. A message is stored once, however many of them hold it.'),
      card('', [list.search('Search names and matchers'), list.menu('sort', 'Order', orders)],
        table(result.items, d => d.id, whenEmpty(page, result), ...Object.values(durableColumns(page, result.items))),
        list.pager(result)),
    ],
  };
}
