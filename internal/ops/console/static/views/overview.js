import {address} from '../address.js';
import {chart} from '../chart.js';
import {h} from '../dom.js';
import {bytes, count, due, number, rate, span} from '../format.js';
import {badge, card, heading, none, tiles} from '../parts.js';
import {table} from '../table.js';
import {durableColumns} from './durables.js';
import {warnings} from './warnings.js';
import {welcome} from './welcome.js';

const kinds = {durable: 'Persistent channel', ems: 'Persistent channel with EMS rules', none: 'Channel without persistence'};

export function overview(page) {
  const rates = chart(page, 'Messages a second', [['Published', 'published'], ['Delivered', 'delivered']]);
  const backlog = chart(page, 'Backlog', [['Messages', 'backlog']]);
  let welcoming = false; // the commands stay while they are being tried
  return {
    worksWhileDown: true, // the other channels are worth a look
    load: () => page.summary.problem ? [{items: []}, {items: []}] :
      Promise.all([page.api.get('/samples'), page.api.get('/durables', {sort: 'bytes', limit: 5})]),
    draw([samples, largest]) {
      const c = page.summary, owner = page.status.cluster?.channels[c.name]?.owner;
      const column = durableColumns(page, largest.items), persistent = c.persistence !== 'none';
      const hasHadMessages = c.stored + c.last_delayed > 0;
      welcoming ||= !c.problem && !hasHadMessages;
      return [
        heading(c.name, [kinds[c.persistence], owner && ` on node “${owner}”`]),
        warnings(page),
        !c.problem && [
          welcoming && welcome(page),
          (hasHadMessages || c.connections + c.durables > 0) && figures(page, c),
          hasHadMessages && h('div.pair', rates(samples.items), persistent && backlog(samples.items)),
          hasHadMessages && persistent && card('Largest durables', h('a', {href: page.link('durables')}, 'All durables'),
            table(largest.items.filter(d => d.backlog + d.dead > 0), d => d.id, 'No durable holds a message.',
              column.name, column.type, column.backlog, column.dead, column.size, column.share, column.oldest, column.members)),
        ],
        card('Channels', false, channelTable(page)),
      ];
    },
  };
}

function figures(page, c) {
  const persistent = c.persistence !== 'none';
  return tiles(
    ['Published', [rate(c.rates.published), h('small', '/s')], `${number(c.stored)} in all`],
    ['Delivered', [rate(c.rates.delivered), h('small', '/s')], `${rate(c.rates.acknowledged)}/s acknowledged`],
    persistent && ['Backlog', number(c.backlog), c.backlog ? `oldest ${span(c.oldest_seconds)}` : 'nothing waits'],
    c.delayed > 0 && ['Delayed', number(c.delayed), c.next_due && ['next ', due(c.next_due)]],
    ['Connections', number(c.connections), h('a', {href: address([c.name, 'clients'], {connected: true})}, 'Who is online')],
    c.sessions + c.retained > 0 && ['MQTT sessions', number(c.sessions), `${number(c.retained)} retained`],
    persistent && ['Log', bytes(c.log_bytes), c.max_bytes ? `of ${bytes(c.max_bytes)}` : `${count(c.duplicates, 'duplicate')} kept out`]);
}

export function channelTable(page) {
  const figure = (title, cell) => [title, c => c.problem ? none() : cell(c), 'number'];
  const ifPersistent = cell => c => c.persistence === 'none' ? none() : cell(c);
  return table(page.status.channels, c => c.name, 'The server has no channels.',
    ['Channel', c => [h('a.name', {href: address([c.name, 'overview'])}, c.name), c.problem && badge('down', 'bad')]],
    ['Persistence', c => c.persistence],
    figure('Connections', c => number(c.connections)),
    figure('Durables', ifPersistent(c => number(c.durables))),
    figure('Published/s', c => rate(c.rates.published)),
    figure('Delivered/s', c => rate(c.rates.delivered)),
    figure('Backlog', ifPersistent(c => number(c.backlog))),
    figure('Log', ifPersistent(c => bytes(c.log_bytes))));
}
