// The least that any controller must do: watch ConfigMaps, and on a change replace one work and one Binding.
// Given a member it is also the least agent: it watches the work, applies what has changed, and writes the status.
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { connect } from './bare-client.js';

const settings = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const { namespace, resourceVersion, work, binding, member } = settings;
const toHub = connect(settings);

// The replies to a work's replacement and to its status may come in either order.
function keep(target, object) {
  if (Number(object.metadata.resourceVersion) > Number(target.object.metadata.resourceVersion)) target.object = object;
}

async function replace(target) {
  const { status: _status, ...object } = target.object;
  object.metadata.managedFields = [{}];
  keep(target, await json(await toHub('PUT', target.path, object)));
}

async function relay() {
  const toMember = connect(member);
  const applied = new Map();
  let generation;
  const { status } = work.object;
  const works = await toHub('GET', `${member.works}?watch=true&resourceVersion=0`);
  for await (const line of createInterface({ input: works })) {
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

if (member) void relay();
const watch = await toHub('GET', `/api/v1/configmaps?watch=true&resourceVersion=${resourceVersion}`);
console.log('watching');
for await (const line of createInterface({ input: watch })) {
  const { metadata, data } = JSON.parse(line).object;
  if (metadata.namespace !== namespace) continue;
  work.object.spec.workload.manifests.find((each) => each.metadata.name === metadata.name).data = data;
  const entry = binding.object.spec.workload.namespaceScope.find((each) => each.name === metadata.name);
  entry.resourceVersion = metadata.resourceVersion;
  await Promise.all([replace(work), replace(binding)]);
}
