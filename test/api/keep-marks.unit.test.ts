import { expect, test } from 'vitest';
import { isMarkedToKeep } from '../../src/api/keep-marks.js';

const ARGO = 'argocd.argoproj.io/sync-options';
const FLUX = 'kustomize.toolkit.fluxcd.io';

test.each([
  ['annotations', 'helm.sh/resource-policy', 'keep', true],
  ['annotations', 'helm.sh/resource-policy', ' Keep\n', true],
  ['annotations', 'helm.sh/resource-policy', 'delete', false],
  ['labels', 'helm.sh/resource-policy', 'keep', false],
  ['annotations', 'resources.gardener.cloud/keep-object', 'True', true],
  ['annotations', 'resources.gardener.cloud/keep-object', '1', true],
  ['annotations', 'resources.gardener.cloud/keep-object', 'false', false],
  ['annotations', ARGO, 'Prune=false', true],
  ['annotations', ARGO, 'Replace=true, Delete=false ,Validate=false', true],
  ['annotations', ARGO, 'Prune=confirm', true],
  ['annotations', ARGO, 'PruneLast=false,Validate=false,Prune=true', false],
  ['annotations', `${FLUX}/prune`, 'disabled', true],
  ['labels', `${FLUX}/prune`, 'Disabled', true],
  ['labels', `${FLUX}/prune`, 'enabled', false],
  ['annotations', `${FLUX}/reconcile`, 'disabled', true],
])('in %s, %s: %j keeps: %s', (field, key, value, kept) => {
  expect(isMarkedToKeep({ [field]: { [key]: value } })).toBe(kept);
});
