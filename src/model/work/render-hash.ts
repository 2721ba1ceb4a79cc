import type { Path } from '../transform-paths.js';

/** How a manifest was made from its hub object. One that was not customised has none. */
export interface RenderHash {
  /** The hash of the removals; then, if templates were expanded, a dot and the hash of the properties they read. */
  readonly hash: string;
  /** The names of those properties, so that a change to any other is seen to make no difference. */
  readonly reads: readonly string[];
  /** Set if the object was last written while a policy that wants it named an Override, or had just stopped. */
  readonly patch?: PatchRecord | undefined;
}

/** What Overrides did to a manifest. A difference in `hash`, `reads` or `at` alone is no reason to write a work. */
export interface PatchRecord {
  /** The `markOf` the policy whose Overrides they were. "" if they were its own, and changed nothing. */
  readonly by: string;
  /** Of the rules that applied and the properties that they read, and "" for no rules. */
  readonly hash: string;
  readonly reads: readonly string[];
  /** When the content was written, by the writer's clock. An Override changes content, but not the object's version. */
  readonly at: number;
}

export const EVERY_PROPERTY = '*';

/** What templates may read of one cluster: bytes by name, in the order of the names. */
export type Properties = ReadonlyMap<string, string>;

/** What all the transforms of one type ask for together. */
export interface Removals {
  readonly paths: readonly Path[];
  /** Equal for equal paths, and "" for none. */
  readonly hash: string;
  /** Why the type is held, if one of its transforms is invalid. */
  readonly obstacle: string | undefined;
}

export interface KnownRemovals extends Removals {
  /** The `performance.now()` at which this replica learned of them. */
  readonly since: number;
  /** Other removals came before them. */
  readonly replacing: boolean;
}

/** What an object is rendered with, for one cluster. */
export interface RenderInputs {
  readonly removals: KnownRemovals;
  /** Undefined for an object without templates. */
  readonly properties: Properties | undefined;
}

/** Whether a field that the earlier transforms removed might be delivered under these. */
export function mayReveal({ removals }: RenderInputs, delivered: RenderHash | undefined): boolean {
  const earlier = delivered?.hash.split('.')[0] ?? '';
  return removals.replacing || (earlier !== '' && earlier !== removals.hash);
}
