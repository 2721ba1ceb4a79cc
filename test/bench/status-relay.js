// The least that brings a status back: from a watch of the member to a WorkStatus, and from a watch of that to the hub.
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { connect } from './bare-client.js';

const { hub, member, deployments, reports, name, report } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const [toHub, toMember] = [connect(hub), connect(member)];

async function follow(watch, write) {
  for await (const line of createInterface({ input: watch })) {
    const { type, object } = JSON.parse(line);
    if (type === 'MODIFIED') await write(object.status);
  }
  throw new Error('A watch ended.');
}

let { resourceVersion } = (await json(await toHub('GET', `${deployments}/${name}`))).metadata;
const onMember = await toMember('GET', `${deployments}?watch=true&resourceVersion=0`);
const inMailbox = await toHub('GET', `${reports}?watch=true&resourceVersion=0`);
console.log('watching');
await Promise.all([
  follow(onMember, async (status) => {
    const { apiVersion, kind, metadata } = report.object;
    const body = { apiVersion, kind, metadata: { ...metadata, managedFields: undefined }, status };
    report.object = await json(await toHub('PUT', `${report.path}/status`, body));
  }),
  follow(inMailbox, async (status) => {
    const operations = [
      { op: 'replace', path: '/metadata/resourceVersion', value: resourceVersion },
      { op: 'add', path: '/status', value: status },
    ];
    const reply = await toHub('PATCH', `${deployments}/${name}/status`, operations, 'application/json-patch+json');
    ({ resourceVersion } = (await json(reply)).metadata);
  }),
]);
