// The least that any controller must do: watch ConfigMaps, and on a change replace one work and one Binding.
import { readFileSync } from 'node:fs';
import https from 'node:https';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';

const { url, ca, token, namespace, resourceVersion, work, binding } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const agent = new https.Agent({ keepAlive: true, ca });
const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };

async function send(method, path, body) {
  const response = await new Promise((resolve, reject) => {
    https
      .request(url + path, { method, headers, agent }, resolve)
      .on('error', reject)
      .end(body);
  });
  if (response.statusCode !== 200) throw new Error(`${method} ${path} answered ${response.statusCode}`);
  return response;
}

async function replace(target) {
  const { status: _status, ...object } = target.object;
  object.metadata.managedFields = [{}];
  target.object = await json(await send('PUT', target.path, JSON.stringify(object)));
}

const watch = await send('GET', `/api/v1/configmaps?watch=true&resourceVersion=${resourceVersion}`);
console.log('watching');
for await (const line of createInterface({ input: watch })) {
  const { metadata, data } = JSON.parse(line).object;
  if (metadata.namespace !== namespace) continue;
  work.object.spec.workload.manifests.find((each) => each.metadata.name === metadata.name).data = data;
  const entry = binding.object.spec.workload.namespaceScope.find((each) => each.name === metadata.name);
  entry.resourceVersion = metadata.resourceVersion;
  await Promise.all([replace(work), replace(binding)]);
}
