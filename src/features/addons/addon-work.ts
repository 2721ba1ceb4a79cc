import { ADDON, HUB, OBJECTS, REMOVING, REPORT, WDS_LABEL } from '../../api/marks.js';
import type { KubeObject, Metadata } from '../../api/object.js';
import type { CacheReader } from '../../cache/caches.js';
import type { Services } from '../../controllers/services.js';
import type { Catalog } from '../../model/catalog.js';
import { hasHealthCheck } from '../../model/health/gardener.js';
import { hasOwnRules } from '../../model/health/health.js';
import { CRD_KIND, groupKind, nameOf, show } from '../../model/object-id.js';
import type { Settings } from '../../model/settings.js';
import { isKeptAsData } from '../../model/work/data.js';
import { manifestsOf, refOfManifest } from '../../model/work/decode.js';
import { encodeWork, needsServerSideApply, recordsText, reportedText } from '../../model/work/encode.js';
import { bytesOf, type Manifest } from '../../model/work/manifest.js';
import { shortName } from '../../model/work/names.js';
import { parseWork, type ManifestEntry, type Work } from '../../model/work/work.js';
import type { Telemetry } from '../../runtime/telemetry/telemetry.js';
import { isRecord, parseJson, parseOrUndefined } from '../../util/json.js';
import { digest } from '../../util/text.js';

// A write costs by size, and a chart is written once.
const FILL_BYTES = 200 * 1024;

/** A work's place in one rendering of a chart. It is stored, so it may only gain fields. */
export interface Part {
  readonly registration: string;
  /** The hash of the chart and values. */
  readonly inputs: string;
  /** The hash of what they gave. A chart that makes a random password gives another each time. */
  readonly rendering: string;
  readonly index: number;
  /** The first so many parts hold the CRDs. */
  readonly crdParts: number;
  readonly parts: number;
  /** What it serves, by `pairKey`, for when its registration has gone or changed. */
  readonly pairs: readonly string[];
}

export interface AddonWork extends Work {
  /** Undefined if it has been damaged. Such a work is left alone. */
  readonly part: Part | undefined;
  /** The kinds that its CRDs define, as `group/Kind`. */
  readonly defines: readonly string[];
}

export interface Rendering {
  readonly id: string;
  readonly inputs: string;
  readonly crdParts: number;
  readonly parts: readonly (readonly ManifestEntry[])[];
}

/** Of a CRD's spec. */
interface Definition {
  readonly group?: string;
  readonly names?: { readonly kind?: string; readonly plural?: string };
}

export function holdsCrds({ part }: AddonWork): boolean {
  return part !== undefined && part.index < part.crdParts;
}

/** Bindery marks an add-on's work before it deletes it. */
export function isDeletedByHand({ deletionTimestamp, annotations = {} }: Metadata): boolean {
  return deletionTimestamp !== undefined && parsePart(annotations[ADDON]) !== undefined && !(REMOVING in annotations);
}

export function parseAddonWork(object: KubeObject, catalog: Catalog): AddonWork {
  const defines = manifestsOf(object)
    .filter((manifest) => groupKind(nameOf(manifest)) === CRD_KIND)
    .map(({ spec }) => spec as Definition | undefined)
    .map((spec) => `${spec?.group}/${spec?.names?.kind}`);
  return { ...parseWork(object, catalog), part: parsePart(object.metadata.annotations?.[ADDON]), defines };
}

