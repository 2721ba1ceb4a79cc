// What is already delivered when a policy gains a strategy is its first stable revision. The hub may be ahead of the
// works by then, as when one `kubectl apply` brings the annotation and an edit.
import { isSecret, type ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { bareInfo, revisionObjectOf, type RevisionContent, type RevisionObject } from '../../model/revision/content.js';
import { manifestOf, type Manifest } from '../../model/work/manifest.js';
import { unpacker } from '../../model/work/packed.js';
import { patchedBy } from '../../model/work/patch-record.js';
import { stampedLike } from '../../model/work/restart-stamp.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import { renderingOf, type RenderCaches } from '../../stages/render/rendering.js';
import { compare, obtain } from '../../util/collections.js';

type Copy = { readonly cluster: string; readonly entry: ManifestEntry };

/** It is the hub's content wherever the works agree with that. `unknown` while a rendering waits for a read. */
export function baselineOf(
  caches: RenderCaches,
  policy: CompiledPolicy,
  hub: RevisionContent,
  works: readonly Pick<Work, 'cluster' | 'entries'>[],
): RevisionContent | 'unknown' {
  const copiesByKey = new Map<string, Copy[]>();
  for (const { cluster, entries } of works.toSorted((a, b) => compare(a.cluster, b.cluster)))
    for (const entry of entries) obtain(copiesByKey, entry.ref.key, () => []).push({ cluster, entry });
  const { settings } = hub;
  let isUnknown = false;
  const agrees = ({ object, manifest }: RevisionObject, { cluster, entry }: Copy): boolean => {
    if (manifest === undefined) return true;
    const result = renderingOf(caches, { policy, object, cluster, settings }, manifest);
    isUnknown ||= 'problem' in result && result.state === 'unknown';
    const isSameObject = entry.uid === '' || entry.uid === object.uid;
    return (
      isSameObject && 'manifest' in result && stampedLike(result.manifest, entry.manifest).hash === entry.manifest.hash
    );
  };
  const objects = new Map<string, RevisionObject>();
  for (const [key, copies] of copiesByKey) {
    const present = hub.objects.get(key);
    const isPresent = present !== undefined && copies.every((copy) => agrees(present, copy));
    objects.set(key, isPresent ? present : asDelivered(copies as [Copy, ...Copy[]], present?.object));
  }
  return isUnknown ? 'unknown' : { objects, settings };
}

function asDelivered(copies: readonly [Copy, ...Copy[]], onHub: ObjectInfo | undefined): RevisionObject {
  const { ref, uid, resourceVersion, manifest, createOnly, followed = false } = copies[0].entry;
  const version = manifest.apiVersion.slice(manifest.apiVersion.indexOf('/') + 1);
  const object = { ...(onHub ?? bareInfo(ref, { version, uid })), version, uid, resourceVersion };
  if (isSecret(ref)) return revisionObjectOf({ object, modulation: { createOnly }, followed }, undefined);
  const forms = new Map<string, { clusters: string[]; manifest: Manifest | undefined }>();
  for (const { cluster, entry } of copies)
    obtain(forms, entry.manifest.hash, () => ({ clusters: [], manifest: unpacked(entry.manifest) })).clusters.push(
      cluster,
    );
  const delivered = [...forms.values()];
  // What was made for one cluster must not reach another, and what the hub has let go of must reach none.
  const isPlain = copies.every(({ entry }) => !entry.renderHash?.hash && patchedBy(entry) === '');
  const forOthers = isPlain && onHub && delivered.length === 1 ? delivered[0]?.manifest : undefined;
  return { object, manifest: forOthers, delivered, createOnly, followed };
}

function unpacked(manifest: Manifest): Manifest | undefined {
  if (!manifest.packed) return manifest;
  const fields = unpacker(manifest, new Map())?.();
  return fields && manifestOf(fields);
}
