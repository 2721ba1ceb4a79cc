import { isDnsLabel } from '../../api/identity.js';
import { LAST_APPLIED, OWN_PREFIX } from '../../api/marks.js';
import type { Labels } from '../../api/object.js';
import { canonicalJson, isRecord } from '../../util/json.js';
import { digest } from '../../util/text.js';
import type { Seed } from './api.js';
import { actionsIn, type Chart } from './chart.js';

/** One add-on on one member. */
export interface Target {
  readonly registration: string;
  readonly seed: Seed;
}

export function namespaceOf(registration: string): string {
  return legalName(`extension-${registration}`, 63);
}

export function releaseOf(registration: string): string {
  return legalName(registration, 53);
}

/** Without a vendor's suffix, which a chart's version constraint would take for a pre-release. */
export function kubeVersionOf({ kubernetesVersion = '' }: Seed): string | undefined {
  const [, minor, patch = '.0'] = /^v?(\d{1,4}\.\d{1,4})(\.\d{1,4})?/.exec(kubernetesVersion) ?? [];
  return minor && `v${minor}${patch}`;
}

/** The deployment's values, with the member's identity over them. */
export function valuesFor({ values }: Chart, seed: Seed): Record<string, unknown> {
  const gardener = isRecord(values.gardener) ? values.gardener : {};
  const { name, labels = {} } = seed;
  const identity = { name, clusterIdentity: name, labels, annotations: annotationsOf(seed) };
  return { ...values, gardener: { ...gardener, seed: { ...(isRecord(gardener.seed) && gardener.seed), ...identity } } };
}

/**
 * Changes when the chart must be rendered again. Each rendering makes new random passwords, so a label, an annotation
 * or the minor Kubernetes version counts only if the templates can be seen to read it.
 */
export function inputsHash(chart: Chart, { registration, seed }: Target): string {
  // Values may hold templates too, which a chart passes to `tpl`.
  const actions = [chart.archive.actions, ...textsIn(chart.values).map((text) => actionsIn(Buffer.from(text)))].join(
    '\n',
  );
  const inputs = {
    origin: chart.origin,
    values: chart.values,
    registration,
    seed: seed.name,
    labels: readBy(actions, 'labels', seed.labels ?? {}),
    annotations: readBy(actions, 'annotations', annotationsOf(seed)),
    version: actions.includes('.KubeVersion') ? kubeVersionOf(seed)?.replace(/\.\d+$/, '') : undefined,
  };
  return digest(canonicalJson(inputs), 32);
}

function readBy(actions: string, field: 'labels' | 'annotations', map: Labels): Labels {
  if (!/[."]gardener\b/.test(actions) || !/[."]seed\b/.test(actions) || !actions.includes(field)) return {};
  const dotted = new Set(Array.from(actions.matchAll(new RegExp(`\\b${field}\\)?\\.(\\w+)`, 'g')), ([, key]) => key));
  const isNamed = (key: string): boolean => dotted.has(key) || actions.includes(`"${key}"`);
  // As in `range` or `toYaml`: followed by no key, and not merely tested by `if`.
  const wholeMap = new RegExp(`(?<!\\bif \\$?\\.Values\\.gardener)\\.seed\\.${field}\\b(?!\\)?(?:\\.| +"))`);
  const readsAll = wholeMap.test(actions);
  return Object.fromEntries(
    Object.entries(map).filter(([key]) => isNamed(key) || (readsAll && !key.startsWith(OWN_PREFIX))),
  );
}

function annotationsOf({ annotations = {} }: Seed): Labels {
  return Object.fromEntries(
    Object.entries(annotations).filter(([key]) => key !== LAST_APPLIED && !key.startsWith(OWN_PREFIX)),
  );
}

function textsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(textsIn) : [];
}

/** A DNS label. One that had to be changed ends in a digest, so that different names stay different. */
function legalName(name: string, most: number): string {
  if (name.length <= most && isDnsLabel(name)) return name;
  const words = name.slice(0, most - 9).match(/[a-z\d]+/g) ?? [];
  return [...words, digest(name, 8)].join('-');
}
