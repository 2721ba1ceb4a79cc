import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { packagePath } from '../../src/util/package-root.js';

// One digest per revision. When a file changes, raise its revision and append; never edit an entry.
const DIGESTS: Record<string, string[]> = {
  'controllerregistrations.core.gardener.cloud': ['1edb4401ede3f18c'],
  'controllerdeployments.core.gardener.cloud': ['a348479a8002dbbc', '6145d77591220fd7'],
  'controllerinstallations.core.gardener.cloud': ['63c6a7294e1c5207'],
  'bindingpolicies.control.kubestellar.io': ['4d635ba93250c817', '515f33b276ab96fe', 'ed21e9edc8d52104'],
  'bindings.control.kubestellar.io': ['b1f43a1abce5b9ab'],
  'managedclusters.cluster.open-cluster-management.io': ['f6879ba182ee4005'],
  'manifestworks.work.open-cluster-management.io': ['0f801a9a7b95717c'],
  'managedresources.resources.gardener.cloud': ['a32fe7c921b9ec15'],
  'customtransforms.control.kubestellar.io': ['3b829ee7ed40b4fb'],
  'envelopes.bindery.dev': ['0c51d7ac1493836b', 'f3bde20d753ce9fd'],
  'kindprofiles.bindery.dev': ['840acf9f139f25ab'],
  'overrides.bindery.dev': ['827e153776d96d45'],
  'rolloutstrategies.bindery.dev': ['4f399987b40cc65d'],
  'approvals.bindery.dev': ['709593f1a0b5301b'],
  'policystates.bindery.dev': ['0efb3e0b23b4e2de', '79659706a9c2dc91'],
  'revisions.bindery.dev': ['34448f838a9dc349'],
  'revisionchunks.bindery.dev': ['d00f35c1e3fe7f4c'],
  'workstatuses.control.kubestellar.io': ['bd2924161890f438'],
  'statuscollectors.control.kubestellar.io': ['853bc2532c504cc1'],
  'combinedstatuses.control.kubestellar.io': ['085ce6aaa5254969'],
};

test.each(readdirSync(packagePath('k8s', 'crds')))('%s does not change without its revision rising', (file) => {
  const { metadata, spec } = parse(readFileSync(packagePath('k8s', 'crds', file), 'utf8'));
  const digests = DIGESTS[metadata.name];
  expect(`${metadata.name}.yaml`).toBe(file);
  expect(createHash('sha256').update(JSON.stringify(spec)).digest('hex').slice(0, 16)).toBe(digests?.at(-1));
  expect(metadata.annotations['bindery.dev/schema-revision']).toBe(String(digests?.length));
});
