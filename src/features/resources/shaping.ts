import { APPLIED, CREATED_BY, LAST_APPLIED, REMOVING } from '../../api/marks.js';
import type { KubeObject } from '../../api/object.js';
import { REPLICAS } from '../../apply/counts.js';
import { isOwned } from '../../apply/ownership.js';
import type { DecodedManifest } from '../../kube/yaml/decode.js';
import { groupKind } from '../../model/object-id.js';
import { recordsIn, valueAt, withValue, type Path } from '../../util/field-path.js';
import { isOn, MANAGED_BY, ORIGIN, type ResourceSpec } from './api.js';

const TEMPLATE = ['spec', 'template'];
const POD_TEMPLATES = new Map<string, string[]>([
  ...['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet'].map((kind) => [`apps/${kind}`, TEMPLATE] as const),
  ['/ReplicationController', TEMPLATE],
  ['batch/Job', TEMPLATE],
  ['batch/CronJob', ['spec', 'jobTemplate', ...TEMPLATE]],
]);
export const CLAIM_TEMPLATES = ['spec', 'volumeClaimTemplates'];
const RESTARTED_AT = ['metadata', 'annotations', 'kubectl.kubernetes.io/restartedAt'];
// Bindery's own, and those that Kubernetes would put back at once.
const NEVER_STRAY = new Set([
  APPLIED,
  CREATED_BY,
  REMOVING,
  'kubernetes.io/metadata.name',
  'deployment.kubernetes.io/revision',
  'deprecated.daemonset.template.generation',
]);

/** The manifest with what its ManagedResource adds. */
export function shaped(given: DecodedManifest, { injectLabels = {} }: ResourceSpec, origin: string): DecodedManifest {
  const label = <T>(value: T, path: Path, labels = injectLabels): T => {
    const labelsPath = [...path, 'metadata', 'labels'];
    return withValue(value, labelsPath, { ...(valueAt(value, labelsPath) as object | undefined), ...labels });
  };
  const kept = Object.entries(given.metadata.annotations ?? {}).filter(([key]) => key !== LAST_APPLIED);
  let manifest = withValue(given, ['metadata', 'annotations'], { ...Object.fromEntries(kept), [ORIGIN]: origin });
  manifest = label(manifest, [], { ...injectLabels, [MANAGED_BY[0]]: MANAGED_BY[1] });
  const template = POD_TEMPLATES.get(groupKind(manifest));
  if (template === undefined || Object.keys(injectLabels).length === 0) return manifest;
  const claims = recordsIn(valueAt(manifest, CLAIM_TEMPLATES)).map((claim) => label(claim, []));
  return label(claims.length > 0 ? withValue(manifest, CLAIM_TEMPLATES, claims) : manifest, template);
}

/**
 * `body` with the live values that survive an update. One that Bindery owns is sent again, since leaving it out
 * would remove it. Any other is left out, so that its owner keeps it.
 */
export function withSurvivors<T>(body: T, manifest: DecodedManifest, live: KubeObject, autoscaled: boolean): T {
  return survivorsOf(manifest, autoscaled).reduce((result, path) => {
    const value = valueAt(live, path);
    if (value === undefined && path !== CLAIM_TEMPLATES) return result;
    return withValue(result, path, isOwned(live, path) ? value : undefined);
  }, body);
}

function survivorsOf(manifest: DecodedManifest, autoscaled: boolean): Path[] {
  const paths: Path[] = [];
  const template = POD_TEMPLATES.get(groupKind(manifest));
  const lacksReplicas = template !== undefined && (valueAt(manifest, REPLICAS) ?? null) === null;
  if (autoscaled || lacksReplicas || isOn(manifest.metadata, 'preserve-replicas')) paths.push(REPLICAS);
  if (groupKind(manifest) === 'apps/StatefulSet') paths.push(CLAIM_TEMPLATES);
  if (template === undefined) return paths;
  paths.push([...template, ...RESTARTED_AT]);
  if (!isOn(manifest.metadata, 'preserve-resources')) return paths;
  for (const list of ['containers', 'initContainers']) {
    for (const { name } of recordsIn(valueAt(manifest, [...template, 'spec', list]))) {
      for (const bound of ['requests', 'limits']) {
        const path = [...template, 'spec', list, { name }, 'resources', bound];
        paths.push([...path, 'cpu'], [...path, 'memory']);
      }
    }
  }
  return paths;
}

type Marks = 'labels' | 'annotations';

/** The labels and annotations that others have added, and that `forceOverwrite...` removes. */
export function straysOf(manifest: DecodedManifest, spec: ResourceSpec, live: KubeObject): Record<Marks, string[]> {
  const strays = (field: Marks): string[] =>
    Object.keys(live.metadata[field] ?? {}).filter(
      (key) => !Object.hasOwn(manifest.metadata[field] ?? {}, key) && !NEVER_STRAY.has(key),
    );
  return {
    labels: spec.forceOverwriteLabels ? strays('labels') : [],
    annotations: spec.forceOverwriteAnnotations ? strays('annotations') : [],
  };
}
