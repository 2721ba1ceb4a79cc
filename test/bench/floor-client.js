// The least that any controller must do: watch ConfigMaps, and on a change replace the Binding and the works that hold
// it. To remove one it marks its holder, makes the confirming reads, and writes again. Given `statusAfterMs` it
// also writes the Binding's status, as Bindery does.
// Given a member it is also the least agent: it watches the work, applies what has changed, and writes the status.
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { setTimeout } from 'node:timers';
import { connect, METADATA } from './bare-client.js';

const settings = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const { namespace, resourceVersion, works, bindings, context, statusAfterMs, member } = settings;
const toHub = connect(settings);
const deselected = new Set();
const holders = new Map();
const nameOf = (item) => item.name ?? item.metadata.name;

for (const holder of [...works, ...bindings]) {
  holder.field = holder.object.kind === 'Binding' ? 'namespaceScope' : 'manifests';
  holder.items = holder.object.spec.workload[holder.field];
  for (const item of holder.items) holders.set(nameOf(item), [...(holders.get(nameOf(item)) ?? []), { holder, item }]);
}

// The replies to a work's replacement and to its status may come in either order.
function keep(holder, object) {
  if (Number(object.metadata.resourceVersion) > Number(holder.object.metadata.resourceVersion)) holder.object = object;
}

async function replace(holder, mark) {
  const { status: _status, ...object } = holder.object;
  object.metadata.managedFields = [{}];
  object.metadata.annotations['bindery.dev/removing'] = mark;
  object.spec.workload[holder.field] = holder.items.filter((item) => mark || !deselected.has(nameOf(item)));
  keep(holder, await json(await toHub('PUT', holder.path, object)));
}

async function observeGeneration(binding) {
  const status = { observedGeneration: binding.object.metadata.generation };
  keep(binding, await json(await toHub('PATCH', `${binding.path}/status`, { status }, 'application/merge-patch+json')));
}

function inTurn(holder, write) {
  holder.writing = Promise.resolve(holder.writing).then(write);
}

async function remove(holder, name) {
  const accepted = (path) => (path.includes('limit=') ? METADATA.list : METADATA.object);
  const read = async (path) => json(await toHub('GET', path, undefined, undefined, accepted(path)));
  await replace(holder, 'a-digest');
  await read(`/api/v1/namespaces/${namespace}/configmaps/${name}`);
  await Promise.all(context[holder.field].map(read));
  await replace(holder);
}

async function relay([work]) {
  const toMember = connect(member);
  const applied = new Map();
  let generation;
  const { status } = work.object;
  const watch = await toHub('GET', `${member.works}?watch=true&resourceVersion=0`);
  for await (const line of createInterface({ input: watch })) {
    const { metadata, spec } = JSON.parse(line).object;
    if (metadata.generation === generation) continue;
    generation = metadata.generation;
    for (const manifest of spec.workload.manifests) {
      const { name } = manifest.metadata;
      if (applied.get(name) === manifest.data.value) continue;
      applied.set(name, manifest.data.value);
      const path = `/api/v1/namespaces/${namespace}/configmaps/${name}?fieldManager=relay&force=true`;
      const body = { ...manifest, metadata: { ...manifest.metadata, ...member.marks } };
      await json(await toMember('PATCH', path, body, 'application/apply-patch+yaml'));
    }
    for (const condition of status.conditions) condition.observedGeneration = generation;
    keep(work, await json(await toHub('PATCH', `${work.path}/status`, { status }, 'application/merge-patch+json')));
  }
  throw new Error('The watch of the work ended.');
}

if (member) void relay(works);
const watch = await toHub('GET', `/api/v1/configmaps?watch=true&resourceVersion=${resourceVersion}`);
console.log('watching');
for await (const line of createInterface({ input: watch })) {
  const { metadata, data } = JSON.parse(line).object;
  if (metadata.namespace !== namespace) continue;
  const selected = metadata.labels?.app !== undefined;
  deselected[selected ? 'delete' : 'add'](metadata.name);
  for (const { holder, item } of holders.get(metadata.name)) {
    if (item.data) item.data = data;
    else item.resourceVersion = metadata.resourceVersion;
    inTurn(holder, () => (selected ? replace(holder) : remove(holder, metadata.name)));
    if (statusAfterMs && !item.data) setTimeout(() => inTurn(holder, () => observeGeneration(holder)), statusAfterMs);
  }
}
