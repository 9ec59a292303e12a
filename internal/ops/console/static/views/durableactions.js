// What an operator can do to a durable and its messages.

import {act, affected, confirm} from '../actions.js';
import {h} from '../dom.js';
import {count, exact} from '../format.js';

const nameOf = d => h('b', exact(d.name));
const wayBack = d => d.type !== 'last-value' && !d.session && ' Only a rewind undoes that, for as long as the log retains the messages.';
const deadBounds = d => ({through: d.last_dead_position, at_most: d.dead});

export function durableActions(page, path) {
  const ask = describe => confirm(page, ({d}) => describe(d));
  // posting returns a change that calls the durable's verb, and says how many messages it has affected.
  const posting = (verb, body, done, noun) => async bounds => affected(done, await page.api.post(`${path}/${verb}`, body, bounds), noun);
  return {
    purge: () => ask(d => d.backlog > 0 && {
      title: 'Purge this durable?', verb: 'Purge',
      explanation: [`This discards the ${count(d.backlog, d.type === 'last-value' ? 'value' : 'message')} that `, nameOf(d), ' has to deliver.', wayBack(d),
        d.dead > 0 && ' Its dead letters stay.', ' What arrives later is kept.'],
      bounds: {through: d.last_position, at_most: d.backlog}, change: posting('purge', {}, 'Purged'),
    }),

    remove: () => ask(d => ({
      title: 'Delete this durable?', verb: 'Delete',
      explanation: ['This deletes ', nameOf(d), ` and the ${count(d.backlog + d.dead, 'message')} that it holds`,
        d.members.length > 0 ? `, and ends its ${count(d.members.length, 'subscription')}.` : '.'],
      bounds: {at_most: d.backlog + d.dead},
      async change(bounds) {
        const {messages} = await page.api.delete(path, bounds);
        if (!page.left.aborted) location.replace(page.link('durables'));
        return [`Deleted the durable and ${count(messages, 'message')}.`, 'good'];
      },
    })),

    rewind: () => ask(d => ({
      title: 'Rewind this durable?', verb: 'Rewind', harmless: true,
      explanation: ['This has ', nameOf(d), ' deliver again all that it selects from a point on, as far back as the log goes.',
        d.dead > 0 && ' Dead letters after that point return to the backlog.', d.members.length > 0 && ' Its members are disconnected, and reconnect.'],
      field: h('label', 'To: how long ago, start, a bookmark, or a time with its zone',
        h('input', {name: 'to', required: true, autofocus: true, autocomplete: 'off', placeholder: `10m, or ${new Date().toISOString().replace(/:\d+\.\d+/, ':00')}`})),
      async change(_, form) {
        const {messages} = await page.api.post(path + '/rewind', {to: form.get('to').trim()});
        return [`Rewound the durable by ${count(messages, 'message')}.`, 'good'];
      },
    })),

    retry: position => act(page, posting('retry', {positions: [position]}, 'Ended the wait of')),

    retryAll: () => ask(d => d.retrying > 0 && {
      title: 'Retry all now?', verb: 'Retry', harmless: true,
      explanation: [`This ends the wait of ${count(d.retrying, 'message')} of `, nameOf(d), '. Those that fail again count another delivery.'],
      bounds: {through: d.last_position, at_most: d.retrying}, change: posting('retry', {all: true}, 'Ended the wait of'),
    }),

    park: position => ask(d => ({
      title: 'Park this message?', verb: 'Park', harmless: true,
      explanation: [`This makes the message at position ${position} a dead letter of `, nameOf(d), '. It is not delivered until it is requeued.'],
      change: posting('park', {positions: [position]}, 'Parked'),
    })),

    requeue: position => act(page, posting('dead/requeue', {positions: [position]}, 'Requeued', 'dead letter')),

    requeueAll: () => ask(d => d.dead > 0 && {
      title: 'Requeue all dead letters?', verb: 'Requeue', harmless: true,
      explanation: [`This has ${count(d.dead, 'dead letter')} of `, nameOf(d), ' delivered again.'],
      bounds: deadBounds(d), change: posting('dead/requeue', {all: true}, 'Requeued', 'dead letter'),
    }),

    discard: position => ask(d => ({
      title: 'Discard this dead letter?', verb: 'Discard',
      explanation: [`This deletes the dead letter at position ${position} of `, nameOf(d), '.', wayBack(d)],
      change: posting('dead/discard', {positions: [position]}, 'Discarded', 'dead letter'),
    })),

    discardAll: () => ask(d => d.dead > 0 && {
      title: 'Discard all dead letters?', verb: 'Discard',
      explanation: [`This deletes ${count(d.dead, 'dead letter')} of `, nameOf(d), '.', wayBack(d)],
      bounds: deadBounds(d), change: posting('dead/discard', {all: true}, 'Discarded', 'dead letter'),
    }),
  };
}
