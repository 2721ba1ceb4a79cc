import { CLUSTERS, CONFIG_MAPS, NAMESPACES, regularType, SECRETS } from '../../../src/api/well-known.js';
import type { Schema } from '../../../src/kube/schemas.js';
import { Catalog } from '../../../src/model/catalog.js';
import { applyRules } from '../../../src/model/override/apply.js';
import { compileOverride } from '../../../src/model/override/compile.js';
import { parseJson, stringifyJson } from '../../../src/util/json.js';
import type { Json } from '../../support/api.js';

export const DEPLOYMENTS = regularType('apps', 'v1', 'Deployment', true);
const types = [CONFIG_MAPS, SECRETS, NAMESPACES, CLUSTERS, DEPLOYMENTS].map((type) => ({
  ...type,
  singular: type.kind.toLowerCase(),
  shortNames: [],
  hasStatus: false,
  verbs: ['list', 'watch'],
}));
export const catalog = new Catalog({ types, failedGroups: new Map() }, undefined);

export const overrideOf = (...rules: Json[]): Json => ({ metadata: { name: 'o', uid: 'u' }, spec: { rules } });
export const compile = (...rules: Json[]) => compileOverride(overrideOf(...rules), catalog);

export const widget = (spec: Json, metadata: Json = {}): Json => ({
  apiVersion: 'example.com/v1',
  kind: 'Widget',
  metadata: { name: 'a', ...metadata },
  spec,
});

/** The patched object, or the failure as a line of text. It throws if a rule is invalid. */
export function patched(object: Json, rules: Json[], properties: Json = {}, schema?: Schema): Json {
  const compiled = compile(...rules);
  if (compiled.problems.length > 0) throw new Error(compiled.problems.join('\n'));
  const copy = parseJson(stringifyJson(object)) as Json;
  const { failure } = applyRules(copy, compiled.rules, { properties: new Map(Object.entries(properties)), schema });
  return failure ? `${failure.field}: ${failure.error.message}` : copy;
}
