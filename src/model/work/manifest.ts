import { isMarkedToKeep } from '../../api/keep-marks.js';
import type { KubeObject, Metadata } from '../../api/object.js';
import { sum } from '../../util/collections.js';
import { canonicalJson, encodedBytes } from '../../util/json.js';
import { digest } from '../../util/text.js';
import { stripForDelivery } from '../strip/strip.js';

/** An object as it is delivered. One instance serves every work that carries it, however many clusters there are. */
export interface Manifest {
  readonly text: string;
  readonly hash: string;
  /** As OCM's webhook counts it against a work's limit. */
  readonly bytes: number;
  readonly apiVersion: string;
  readonly markedToKeep: boolean;
}

// The webhook takes each manifest's size as a protobuf field, which adds a tag and a length.
const FRAMING_BYTES = 4;

const interned = new Map<string, WeakRef<Manifest>>();
const collector = new FinalizationRegistry<string>((hash) => {
  if (interned.get(hash)?.deref() === undefined) interned.delete(hash);
});

export function manifestOf(content: Record<string, unknown>): Manifest {
  const text = canonicalJson(content);
  const hash = digest(text, 24);
  const known = interned.get(hash)?.deref();
  if (known) return known;
  const manifest = {
    text,
    hash,
    bytes: encodedBytes(text) + FRAMING_BYTES,
    apiVersion: String(content.apiVersion),
    markedToKeep: isMarkedToKeep(content.metadata as Metadata | undefined),
  };
  interned.set(hash, new WeakRef(manifest));
  collector.register(manifest, hash);
  return manifest;
}

export function prepare(object: KubeObject): Manifest {
  return manifestOf(stripForDelivery(object));
}

export function bytesOf(entries: readonly { manifest: Manifest }[]): number {
  return sum(entries, (entry) => entry.manifest.bytes);
}
