import {affected, confirm, dangerButton} from '../actions.js';
import {h} from '../dom.js';
import {MessageList, message} from '../envelope.js';
import {bytes, count, dateTime, due, number} from '../format.js';
import {card, heading, tiles} from '../parts.js';
import {buttonsColumn, table} from '../table.js';

export function delayed(page) {
  const list = new MessageList(page, '/delayed');
  const question = (howMany, which, bounds) => howMany > 0 && {
    title: howMany === 1 ? 'Cancel this delayed message?' : 'Cancel all delayed messages?', verb: `Cancel ${count(howMany, 'message')}`, decline: 'Keep',
    explanation: `This deletes ${count(howMany, 'delayed message')} for good. No subscriber will get ${howMany === 1 ? 'it' : 'them'}.`,
    bounds, change: async within => affected('Cancelled', await page.api.post('/delayed/cancel', which, within), 'delayed message'),
  };
  const cancelOne = id => confirm(page, () => question(1, {ids: [id]}));
  const cancelAll = () => confirm(page, () => question(page.summary.delayed, {all: true}, {through: page.summary.last_delayed}));
  return {
    load: () => list.load(),
    draw(result) {
      const {delayed: waiting, delayed_bytes: size, next_due: next} = page.summary;
      return [
        heading('Delayed', 'Messages that are stored, and take their place in the channel when they are due.',
          waiting > 0 && dangerButton('Cancel all…', cancelAll)),
        waiting > 0 && tiles(['Waiting', number(waiting), bytes(size)], next && ['Next', due(next), dateTime(next)]),
        card('Messages', h('span.faint', 'The first due first.'),
          table(result.items, m => m.id, 'No message is delayed. A publisher can give one a delay or a due time.',
            ['Due', m => due(m.due), 'tight'], ['Message', message, 'wide'],
            buttonsColumn(m => dangerButton('Cancel…', () => cancelOne(m.id), {class: 'small'}))),
          list.pager(result)),
      ];
    },
  };
}
