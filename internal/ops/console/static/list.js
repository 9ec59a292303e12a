// A view's place in one of the server's paged lists. All of that is kept in the address.

import {h} from './dom.js';
import {number} from './format.js';
import {button} from './parts.js';

const searchAfter = 150;

export class List {
  #page;
  #path;
  #fixed;
  #defaults;
  #prefix;
  #typing;

  // fixed are parameters of every call, and defaults those that the operator can change.
  // On a page with several lists, each needs a name.
  constructor(page, path, {name, fixed, defaults} = {}) {
    this.#page = page;
    this.#path = path;
    this.#fixed = {limit: 25, ...fixed};
    this.#defaults = {search: '', pages: '', ...defaults};
    this.#prefix = name ? name + '.' : '';
  }

  #option(name) { return this.#page.query.get(this.#prefix + name) ?? this.#defaults[name]; }

  #store(options) {
    for (const [name, value] of Object.entries(options)) {
      if (value === this.#defaults[name]) this.#page.query.delete(this.#prefix + name);
      else this.#page.query.set(this.#prefix + name, value);
    }
    this.#page.saveQuery();
  }

  // The trail is the "after" of each page so far.
  get #trail() { return this.#option('pages').split('.').filter(Boolean); }
  set #trail(trail) { this.#store({pages: trail.join('.')}); }

  fetch(path, query) { return this.#page.api.get(path, query); }

  // load returns the server's page, with the trail to it and the options that selected it.
  async load() {
    const trail = this.#trail;
    const {pages, ...options} = Object.fromEntries(Object.keys(this.#defaults).map(name => [name, this.#option(name)]));
    const result = await this.fetch(this.#path, {...this.#fixed, ...options, after: trail.at(-1)});
    const current = pages === this.#option('pages');
    const emptied = result.items.length === 0 && !result.next, nowFirst = result.before === 0 || result.total === result.items.length;
    if (current && trail.length > 0 && (emptied || nowFirst)) {
      this.#trail = nowFirst ? [] : trail.slice(0, -1);
      return this.load();
    }
    return {...result, trail, options, searched: options.search.trim() !== ''};
  }

  #change(options, delay = 0) {
    this.#store({...options, pages: ''});
    clearTimeout(this.#typing);
    this.#typing = setTimeout(this.#page.refresh, delay);
  }

  search(placeholder) {
    const oninput = event => this.#change({search: event.target.value}, searchAfter);
    return h('label.search',
      h('input', {type: 'search', placeholder, 'aria-label': placeholder, value: this.#option('search'), spellcheck: 'false', autocapitalize: 'none', oninput}),
      h('kbd', {'aria-hidden': 'true'}, '/'));
  }

  // menu and tabs offer the values of an option, given as {value: label}.
  menu(name, label, values) {
    return h('select', {'aria-label': label, onchange: event => this.#change({[name]: event.target.value})},
      Object.entries(values).map(([value, words]) => h('option', {value, selected: value === this.#option(name)}, words)));
  }

  tabs(name, values) {
    return h('div.tabs', Object.entries(values).map(([value, words]) =>
      button(words, () => this.#change({[name]: value}), {'aria-pressed': String(value === this.#option(name))})));
  }

  pager(result) {
    const {next, trail = []} = result;
    if (!next && trail.length === 0) return false;
    // Unlike a disabled button, one that does nothing keeps the keyboard's focus.
    const step = (label, to) => button(label, () => {
      if (!to) return;
      this.#trail = to;
      this.#page.refresh();
    }, {'aria-disabled': String(!to)});
    return h('footer.pager', h('span', extent(result)), step('Previous', trail.length > 0 && trail.slice(0, -1)), step('Next', next && [...trail, next]));
  }
}

// extent says which part of its list a page is. Entries come and go between pages, so it
// gives their numbers only where those are known.
function extent({items, next, total, before, trail}) {
  const known = total >= items.length + (before ?? 0), ofAll = known ? ` of ${number(total)}` : '';
  if (trail.length === 0) before = 0;
  else if (!next && known) before ??= total - items.length;
  if (before !== undefined) return `${number(before + 1)}–${number(before + items.length)}${ofAll}`;
  return `${number(items.length)} more${ofAll}`;
}
