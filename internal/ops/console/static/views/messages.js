import {heading} from '../parts.js';
import {publishBox} from './publish.js';
import {watchBox} from './watch.js';

export function messages(page) {
  const publisher = publishBox(page), watcher = watchBox(page);
  return {draw: () => [heading('Messages', 'Publish to this channel, and watch what passes through it.'), publisher(), watcher()]};
}
