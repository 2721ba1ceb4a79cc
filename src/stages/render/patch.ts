import { applyRules, type RuleFailure } from '../../model/override/apply.js';
import type { Rule } from '../../model/override/rule.js';
import type { Schema } from '../../kube/schemas.js';
import type { RenderFailure } from '../../model/renderer.js';
import type { Manifest } from '../../model/work/manifest.js';
import type { Properties } from '../../model/work/render-hash.js';
import { parseJson } from '../../util/json.js';
import { digest } from '../../util/text.js';
import { changesOf } from './overriding.js';
import { encode, hashOfProperties, type Parsed } from './render.js';

export interface PatchInputs {
  readonly rules: readonly Rule[];
  /** Undefined unless some rule has templates. */
  readonly properties: Properties | undefined;
}

/** With what it depends on, which a failure does too. */
type Patched = ({ readonly manifest: Manifest } | { readonly failure: RuleFailure | RenderFailure }) & {
  readonly hash: string;
  readonly reads: readonly string[];
};

/** For each manifest, its results under one version of the Overrides. Clusters with the same rules share one. */
const results = new WeakMap<Manifest, { readonly version: number; readonly byInputs: Map<string, Patched> }>();

/** Applies an Override's rules, unless that has been done with the same inputs. */
export function patch(
  manifest: Manifest,
  inputs: PatchInputs,
  context: { readonly cluster: string; readonly version: number; readonly schema: Schema | undefined },
): Patched {
  const { rules, properties } = inputs;
  const { cluster, version, schema } = context;
  if (rules.length === 0) return { manifest, hash: '', reads: [] };
  let known = results.get(manifest);
  if (known?.version !== version) results.set(manifest, (known = { version, byInputs: new Map() }));
  // A failure names its rule, so equal changes in another place are not the same.
  const key = `${rules.map(({ override, index, hash }) => `${override}/${index}/${hash}`).join()} ${properties ? cluster : ''}`;
  const last = known.byInputs.get(key);
  if (last && (!properties || last.hash === hashOfPatch(inputs, last.reads))) return last;
  const object = parseJson(manifest.text) as Parsed;
  const { reads, failure } = applyRules(object, rules, { properties, schema });
  const patched = { ...(failure ? { failure } : encode(object)), hash: hashOfPatch(inputs, reads), reads };
  known.byInputs.set(key, patched);
  return patched;
}

/** "" for no rules. */
export function hashOfPatch({ rules, properties }: PatchInputs, reads: readonly string[]): string {
  if (rules.length === 0) return '';
  return digest(`${changesOf(rules)} ${properties ? hashOfProperties(properties, reads) : ''}`, 12);
}
