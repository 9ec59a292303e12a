// The box that shows what passes through a channel. After a pause or a lost connection it
// goes on from its bookmark, on a channel that has them.

import {h} from '../dom.js';
import {message, parseEnvelopes} from '../envelope.js';
import {clock, number, sentence} from '../format.js';
import {button, card, notice} from '../parts.js';
import {followStream} from '../stream.js';
import {table} from '../table.js';

const mostKept = 100;
// A page cannot keep up with a busy channel, and should not load it for ever.
const mostInOneGo = 100_000;

// A Watch lasts from Watch to Stop.
class Watch {
  seen = []; // the last few, oldest first
  state = ['Starting'];
  missed = ''; // why some messages are not among them
  over = false;
  #page;
  #matcher;
  #total = 0;
  #bookmark;
  #opened = false;
  #reading; // an AbortController, unless it is paused

  constructor(page, matcher) {
    this.#page = page;
    this.#matcher = matcher;
    this.resume();
  }

  get paused() { return !this.#reading; }

  #say(...state) {
    this.state = state;
    this.#page.redrawSoon();
  }

  pause(...state) {
    this.#reading?.abort();
    this.#reading = undefined;
    this.#say(...state);
    this.#page.redraw();
  }

  stop(...state) {
    this.over = true;
    this.pause(...state);
  }

  async resume() {
    this.#reading = new AbortController();
    this.#say('Starting');
    const last = this.#total + mostInOneGo;
    try {
      await followStream(this.#page.api.clientRoot + '/watch', AbortSignal.any([this.#reading.signal, this.#page.left]), {
        query: () => ({matcher: this.#matcher, from: this.#bookmark, envelope: true}),
        onOpen: () => this.#open(),
        onEvents: events => {
          this.#take(events);
          if (this.#total >= last) this.pause(`Paused after ${number(mostInOneGo)} messages. A matcher would pick fewer.`, 'warn');
        },
        onBreak: () => this.#say('Reconnecting', 'warn'),
      });
    } catch (error) {
      const bookmarkRefused = this.#bookmark && (error.status === 400 || error.status === 410);
      if (!bookmarkRefused) return this.stop(sentence(error.message), 'bad');
      this.#bookmark = undefined; // as after a restore, or a pause that outlasted the log
      this.resume();
    }
  }

  #open() {
    if (this.#opened && !this.#bookmark) this.missed = `Messages from a break before ${clock(Date.now())} may be missing: the channel does not have them.`;
    this.#opened = true;
    this.#say('Watching', 'good');
  }

  #take(events) {
    for (const {id, data} of events) {
      if (data) this.seen.push({number: ++this.#total, arrived: Date.now(), source: data});
      this.#bookmark = id ?? this.#bookmark;
    }
    this.seen = this.seen.slice(-mostKept);
    this.#page.redrawSoon();
  }
}

const parsed = m => m.parsed ??= parseEnvelopes(m.source);

export function watchBox(page) {
  let watch;
  const isOn = () => Boolean(watch) && !watch.over;
  function onsubmit(event) {
    event.preventDefault();
    if (!isOn()) watch = new Watch(page, new FormData(event.target).get('matcher').trim());
    page.redraw();
  }
  function togglePause() {
    if (watch.paused) watch.resume();
    else watch.pause('Paused');
    page.redraw();
  }
  return () => card('Watch', watch && h('span.state', {role: 'status', 'data-tone': watch.state[1]}, watch.state[0]),
    h('form.watch', {onsubmit},
      h('input', {name: 'matcher', spellcheck: 'false', readonly: isOn(), 'aria-label': 'Matcher', placeholder: 'Everything, or a matcher such as {"_dest": "fills"}'}),
      isOn() ? [button(watch.paused ? 'Resume' : 'Pause', togglePause, {key: 'pause'}), button('Stop', () => watch.stop('Stopped'))] : h('button.primary', 'Watch'),
      watch?.missed && notice('warn', watch.missed)),
    table(watch?.seen.toReversed() ?? [], m => m.number, isOn() ? 'No message has come yet.' : 'Watching starts now, and takes nothing from any durable.',
      ['#', m => number(m.number), 'number'], ['Time', m => clock(parsed(m).time ?? m.arrived), 'tight'], ['Message', m => message(parsed(m)), 'wide']));
}
