// The page of one durable.

import {actionButton, dangerButton} from '../actions.js';
import {body} from '../dialog.js';
import {h} from '../dom.js';
import {MessageList, client, message} from '../envelope.js';
import {ago, bytes, count, due, exact, number, sentence, since, span, text} from '../format.js';
import {badge, card, clientLink, heading, none, tiles} from '../parts.js';
import {buttonsColumn, table} from '../table.js';
import {durableActions} from './durableactions.js';
import {isSelective, kind} from './durables.js';
import {liveValues} from './values.js';

const mostMembers = 200, small = {class: 'small'};
const causes = {rejected: 'rejected', administrator: 'parked by hand', released: 'failed too often', abandoned: 'its worker left', timed_out: 'timed out'};

const position = ['Position', m => m.position, 'number'], content = ['Message', message, 'wide'];
const messageTable = (result, ...columns) => table(result.items, m => m.position, result.problem ?? 'Nothing waits.', ...columns);
const hasValues = d => d.type === 'last-value';
const canPark = d => !hasValues(d) && !d.session;

// A list that cannot be read must not hide the way to purge it.
const listed = (wanted, load) => wanted ? load().catch(error => ({items: [], problem: sentence(error.message)})) : {items: []};

export function durable(page) {
  const path = '/durables/' + encodeURIComponent(page.item);
  const list = name => new MessageList(page, `${path}/${name}`, {name, fixed: {limit: 10}});
  const lists = {backlog: list('messages'), retries: list('retries'), dead: list('dead')};
  const values = liveValues(page, path), act = durableActions(page, path);
  return {
    async load() {
      const d = await page.api.get(path);
      const [backlog, retries, dead, stuck] = await Promise.all([
        listed(d.backlog && !hasValues(d), () => lists.backlog.load()),
        listed(d.retrying, () => lists.retries.load()),
        listed(d.dead, () => lists.dead.load()),
        listed(d.backlog && d.key && d.type === 'shared', () => page.api.get(path + '/stuck', {limit: 10})),
      ]);
      return {d, backlog, retries, dead, stuck};
    },
    draw: ({d, backlog, retries, dead, stuck}) => [
      heading(exact(d.name), description(page, d),
        canPark(d) && actionButton('Rewind…', act.rewind),
        d.backlog > 0 && dangerButton('Purge…', act.purge),
        (!d.static || d.retired) && dangerButton('Delete…', act.remove)),
      figures(d),
      d.dead > 0 && deadLetters(dead, lists.dead, act),
      (stuck.items.length > 0 || stuck.problem) && stuckKeys(stuck, act),
      (retries.items.length > 0 || retries.problem) && waitingRetries(retries, lists.retries, act),
      d.members.length > 0 && members(page, d),
      hasValues(d) ? values() : card('Backlog', h('span.faint', 'Oldest first. Looking changes nothing.'),
        messageTable(backlog, position, ['Stored', m => ago(m.time), 'tight'], content,
          canPark(d) && buttonsColumn(m => actionButton('Park…', () => act.park(m.position), small))),
        lists.backlog.pager(backlog)),
    ],
  };
}

function collecting(d) {
  if (d.retired) return 'nothing more';
  if (d.session) return 'what the filters of that MQTT session select';
  return isSelective(d) ? body(d.matcher, 'Matcher') : 'everything';
}

const description = (page, d) => [
  sentence(`${kind(d)} ${d.type} durable`).slice(0, -1), d.client && [' of ', h('a', {href: page.link('clients', d.client)}, exact(d.client))],
  d.key && [', by key ', exact(d.key)], ', collecting ', collecting(d),
];

const figures = d => tiles(
  [hasValues(d) ? 'Values' : 'Backlog', number(d.backlog), d.backlog ? `about ${bytes(d.backlog_bytes)}` : 'none'],
  ['Oldest', d.backlog ? span(d.oldest_seconds) : none(), d.backlog ? `position ${d.oldest_position}` : 'nothing waits'],
  ['Members', number(d.members.length), `${number(d.members.reduce((sum, m) => sum + m.holding, 0))} unacknowledged`],
  d.type === 'shared' && ['Retrying', number(d.retrying), d.key ? `${count(d.stuck_keys, 'key')} stuck` : 'wait for another try'],
  canPark(d) && ['Dead letters', number(d.dead), d.dead_bytes ? `about ${bytes(d.dead_bytes)}` : 'parked for later'],
  ['Dropped', number(d.dropped), 'by limits or purges']);

const members = (page, d) => card('Members', d.members.length > mostMembers && h('span.faint', `The first ${mostMembers}.`),
  table(d.members.slice(0, mostMembers), m => m.address, '',
    ['Name', m => clientLink(page, m.name)], ['Address', m => m.address, 'address'], ['Unacknowledged', m => number(m.holding), 'number']));

const givenReason = reason => reason && h('div.given', text(reason));

const whyParked = ({parked}) => parked ? [
  h('div', badge(causes[parked.cause] ?? parked.cause, 'warn'), ' ', parked.time && ago(parked.time)),
  givenReason(parked.reason),
  h('div', (parked.name || parked.user) && ['by ', client(parked), ' '], parked.deliveries > 0 && `on delivery ${number(parked.deliveries)}`),
] : 'Not recorded';

const deadLetters = (result, list, act) => card('Dead letters',
  h('div.actions', actionButton('Requeue all…', act.requeueAll), dangerButton('Discard all…', act.discardAll)),
  messageTable(result, position, ['Parked', whyParked, 'reason'], content, buttonsColumn(m => [
    actionButton('Requeue', () => act.requeue(m.position), small),
    dangerButton('Discard…', () => act.discard(m.position), small),
  ])),
  list.pager(result));

const retryAndPark = (act, at, waits) => [waits && actionButton('Retry now', () => act.retry(at), small), actionButton('Park…', () => act.park(at), small)];

const nextTry = ({retry}) => [h('div', due(retry.due), `, after ${number(retry.deliveries)} ${retry.deliveries === 1 ? 'delivery' : 'deliveries'}`), givenReason(retry.reason)];

const waitingRetries = (result, list, act) => card('Waiting for a retry', actionButton('Retry all…', act.retryAll),
  messageTable(result, position, ['Next try', nextTry, 'reason'], content, buttonsColumn(m => retryAndPark(act, m.position, true))),
  list.pager(result));

function whereKeyIs(k) {
  if (k.due) return ['retry ', due(k.due)];
  return k.holder ? ['with ', exact(k.holder), ` for ${since(k.since)}`] : 'with or waiting for a worker';
}

const stuckKeys = (result, act) => card('Stuck keys',
  h('span.faint', result.total > result.items.length ? `The worst ${result.items.length} of ${number(result.total)}.` :
    'Each waits for its first message, which has failed or is taking long.'),
  table(result.items, k => k.position, result.problem,
    position, ['Now', k => [h('div', whereKeyIs(k)), givenReason(k.reason)], 'reason'], ['Key', k => k.key ? body(k.key, 'Key') : none(), 'wide'],
    ['Behind it', k => number(k.behind), 'number'], ['Deliveries', k => number(k.deliveries), 'number'],
    buttonsColumn(k => retryAndPark(act, k.position, Boolean(k.due)))));
