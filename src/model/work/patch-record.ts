import type { RenderHash } from './render-hash.js';

const SEPARATOR = '~';

/** A rendering's record as `bindery.dev/objects` stores it: the hashes in one word, and then the properties read. */
export function renderWords({ hash, reads, patch }: RenderHash): string[] {
  if (patch === undefined) return [hash, ...reads];
  const ofPatch = patch.reads.map((name) => SEPARATOR + name);
  return [[hash, patch.by, patch.hash, patch.at.toString(36)].join(SEPARATOR), ...reads, ...ofPatch];
}

export function parseRenderWords([word, ...names]: readonly string[]): RenderHash | undefined {
  if (!word) return undefined;
  const [hash = '', by, ofRules = '', at = ''] = word.split(SEPARATOR);
  if (by === undefined) return { hash, reads: names };
  const isOfPatch = (name: string): boolean => name.startsWith(SEPARATOR);
  const reads = names.filter(isOfPatch).map((name) => name.slice(1));
  const patch = { by, hash: ofRules, reads, at: parseInt(at, 36) || 0 };
  return { hash, reads: names.filter((name) => !isOfPatch(name)), patch };
}

/** Orders the renderings of one version of an object. One that no Override has had a part in comes first. */
export function renderedAt(entry: { readonly renderHash?: RenderHash | undefined } | undefined): number {
  return entry?.renderHash?.patch?.at ?? 0;
}

/** The `markOf` the policy whose Overrides made the entry, or "" if it is as it would be without any. */
export function patchedBy(entry: { readonly renderHash?: RenderHash | undefined } | undefined): string {
  return entry?.renderHash?.patch?.by ?? '';
}