/** Splits a chart's manifests, which come with the CRDs first, into works. */
export function renderingOf(
  { settings, caches }: { settings: Settings; caches: CacheReader<'catalog' | 'profiles'> },
  inputs: string,
  manifests: readonly Manifest[],
  pulled: boolean,
): Rendering {
  const { maxSizeWrapped, maxNumWrapped } = settings;
  const parts: ManifestEntry[][] = [];
  let crdParts = 0;
  // A member takes the higher version while the works of two renderings overlap.
  const resourceVersion = String(Date.now());
  // An orphaning rule names the resource, which the hub cannot tell for a kind that only the chart defines.
  const plurals = new Map<string, string | undefined>();
  for (const manifest of manifests) {
    const content = parseJson(manifest.text) as Record<string, unknown>;
    const object = nameOf(content);
    if (manifest.bytes > maxSizeWrapped) {
      throw new Error(`its ${show(object)} has ${manifest.bytes} bytes, and a ManifestWork takes ${maxSizeWrapped}`);
    }
    const served = caches.catalog.findKind(object.apiVersion, object.kind);
    const ref = refOfManifest(object, served?.resource ?? plurals.get(groupKind(object)));
    const isCrd = groupKind(object) === CRD_KIND;
    const defined = isCrd ? (content.spec as Definition | undefined) : undefined;
    if (defined) plurals.set(`${defined.group}/${defined.names?.kind}`, defined.names?.plural);
    let part = isCrd || parts.length > crdParts ? parts.at(-1) : undefined;
    const limit = Math.min(FILL_BYTES, maxSizeWrapped);
    if (part === undefined || part.length >= maxNumWrapped || bytesOf(part) + manifest.bytes > limit) {
      parts.push((part = []));
      if (isCrd) crdParts = parts.length;
    }
    // A Job cannot be changed. With its content for a UID, one that has changed is made again.
    const origin = { uid: manifest.hash, resourceVersion };
    const reported = !isCrd && (hasHealthCheck(object) || hasOwnRules(ref, caches.profiles));
    const orphan = manifest.markedToKeep || isKeptAsData(ref, undefined, !pulled);
    const serverSide = pulled && needsServerSideApply(ref, manifest);
    part.push({ ref, manifest, ...origin, createOnly: false, serverSide, orphan, reported });
  }
  const id = digest(`${inputs} ${parts.map((part) => part.map(({ manifest }) => manifest.hash).join()).join(';')}`, 10);
  return { id, inputs, crdParts, parts };
}

export function addonWorkText(
  { settings, identity }: Pick<Services, 'settings' | 'identity'>,
  cluster: string,
  part: Part,
  entries: readonly ManifestEntry[],
  suffix = '',
): { name: string; text: string } {
  const { wdsName } = settings;
  const name = `addon-${shortName(part.registration)}-${wdsName}-${part.rendering}-${part.index}${suffix}`;
  const labels = { [ADDON]: shortName(part.registration), [WDS_LABEL]: wdsName };
  const ofEntries = { [OBJECTS]: recordsText(entries), [REPORT]: reportedText(entries) };
  const annotations = { [ADDON]: JSON.stringify(part), [HUB]: identity, ...ofEntries };
  return { name, text: encodeWork({ name, namespace: cluster, labels, annotations }, entries) };
}

function parsePart(text: string | undefined): Part | undefined {
  const part = parseOrUndefined(text);
  const isValid =
    isRecord(part) &&
    [part.registration, part.inputs, part.rendering].every((field) => typeof field === 'string') &&
    [part.index, part.crdParts, part.parts].every(Number.isInteger) &&
    Array.isArray(part.pairs);
  return isValid ? (part as unknown as Part) : undefined;
}

/** Logs the objects that one work has added or removed, except those that `others` carry too. */
export function auditEntries(
  telemetry: Telemetry,
  { cluster, addon }: { cluster: string; addon: string },
  cause: 'AddonRequired' | 'AddonNotRequired' | 'AddonChanged',
  entries: readonly ManifestEntry[],
  others: readonly AddonWork[],
): void {
  const carried = new Set(others.flatMap((work) => (work.terminating ? [] : work.entries.map(({ ref }) => ref.key))));
  for (const { ref, orphan } of entries.filter((entry) => !carried.has(entry.ref.key))) {
    const { group, resource, namespace, name } = ref;
    const action = cause === 'AddonRequired' ? 'add' : orphan ? 'orphan' : 'remove';
    telemetry.audit({ action, cause, cluster, group, resource, namespace, name, addon });
  }
}
