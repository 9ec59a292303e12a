// Calls to the server. The password lives only here, in memory: the browser is never
// given it to remember, so it cannot add it to another page's request.

const patience = 30_000;

export const session = {user: '', byToken: false, authorization: ''};

export function signIn(user, password) {
  const bytes = new TextEncoder().encode(`${user}:${password}`);
  Object.assign(session, {user, byToken: false, authorization: user && 'Basic ' + btoa(String.fromCharCode(...bytes))});
}

export function useToken(user, token) {
  Object.assign(session, {user, byToken: true, authorization: 'Bearer ' + token});
}

// A Failure is a call that has not succeeded. It has a status if anything answered, and a
// reply if that was the server's own JSON.
export class Failure extends Error {
  constructor(reason, status, reply) {
    super(reason);
    Object.assign(this, {status, reply});
  }

  // uncertain says that a change may have been made all the same.
  get uncertain() { return !this.status || [502, 503, 504].includes(this.status); }
}

export function refusal(status, text) {
  if (text.startsWith('{"')) {
    const reply = JSON.parse(text);
    return new Failure(reply.error?.reason ?? text, status, reply);
  }
  const fromProxy = !text.trim() || text.trimStart().startsWith('<');
  return new Failure(fromProxy ? `a proxy answered in the server's place, with status ${status}` : text.trim(), status);
}

export function withQuery(path, query) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value || value === 0)).toString();
  return search ? `${path}?${search}` : path;
}

export const request = (url, options) => fetch(url, {
  credentials: 'omit', headers: {'Content-Type': 'application/json', ...session.authorization && {Authorization: session.authorization}}, ...options,
});

// send returns the text of a successful reply, or throws a Failure.
export async function send(path, {method = 'GET', query = {}, body} = {}) {
  let response, text;
  try {
    response = await request(withQuery(path, query), {method, body, signal: AbortSignal.timeout(patience)});
    text = await response.text();
  } catch (cause) {
    throw new Failure(cause.name === 'TimeoutError' ? `the server has not answered for ${patience / 1000}s` : 'the server cannot be reached');
  }
  if (!response.ok) throw refusal(response.status, text);
  return text;
}

// Sequence numbers go beyond what a JavaScript number holds exactly.
const exactly = (key, value, context) => key === 'last_seq' && context ? BigInt(context.source) : value;

export const call = async (path, options) => JSON.parse(await send('api/v1' + path, options), exactly);

export const getStatus = () => call('/status');

// channelAPI has the admin API's calls about one channel, and the roots of its two kinds of path.
export function channelAPI(channel) {
  const root = '/channels/' + encodeURIComponent(channel);
  return {
    adminRoot: 'api/v1' + root,
    clientRoot: encodeURIComponent(channel) + '/v1',
    get: (path, query) => call(root + path, {query}),
    post: (path, body = {}, query) => call(root + path, {method: 'POST', body: JSON.stringify(body), query}),
    delete: (path, query) => call(root + path, {method: 'DELETE', query}),
  };
}
