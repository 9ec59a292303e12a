// Building and updating the page. Strings only ever become text nodes.

const svgTags = new Set(['svg', 'path', 'line', 'rect']);

// h('td.number', {title}, ...children) makes an element. An attribute that is
// false or undefined is left out, and one that starts with "on" is a handler.
export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split('.');
  const node = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  node.handlers = {};
  for (const [name, value] of Object.entries(rest[0]?.constructor === Object ? rest.shift() : {})) {
    if (name.startsWith('on')) node[name] = node.handlers[name] = value;
    else if (name === 'key') node.key = value;
    else if (value !== false && value !== undefined) node.setAttribute(name, value === true ? '' : value);
  }
  node.append(...present(rest));
  return node;
}

function present(children) {
  return children.flat(Infinity)
    .filter(child => child !== false && child !== undefined && child !== null && child !== '')
    .map(child => child instanceof Node ? child : document.createTextNode(child));
}

// render makes parent's children look like the given ones. It keeps the nodes
// that it can, so focus, selection and half-typed text survive a refresh.
export function render(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, present(children));
  if (focused?.isConnected && document.activeElement !== focused) focused.focus({preventScroll: true});
}

function patchChildren(parent, wanted) {
  const identity = node => `${node.nodeName} ${node.classList?.[0]} ${node.key}`;
  const spare = Map.groupBy([...parent.childNodes], identity);
  const kept = wanted.map(node => {
    const old = spare.get(identity(node))?.shift();
    return old ? patch(old, node) : node;
  });
  for (const unused of spare.values()) unused.forEach(node => node.remove());
  kept.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

function patch(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  // We never set a style. The browser does, on a box that has been resized by hand.
  for (const name of old.getAttributeNames()) if (name !== 'style' && !node.hasAttribute(name)) old.removeAttribute(name);
  for (const {name, value} of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name in {...old.handlers, ...node.handlers}) old[name] = node.handlers[name] ?? null;
  old.handlers = node.handlers;
  patchChildren(old, [...node.childNodes]);
  return old;
}
