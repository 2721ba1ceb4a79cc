import * as marks from '../../api/marks.js';
import { REVISION_MARK } from '../../api/revision.js';
import { APPLY_OPTIONS, type ApplyOptions } from '../policy/options.js';
import { policyShard } from '../shard.js';
import { dependencyAnnotations, sameDependencyMarks } from './dependency-marks.js';
import { encodeWork, recordsText, reportedText, updateStrategyOf } from './encode.js';
import { hubMark } from './hub-mark.js';
import { inheritedText } from './inherited.js';
import { storedHashOf } from './manifest.js';
import { markOf, shortName } from './names.js';
import { partsText } from './packed.js';
import { patchedBy } from './patch-record.js';
import { decisionOf, sameRolloutMark, type RolloutMark } from './rollout-mark.js';
import { stampedMetadata, type Stamp } from './stamp.js';
import { isApplied, type ManifestEntry, type Work } from './work.js';

/** What a work should hold next. */
export interface Draft {
  readonly name: string;
  /** The version that it was computed from; none for a new work. */
  readonly base: Work | undefined;
  readonly entries: ManifestEntry[];
  readonly removing: string[];
  readonly orphans: boolean;
  readonly applyOptions: ApplyOptions;
  readonly rollout?: RolloutMark | undefined;
}

/** Who writes a work, as its labels and annotations record it. */
export interface Sender {
  readonly binding: string;
  readonly bindingGeneration: number;
  readonly wdsName: string;
  readonly hub: string;
  readonly stamp: Stamp;
}

export function sameManifestEntry(a: ManifestEntry, b: ManifestEntry | undefined): boolean {
  return (
    b !== undefined &&
    storedHashOf(a.manifest) === storedHashOf(b.manifest) &&
    (a.renderHash?.hash ?? '') === (b.renderHash?.hash ?? '') &&
    patchedBy(a) === patchedBy(b) &&
    a.uid === b.uid &&
    updateStrategyOf(a) === updateStrategyOf(b) &&
    a.reported === b.reported &&
    a.orphan === b.orphan
  );
}

/** Versions are left out: an object whose status alone changed is no reason to write. */
export function matchesDraft(work: Work, draft: Draft): boolean {
  return (
    work.entries.length === draft.entries.length &&
    draft.entries.every((entry, index) => sameManifestEntry(entry, work.entries[index])) &&
    draft.entries.every((entry, index) => sameDependencyMarks(entry, work.entries[index])) &&
    draft.entries.every((entry, index) => decisionOf(entry) === decisionOf(work.entries[index])) &&
    sameRolloutMark(work.rollout, draft.rollout) &&
    work.orphans === draft.orphans &&
    APPLY_OPTIONS.every((key) => work.applyOptions[key] === draft.applyOptions[key]) &&
    work.removing.size === new Set(draft.removing).size &&
    draft.removing.every((mark) => work.removing.has(mark))
  );
}

/** The request body that stores a draft. */
export function workText(cluster: string, draft: Draft, sender: Sender, superseded?: string): string {
  const { name, base, entries, removing, orphans, applyOptions, rollout } = draft;
  const metadata = {
    ...stampedMetadata(base?.metadata, sender.stamp, {
      ...Object.fromEntries(APPLY_OPTIONS.map((key) => [key, applyOptions[key]])),
      ...dependencyAnnotations(entries),
      [marks.BINDING_GENERATION]: String(sender.bindingGeneration),
      [marks.BINDING_NAME]: sender.binding,
      [marks.HUB]: hubMark(sender.hub, entries, rollout !== undefined),
      [marks.INHERITED]: rollout && inheritedText(entries),
      [marks.NEW_RULES]: (base && newRulesIn(entries, base).join(',')) || undefined,
      [marks.OBJECTS]: recordsText(entries),
      [marks.ON_DELETE]: orphans ? 'orphan' : undefined,
      [marks.PARTS]: partsText(entries),
      [marks.REPORT]: reportedText(entries),
      [REVISION_MARK]: rollout && JSON.stringify(rollout),
      [marks.SUPERSEDED]: superseded,
      [marks.REMOVING]: removing.join(',') || undefined,
    }),
    name,
    namespace: cluster,
    labels: {
      ...base?.metadata.labels,
      [marks.BINDING_LABEL]: shortName(sender.binding),
      [marks.WDS_LABEL]: sender.wdsName,
      [marks.SHARD_LABEL]: String(policyShard(sender.binding)),
    },
  };
  return encodeWork(metadata, entries);
}

/** Marks the orphaning rules that this write adds to delivered objects, and earlier ones that are yet to be applied. */
function newRulesIn(entries: readonly ManifestEntry[], base: Work): string[] {
  const owned = new Set(base.entries.flatMap(({ ref, orphan }) => (orphan ? [] : [ref.key])));
  const isNew = (key: string): boolean => owned.has(key) || (base.newRules.has(markOf(key)) && !isApplied(base, key));
  return entries.filter(({ ref, orphan }) => orphan && isNew(ref.key)).map(({ ref }) => markOf(ref.key));
}
