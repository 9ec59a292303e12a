import {body, confirm, toast} from '../dialog.js';
import {h} from '../dom.js';
import {ago, bytes, count, json, number, sentence, span, text} from '../format.js';
import {List, badge, bar, button, card, danger, heading, none, table, tiles} from '../parts.js';

const orders = {bytes: 'Largest first', backlog: 'Most messages first', age: 'Oldest first', dead: 'Most dead letters first', name: 'By name'};
const kind = d => d.retired ? 'retired' : d.static ? 'static' : 'dynamic';
const selective = d => d.matcher && d.matcher !== '{}';

export function durableColumns(page, rows) {
  const largest = Math.max(1, ...rows.map(d => d.backlog_bytes));
  return {
    name: ['Durable', d => h('a.name', {href: page.link('durables', d.id)}, text(d.name))],
    type: ['Type', d => [h('span', d.type), d.static && badge(kind(d), d.retired && 'warn')], 'tight'],
    matcher: ['Matcher', d => selective(d) ? h('div.clipped', json(d.matcher.slice(0, 200))) : h('span.faint', 'everything')],
    backlog: ['Backlog', d => number(d.backlog), 'number'],
    size: ['Size', d => bytes(d.backlog_bytes), 'number'],
    share: ['', d => bar(d.backlog_bytes, largest), 'share'],
    oldest: ['Oldest', d => d.backlog ? span(d.oldest_seconds) : none(), 'number'],
    dead: ['Dead', d => d.dead ? badge(number(d.dead), 'warn') : none(), 'number'],
    members: ['Members', d => d.members.length ? number(d.members.length) : none(), 'number'],
  };
}

export function durables(page) {
  const list = new List(page, '/durables', {sort: page.order ?? 'bytes'});
  return {
    load: () => list.load(),
    draw: result => [
      heading('Durables', 'Subscriptions that the server keeps. A message is stored once, however many of them hold it.'),
      card('', [
        list.search('Search names and matchers'),
        h('select', {'aria-label': 'Order', onchange: event => list.set({sort: event.target.value})},
          Object.entries(orders).map(([value, label]) => h('option', {value, selected: value === list.query.sort}, label))),
      ],
      table(result.items, d => d.id, list.query.search ? 'No durable matches.' : 'This channel has no durables.',
        ...Object.values(durableColumns(page, result.items))),
      list.pager(result)),
    ],
  };
}

export function durable(page) {
  const path = '/durables/' + encodeURIComponent(page.item);
  const backlog = new List(page, path + '/messages', {limit: 10}), dead = new List(page, path + '/dead', {limit: 10});
  // A backlog that cannot be read must not hide the way to purge it.
  const messagesOf = list => list.load().catch(error => ({items: [], problem: sentence(error.message)}));
  const messageTable = (result, ...more) => table(result.items, m => m.position, result.problem ?? 'Nothing waits.',
    ['Position', m => m.position, 'number'], ['Stored', m => ago(m.time), 'tight'], ['Message', m => body(m.body), 'wide'], ...more);
  return {
    load: () => Promise.all([page.api.get(path), messagesOf(backlog), messagesOf(dead)]),
    draw([d, waiting, parked]) {
      const act = actions(page, path, d);
      return [
        heading(text(d.name),
          [sentence(`${kind(d)} ${d.type} durable`).slice(0, -1), d.client && [' of ', h('a', {href: page.link('clients', d.client)}, text(d.client))],
            d.key && [', by key ', text(d.key)], ', collecting ', d.retired ? 'nothing more' : selective(d) ? body(d.matcher) : 'everything'],
          danger('Purge…', act.purge), (!d.static || d.retired) && danger('Delete…', act.remove)),
        tiles(
          [d.type === 'last-value' ? 'Values' : 'Backlog', number(d.backlog), `about ${bytes(d.backlog_bytes)}`],
          ['Oldest', d.backlog ? span(d.oldest_seconds) : none(), d.backlog ? `position ${d.oldest_position}` : 'nothing waits'],
          ['Members', number(d.members.length), `${number(d.members.reduce((sum, m) => sum + m.holding, 0))} unacknowledged`],
          ['Dead letters', number(d.dead), 'failed too often'],
          ['Dropped', number(d.dropped), 'expired, pushed out or purged']),
        d.dead > 0 && card('Dead letters', h('div.actions', button('Requeue all', () => act.requeue({all: true})), danger('Discard all…', () => act.discard({all: true}))),
          messageTable(parked, ['', m => h('div.actions',
            button('Requeue', () => act.requeue({positions: [m.position]}), {class: 'small'}),
            danger('Discard…', () => act.discard({positions: [m.position]}), {class: 'small'})), 'tight']),
          dead.pager(parked)),
        d.members.length > 0 && card('Members', false, table(d.members.slice(0, 200), m => m.address, '',
          ['Name', m => m.name ? h('a.name', {href: page.link('clients', m.name)}, text(m.name)) : none()],
          ['Address', m => m.address, 'address'], ['Unacknowledged', m => number(m.holding), 'number'])),
        card('Backlog', h('span.faint', 'Oldest first. Looking changes nothing.'), messageTable(waiting), backlog.pager(waiting)),
      ];
    },
  };
}

function actions(page, path, d) {
  const name = () => h('b', text(d.name));
  const done = (verb, {messages}) => `${verb} ${count(messages, 'message')}.`;
  return {
    purge: () => confirm(page, {
      title: 'Purge this durable?', verb: 'Purge',
      explanation: ['This discards the backlog of ', name(), `, now ${count(d.backlog, 'message')}, for good. The durable stays.`],
    }, async () => done('Purged', await page.api.post(path + '/purge'))),

    remove: () => confirm(page, {
      title: 'Delete this durable?', verb: 'Delete',
      explanation: ['This deletes ', name(), ` and the ${count(d.backlog + d.dead, 'message')} that it holds, for good, and ends its subscriptions.`],
    }, async () => {
      const result = await page.api.delete(path);
      location.hash = page.link('durables');
      return done('Deleted the durable and', result);
    }),

    requeue: letters => page.api.post(path + '/dead/requeue', letters)
      .then(result => toast(done('Requeued', result)), error => toast(sentence(error.message), 'bad')).then(page.refresh),

    discard: letters => confirm(page, {
      title: 'Discard dead letters?', verb: 'Discard',
      explanation: [`This deletes ${count(letters.all ? d.dead : 1, 'dead letter')} of `, name(), ' for good.'],
    }, async () => done('Discarded', await page.api.post(path + '/dead/discard', letters))),
  };
}
