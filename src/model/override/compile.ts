import type { Override, OverrideRule } from '../../api/override.js';
import { canonicalJson } from '../../util/json.js';
import { digest, storable } from '../../util/text.js';
import type { Catalog } from '../catalog.js';
import { Clause } from '../policy/clause.js';
import { compileSelectors, matchesAnything, matchLabels, whyNotLabels } from '../policy/selector.js';
import { either, type Verdict } from '../policy/verdict.js';
import { droppedNulls } from './dropped-nulls.js';
import { positionText, type Findings, type Position } from './fault.js';
import { checkImageChange } from './images.js';
import { excessIn } from './limits.js';
import { checkMerge } from './merge.js';
import { compileOperation } from './operations.js';
import { isSecretData, SECRET_DATA, whyUncopyable } from './protected.js';
import type { Changes, Rule } from './rule.js';
import { checkValue } from './values.js';

const MAX_FINDINGS_PER_RULE = 10;

/** An Override, compiled for one catalog. It is immutable. */
export interface CompiledOverride {
  readonly name: string;
  readonly uid: string;
  readonly generation: number;
  readonly rules: readonly Rule[];
  /** What the user must mend, each with its position. */
  readonly problems: readonly string[];
  /** Likely mistakes that hold nothing back. */
  readonly warnings: readonly string[];
}

/** The Override must have passed its CRD's schema. */
export function compileOverride(override: Override, catalog: Catalog): CompiledOverride {
  const { metadata, spec } = override;
  const { name, uid, generation = 0 } = metadata;
  const warnings: string[] = [];
  const excess = excessIn(spec) ?? (Array.isArray(spec?.rules) ? undefined : 'spec.rules is missing; list the rules.');
  const context = { override: name, catalog, warnings, dropped: droppedNulls(override) };
  const rules =
    excess === undefined
      ? (spec?.rules ?? []).map((rule, index) => compileRule(rule, index, context))
      : [unreadRule(name, excess)];
  return { name, uid, generation, rules, problems: rules.flatMap((rule) => rule.problems), warnings };
}

/** A spec that is not read could have meant anything, so it holds back everything. */
function unreadRule(override: string, problem: string): Rule {
  const broken = (): Verdict => 'broken';
  const matchers = { matchType: broken, matchObject: broken, matchCluster: broken, whyNot: (): string => problem };
  const needs = { expandsTemplates: false, readsNamespaces: false };
  return { override, index: 0, hash: '', problems: [problem], changes: undefined, ...needs, ...matchers };
}

interface Context {
  readonly override: string;
  readonly catalog: Catalog;
  readonly warnings: string[];
  readonly dropped: readonly Position[][];
}

function compileRule(spec: OverrideRule, index: number, { override, catalog, warnings, dropped }: Context): Rule {
  const at = ['spec', 'rules', index];
  const errors: string[] = [];
  const doubts: string[] = [];
  const noteIn =
    (list: string[]) =>
    (where: Position, message: string): void => {
      if (list.length < MAX_FINDINGS_PER_RULE) list.push(`${storable(positionText(where), 300)}: ${message}.`);
    };
  const findings: Findings = { error: noteIn(errors), warning: noteIn(doubts) };
  for (const place of dropped[index] ?? []) {
    findings.error(
      [...at, ...place],
      'kubectl apply drops a null, so this would delete nothing; write {$patch: delete}',
    );
  }
  const changes = compileChanges(spec, at, findings);
  for (const field of ['clusterSelectors', 'objects'] as const) {
    if (spec[field]?.length === 0)
      findings.warning([...at, field], 'an empty list matches nothing; leave it out to match all');
  }
  warnings.push(...doubts);

  const path = positionText(at);
  const clusters = compileSelectors(spec.clusterSelectors ?? [{}], `${path}.clusterSelectors`);
  const clauses = spec.objects?.map((clause, place) => new Clause(clause, `${path}.objects[${place}]`, catalog));
  const anyClause = (match: (clause: Clause) => Verdict): Verdict =>
    clauses?.reduce<Verdict>((verdict, clause) => either(verdict, match(clause)), 'no') ?? 'yes';
  const { images, merge, jsonPatch } = spec;
  const content = canonicalJson({ images, merge, jsonPatch });
  const expandsTemplates = spec.expandTemplates === true && /\{\{|"\$(?:number|boolean)"/.test(content);
  return {
    override,
    index,
    hash: digest(`${expandsTemplates} ${content}`, 12),
    problems: [...errors, ...clusters.problems, ...(clauses ?? []).flatMap((clause) => clause.problems)],
    expandsTemplates,
    readsNamespaces: clauses?.some(({ namespaceSelectors: of }) => of && !matchesAnything(of)) ?? false,
    changes: errors.length === 0 ? changes : undefined,
    matchType: (type) => anyClause((clause) => clause.matchType(type)),
    matchObject: (object, facts) => anyClause((clause) => clause.matchObject(object, facts)),
    matchCluster: (name, facts) => {
      if (matchesAnything(clusters)) return 'yes';
      const cluster = facts.cluster(name);
      // Without its ManagedCluster, nothing says which rules were meant for a cluster.
      return typeof cluster === 'string' ? 'unknown' : matchLabels(clusters, cluster.labels);
    },
    whyNot: (object, name, facts) => {
      const failed = clauses?.map((clause) => clause.whyNot(object, facts)[0]);
      if (failed && !failed.includes(undefined)) return `${path}.objects: ${failed[0] ?? 'the list is empty'}`;
      const cluster = facts.cluster(name);
      const [test] = whyNotLabels(clusters, typeof cluster === 'string' ? {} : cluster.labels);
      return test && `${path}.clusterSelectors: ${test}`;
    },
  };
}

function compileChanges(spec: OverrideRule, at: Position, findings: Findings): Changes {
  const { images = [], merge, jsonPatch = [] } = spec;
  const expands = spec.expandTemplates === true;
  const hasMerge = Object.keys(merge ?? {}).length > 0;
  // The server drops misspelt fields, so this is more often a typo than intended.
  if (!hasMerge && images.length + jsonPatch.length === 0) {
    findings.error(at, 'the rule changes nothing; give images, merge or jsonPatch');
  }
  const namesSecrets = spec.objects?.some(({ apiGroup, resources }) => !apiGroup && resources?.includes('secrets'));

  images.forEach((change, index) => {
    if (expands) checkValue(change, [...at, 'images', index], expands, findings);
    checkImageChange(change, [...at, 'images', index], expands, findings);
  });
  if (merge !== undefined) {
    checkValue(merge, [...at, 'merge'], expands, findings);
    checkMerge(merge, [...at, 'merge'], findings);
    if (namesSecrets && Object.keys(merge).some(isSecretData)) findings.error([...at, 'merge'], SECRET_DATA);
  }
  const operations = jsonPatch.flatMap((written, index) => {
    const here = [...at, 'jsonPatch', index];
    const uncopyable = whyUncopyable(written.value);
    if (uncopyable === undefined) checkValue(written.value, [...here, 'value'], expands, findings);
    else findings.error([...here, 'value'], uncopyable);
    const operation = compileOperation(written, here, findings);
    if (namesSecrets && [operation?.path[0], operation?.from?.[0]].some(isSecretData))
      findings.error(here, SECRET_DATA);
    if (expands && `${written.path} ${written.from}`.includes('{{'))
      findings.error(here, 'a path cannot be a template');
    return operation ?? [];
  });
  return { images, merge: hasMerge ? merge : undefined, jsonPatch: operations };
}
