// The least that any start must do: one paged list of the metadata of each collection. Its pages are as
// large as Bindery's ever get, which is quickest.
import { readFileSync } from 'node:fs';
import { json } from 'node:stream/consumers';
import { setInterval } from 'node:timers';
import { connect, METADATA } from './bare-client.js';

const settings = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const toHub = connect(settings);
let count = 0;
for (const path of settings.collections) {
  let token = '';
  do {
    const page = await json(
      await toHub('GET', `${path}?limit=4000&continue=${token}`, undefined, undefined, METADATA.list),
    );
    count += page.items.length;
    token = page.metadata.continue;
  } while (token);
}
if (count < settings.least) throw new Error(`There are only ${count} objects.`);
console.log('listed');
// It stays, so that its costs can be read.
setInterval(() => undefined, 60_000);
