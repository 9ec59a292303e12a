// The address of a page: #/CHANNEL/SECTION/ITEM?QUERY. The query holds the search, order and
// place of the page's lists, so that Back, a reload and a copied link all keep them.

export function address(steps, query = {}) {
  const search = new URLSearchParams(query).toString();
  return '#/' + steps.map(encodeURIComponent).join('/') + (search && '?' + search);
}

function decode(step) {
  try {
    return decodeURIComponent(step);
  } catch {
    return step; // it was typed with a bare %
  }
}

export function readAddress() {
  const [, path, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const [channel, section, item] = path.split('/').map(decode);
  return {channel, section, item, query: new URLSearchParams(search)};
}

// writeQuery changes the address in place: it adds no step to the history, and opens no page.
export function writeQuery(steps, query) {
  history.replaceState(history.state, '', address(steps, query));
}

export const rememberScroll = () => history.replaceState({scroll: scrollY}, '');
export const restoreScroll = () => scrollTo(0, history.state?.scroll ?? 0);
