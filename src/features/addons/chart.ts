import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { isDnsLabel } from '../../api/identity.js';
import { LAST_APPLIED, OWN_PREFIX } from '../../api/marks.js';
import type { Labels } from '../../api/object.js';
import { canonicalJson, isRecord } from '../../util/json.js';
import { digest } from '../../util/text.js';
import type { Seed } from './api.js';
import { Failure } from './failures.js';

const MAX_UNPACKED_MIB = 32;

export interface Archive {
  readonly bytes: Uint8Array;
  /** Everything that the chart has between `{{` and `}}`. */
  readonly actions: string;
}

/** A ControllerDeployment with its chart at hand. */
export interface Chart {
  readonly deployment: string;
  /** The OCI reference, or a digest of `rawChart`. */
  readonly origin: string;
  readonly archive: Archive;
  readonly values: Readonly<Record<string, unknown>>;
}

/** One add-on on one member. */
export interface Target {
  readonly registration: string;
  readonly seed: Seed;
}

export async function openArchive(bytes: Uint8Array): Promise<Archive> {
  try {
    const tar = await promisify(gunzip)(bytes, { maxOutputLength: MAX_UNPACKED_MIB * 2 ** 20 });
    // A tar holds its files as they are, so it can be searched without being taken apart.
    return { bytes, actions: actionsIn(tar) };
  } catch (error) {
    const cause =
      (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE'
        ? `the chart unpacks to over ${MAX_UNPACKED_MIB} MiB; make it smaller`
        : 'the chart is not a whole gzipped archive; make it with "helm package", and base64 it once for rawChart';
    throw new Failure('ChartInvalid', cause);
  }
}

/** One action to a line, without comments. */
function actionsIn(text: Buffer): string {
  const actions = new Set<string>();
  for (let start = text.indexOf('{{'), end; start !== -1; start = text.indexOf('{{', end)) {
    if ((end = text.indexOf('}}', start)) === -1) break;
    const action = text.toString('utf8', start + 2, end).replaceAll('\n', ' ');
    if (!/^(?:- )?\/\*/.test(action)) actions.add(action);
  }
  return [...actions].join('\n');
}

export function namespaceOf(registration: string): string {
  return legalName(`extension-${registration}`, 63);
}

/** Helm's arguments, with the values on its standard input and the chart in `chart.tgz`. */
export function templateArgs({ registration, seed }: Target): string[] {
  const version = kubeVersionOf(seed);
  const args = ['template', '--include-crds', '--skip-tests', '--values=-', `--namespace=${namespaceOf(registration)}`];
  if (version) args.push(`--kube-version=${version}`);
  return [...args, '--', legalName(registration, 53), './chart.tgz'];
}

/** Without a vendor's suffix, which a chart's version constraint would take for a pre-release. */
function kubeVersionOf({ kubernetesVersion = '' }: Seed): string | undefined {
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
  const inValues = textsIn(chart.values).map((text) => actionsIn(Buffer.from(text)));
  const actions = [chart.archive.actions, ...inValues].join('\n');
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
  const isRead = (key: string): boolean => isNamed(key) || (readsAll && !key.startsWith(OWN_PREFIX));
  return Object.fromEntries(Object.entries(map).filter(([key]) => isRead(key)));
}

function annotationsOf({ annotations = {} }: Seed): Labels {
  const entries = Object.entries(annotations);
  return Object.fromEntries(entries.filter(([key]) => key !== LAST_APPLIED && !key.startsWith(OWN_PREFIX)));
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
