import { describe, expect, onTestFinished, test } from 'vitest';
import { KubeClient } from '../../../../src/kube/client.js';
import { MergeSchemas } from '../../../../src/kube/merge-schemas.js';
import { DEPLOYMENTS, patched } from '../../../model/override/setting.js';
import type { Json } from '../../../support/api.js';
import { crdOf } from '../../../support/crds.js';
import { deployment, hub, scene } from './setting.js';

const web = {
  name: 'web',
  image: 'web',
  args: ['a'],
  env: [
    { name: 'A', value: '1' },
    { name: 'B', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
  ],
  ports: [{ containerPort: 53 }],
};
const sidecar = { name: 'sidecar', image: 'sidecar' };
const volumes = [{ name: 'data', emptyDir: {} }];
const strategy = { type: 'RollingUpdate', rollingUpdate: { maxSurge: 1 } };
const source = deployment('web', '', { strategy }, { containers: [sidecar, web], volumes });
const inPod = (spec: Json) => ({ template: { spec } });
const inWeb = (fields: Json) => inPod({ containers: [{ name: 'web', ...fields }] });
const withWeb = (fields: Json) => ({ containers: [sidecar, { ...web, ...fields }], volumes });

async function schemasAt(path: string) {
  const client = await KubeClient.connect({ path });
  onTestFinished(() => client.close());
  return new MergeSchemas(client);
}

describe("an Override's merge, by the hub's own schema", () => {
  test('lists are merged by their keys, into objects that the server accepts', async () => {
    const schema = await (await schemasAt(hub.kubeconfig)).load(DEPLOYMENTS);
    const merged = (spec: Json) => patched(source, [{ merge: { spec } }], {}, schema);
    const [a, b] = web.env;
    const c = { name: 'C', value: '3' };
    const limits = { resources: { limits: { cpu: 1, memory: '1Gi' } } };
    const udp = { containerPort: 53, protocol: 'UDP' };
    const claim = { name: 'data', persistentVolumeClaim: { claimName: 'data' } };
    const rows: [Json, Json][] = [
      [inWeb({ args: ['b'], ...limits }), withWeb({ args: ['b'], ...limits })],
      [inWeb({ env: [c, { name: 'A', value: '2' }] }), withWeb({ env: [{ name: 'A', value: '2' }, b, c] })],
      [
        inWeb({ env: [{ name: 'B', value: '2', $patch: 'replace' }] }),
        withWeb({ env: [a, { name: 'B', value: '2' }] }),
      ],
      [inWeb({ env: [{ $patch: 'replace' }, c] }), withWeb({ env: [c] })],
      [
        inWeb({ ports: [udp, { containerPort: 53, name: 'tcp' }] }),
        withWeb({ ports: [{ containerPort: 53, name: 'tcp' }, udp] }),
      ],
      [inPod({ containers: [{ name: 'sidecar', $patch: 'delete' }] }), { containers: [web], volumes }],
      [inPod({ initContainers: [{ name: 'none', $patch: 'delete' }] }), withWeb({})],
      [inPod({ volumes: [claim] }), { ...withWeb({}), volumes: [claim] }],
    ];
    const collection = `/apis/apps/v1/namespaces/${scene.namespace}/deployments?dryRun=All&fieldValidation=Strict`;
    for (const [spec, pod] of rows) {
      expect(merged(spec).spec.template.spec).toEqual(pod);
      await scene.api.create(collection, merged(spec));
    }
    expect(merged({ strategy: { type: 'Recreate' } }).spec.strategy).toEqual({ type: 'Recreate' });
    const surge = { rollingUpdate: { maxSurge: '50%' } };
    expect(merged({ strategy: surge }).spec.strategy).toEqual({ ...strategy, ...surge });

    const mistakes: [Json, string][] = [
      [{ replica: 2 }, "merge.spec.replica: the hub's schema for this type has no such field"],
      [{ replicas: '2' }, 'merge.spec.replicas: this field is of type integer, not string'],
      [inWeb({ env: [{ name: 'A', value: 2 }] }), 'env[0].value: this field is of type string, not integer; put'],
      [inWeb({ env: [{ value: '2' }] }), 'env[0]: the items of this list are merged by name'],
      [inPod({ containers: [{ name: 'wbe', args: [] }] }), 'no container is named "wbe" (it has sidecar, web)'],
      [inPod({ tolerations: [{ key: 'a', $patch: 'delete' }] }), 'tolerations[0]: this list is replaced whole'],
    ];
    for (const [spec, failure] of mistakes) expect(merged(spec)).toContain(failure);
  });

  test('fields that take several types, or anything at all, are not refused', async () => {
    const schemas = await schemasAt(hub.kubeconfig);
    const { spec: definition } = crdOf('example.test', 'Widget');
    const list = { type: 'array', items: { type: 'number', maximum: 5, enum: [1, 'a'] }, default: [1] };
    definition.versions[0].schema.openAPIV3Schema.properties = { list, map: { additionalProperties: true } };
    const cases: [string, string, string, Json][] = [
      [
        '',
        'v1',
        'Service',
        {
          spec: {
            ports: [
              { port: 1, targetPort: 'http' },
              { port: 2, targetPort: 2 },
            ],
          },
        },
      ],
      ['apps', 'v1', 'ControllerRevision', { revision: 2n ** 62n, data: { any: [{ thing: 1 }] } }],
      ['apiextensions.k8s.io', 'v1', 'CustomResourceDefinition', { spec: definition }],
    ];
    for (const [group, version, kind, merge] of cases) {
      const empty = { apiVersion: group ? `${group}/${version}` : version, kind, metadata: { name: 'a' } };
      expect(patched(empty, [{ merge }], {}, await schemas.load({ group, version, kind }))).toEqual({
        ...empty,
        ...merge,
      });
    }
  });

  test('a schema that cannot be read is an error, and is read again the next time', async () => {
    const proxy = await scene.proxy();
    const schemas = await schemasAt(proxy.kubeconfig);
    const refusal = proxy.answer(({ path }) => path.startsWith('/openapi'), 403);
    await expect(schemas.load(DEPLOYMENTS)).rejects.toThrow('Cannot read the merge keys of apps/v1 Deployment');
    expect(schemas.get(DEPLOYMENTS)).toBeUndefined();
    refusal.remove();
    expect(await schemas.load(DEPLOYMENTS)).toBe(schemas.get(DEPLOYMENTS));
    await expect(schemas.load({ ...DEPLOYMENTS, kind: 'Other' })).rejects.toThrow('it does not describe that kind');
  });
});
