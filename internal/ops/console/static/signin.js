// The form for signing in.

import {signIn} from './api.js';
import {h, render} from './dom.js';
import {sentence} from './format.js';
import {forgetToken, goToIssuer, signInWays} from './issuer.js';
import {brand, button} from './parts.js';

export const isSigningIn = app => Boolean(app.querySelector('.sign-in'));

// askToSignIn shows the refusal of the last attempt, if there was one, and calls attempt for the next.
export async function askToSignIn(app, refusal, attempt) {
  signIn('', '');
  forgetToken();
  const ways = await signInWays().catch(() => ({password: true}));
  const onsubmit = event => {
    event.preventDefault();
    const form = new FormData(event.target);
    signIn(form.get('user'), form.get('password'));
    attempt();
  };
  const useIssuer = () => goToIssuer().catch(error => askToSignIn(app, error, attempt));
  render(app, h('form.sign-in', {onsubmit}, brand(), h('h1', 'Sign in'),
    h('p', ways.password || ways.issuer ? 'The console is for users in the group admin.' : 'The console needs users or oidc in the configuration.'),
    ways.password && [
      h('label', 'User', h('input', {name: 'user', autocomplete: 'username', autocapitalize: 'none', required: true})),
      h('label', 'Password', h('input', {name: 'password', type: 'password', autocomplete: 'current-password', required: true}))],
    h('p.problem', {role: 'alert'}, refusal && sentence(refusal.message)),
    ways.password && h('button.primary', 'Sign in'),
    ways.issuer && button('Use single sign-on', useIssuer, {class: ways.password ? '' : 'primary'})));
  if (!refusal) app.querySelector('input, button')?.focus();
}

export function signOut() {
  forgetToken();
  location.reload();
}
