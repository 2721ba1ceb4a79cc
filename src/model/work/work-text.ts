import { apiVersionOf } from '../../api/identity.js';
import * as marks from '../../api/marks.js';
import { WORKS } from '../../api/well-known.js';
import { APPLY_OPTIONS, type ApplyOptions } from '../policy/options.js';
import { markOf, shortName } from './names.js';
import { stampedMetadata, type Stamp } from './stamp.js';
import { isApplied, type ManifestEntry, type Work } from './work.js';
import { recordsText, reportedText } from './work-records.js';

const CREATE_ONLY = { type: 'CreateOnly' };
const SERVER_SIDE = { type: 'ServerSideApply', serverSideApply: { force: true } };

/** What a work should hold next. */
export interface Draft {
  readonly name: string;
  /** The version that it was computed from; none for a new work. */
  readonly base: Work | undefined;
  readonly entries: ManifestEntry[];
  readonly removing: string[];
  readonly orphans: boolean;
  readonly applyOptions: ApplyOptions;
}

export interface Sender {
  readonly binding: string;
  readonly bindingGeneration: number;
  readonly wdsName: string;
  readonly hub: string;
  readonly stamp: Stamp;
}

export function sameManifestEntry(a: ManifestEntry, b: ManifestEntry | undefined): boolean {
  return (
    a.manifest.hash === b?.manifest.hash &&
    a.renderHash?.hash === b.renderHash?.hash &&
    a.uid === b.uid &&
    strategyOf(a) === strategyOf(b) &&
    a.reported === b.reported &&
    a.orphan === b.orphan
  );
}

/** Versions are left out: an object whose status alone changed is no reason to write. */
export function matchesDraft(work: Work, draft: Draft): boolean {
  return (
    work.entries.length === draft.entries.length &&
    draft.entries.every((entry, index) => sameManifestEntry(entry, work.entries[index])) &&
    work.orphans === draft.orphans &&
    APPLY_OPTIONS.every((key) => work.applyOptions[key] === draft.applyOptions[key]) &&
    work.removing.size === new Set(draft.removing).size &&
    draft.removing.every((mark) => work.removing.has(mark))
  );
}

/** The request body. */
export function workText(cluster: string, draft: Draft, sender: Sender, superseded?: string): string {
  const { name, base, entries, removing, orphans, applyOptions } = draft;
  const metadata = {
    ...stampedMetadata(base?.metadata, sender.stamp, {
      ...Object.fromEntries(APPLY_OPTIONS.map((key) => [key, applyOptions[key]])),
      [marks.BINDING_GENERATION]: String(sender.bindingGeneration),
      [marks.BINDING_NAME]: sender.binding,
      [marks.HUB]: sender.hub,
      [marks.NEW_RULES]: (base && newRulesIn(entries, base).join(',')) || undefined,
      [marks.OBJECTS]: recordsText(entries),
      [marks.ON_DELETE]: orphans ? 'orphan' : undefined,
      [marks.REPORT]: reportedText(entries),
      [marks.SUPERSEDED]: superseded,
      [marks.REMOVING]: removing.join(',') || undefined,
    }),
    name,
    namespace: cluster,
    labels: {
      ...base?.metadata.labels,
      [marks.BINDING_LABEL]: shortName(sender.binding),
      [marks.WDS_LABEL]: sender.wdsName,
    },
  };
  return withSpec({ apiVersion: apiVersionOf(WORKS), kind: WORKS.kind, metadata }, entries);
}

function newRulesIn(entries: readonly ManifestEntry[], base: Work): string[] {
  const owned = new Set(base.entries.flatMap(({ ref, orphan }) => (orphan ? [] : [ref.key])));
  return entries
    .filter(({ orphan }) => orphan)
    .map(({ ref }) => ref.key)
    .filter((key) => owned.has(key) || (base.newRules.has(markOf(key)) && !isApplied(base, key)))
    .map(markOf);
}

/** Manifests are spliced in as text, so they are neither parsed nor encoded again. */
export function withSpec(head: object, entries: readonly ManifestEntry[]): string {
  const { manifestConfigs, deleteOption } = settingsFor(entries);
  const spec = [`"workload":{"manifests":[${entries.map((entry) => entry.manifest.text).join(',')}]}`];
  if (manifestConfigs) spec.push(`"manifestConfigs":${JSON.stringify(manifestConfigs)}`);
  if (deleteOption) spec.push(`"deleteOption":${JSON.stringify(deleteOption)}`);
  return `${JSON.stringify(head).slice(0, -1)},"spec":{${spec.join(',')}}}`;
}

/** The fields of a work's spec that say how to treat its objects. Null, as in a merge patch, if there is nothing to say. */
export function settingsFor(entries: readonly ManifestEntry[]): {
  manifestConfigs: object[] | null;
  deleteOption: object | null;
} {
  const configs = entries.flatMap((entry) => {
    const updateStrategy = strategyOf(entry);
    return updateStrategy ? [{ resourceIdentifier: identifierOf(entry), updateStrategy }] : [];
  });
  const orphaningRules = entries.filter((entry) => entry.orphan).map(identifierOf);
  const deleteOption = { propagationPolicy: 'SelectivelyOrphan', selectivelyOrphans: { orphaningRules } };
  return {
    manifestConfigs: configs.length > 0 ? configs : null,
    deleteOption: orphaningRules.length > 0 ? deleteOption : null,
  };
}

function strategyOf({ createOnly, serverSide }: ManifestEntry): object | undefined {
  return createOnly ? CREATE_ONLY : serverSide ? SERVER_SIDE : undefined;
}

function identifierOf({ ref: { group, resource, namespace, name } }: ManifestEntry): object {
  return { group, resource, namespace, name };
}
