// The least that opens a stage: from a watch of one work's status to a write of another work. If the report asks for it,
// a PolicyState is written in between.
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { connect } from './bare-client.js';

const { reports, work, state, ...hub } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const call = connect(hub);

async function write(holder) {
  holder.object.metadata.managedFields = [{}];
  holder.object = await json(await call('PUT', holder.path, holder.object));
}

const watch = await call('GET', `${reports}?watch=true&resourceVersion=0`);
console.log('watching');
for await (const line of createInterface({ input: watch })) {
  const { type, object } = JSON.parse(line);
  if (type !== 'MODIFIED') continue;
  const [{ reason, message }] = object.status.conditions;
  if (reason === 'Record') {
    state.object.spec.decision += 1;
    await write(state);
  }
  work.object.spec.workload.manifests[0].data.value = message;
  await write(work);
}
throw new Error('The watch ended.');
