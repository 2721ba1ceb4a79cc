import { refTo, typeKey, type GroupResource } from '../api/identity.js';
import type { DownsyncClause, Modulation } from '../api/policy.js';
import { NAMESPACES } from '../api/well-known.js';
import type { Catalog } from '../store/catalog.js';
import type { ObjectInfo } from '../store/object-info.js';
import { nameToken, viaNamespace, type Route } from '../store/route.js';
import type { Facts } from './claim.js';
import { mergeModulations } from './modulation.js';
import { compileSelectors, judgeLabels, matchesAnything, requiredTokens, type Selectors } from './selector.js';
import { compileTypeTest, type TypeFilter, type TypeTest } from './type-test.js';
import { both, type Verdict } from './verdict.js';

export function typeFilterOf(clause: DownsyncClause): TypeFilter {
  return { group: clause.apiGroup ?? undefined, resources: restriction(clause.resources) };
}

/** One `downsync` entry: six tests, all of which an object must pass. */
export class Clause {
  readonly problems: readonly string[];
  readonly modulation: Modulation;
  readonly namespaceSelectors: Selectors | undefined;
  private readonly filter: TypeFilter;
  private readonly typeTest: TypeTest;
  private readonly namespaces: ReadonlySet<string> | undefined;
  private readonly objectSelectors: Selectors | undefined;
  private readonly allowedNames: ReadonlySet<string> | undefined;
  private readonly writtenNames: ReadonlySet<string>;
  private readonly empty: boolean;

  constructor(spec: DownsyncClause, path: string, catalog: Catalog, spelledOut: (type: GroupResource) => boolean) {
    const { resources, namespaces, namespaceSelectors, objectSelectors, objectNames } = spec;
    this.filter = typeFilterOf(spec);
    this.empty =
      this.filter.group === undefined &&
      [resources, namespaces, namespaceSelectors, objectSelectors, objectNames].every((list) => !list?.length);
    this.typeTest = this.empty
      ? emptyClauseTest(path, spelledOut)
      : compileTypeTest(this.filter, path, catalog, spelledOut);
    this.namespaces = restriction(namespaces);
    this.allowedNames = restriction(objectNames);
    this.writtenNames = new Set(objectNames);
    if (namespaceSelectors?.length) {
      this.namespaceSelectors = compileSelectors(namespaceSelectors, `${path}.namespaceSelectors`);
    }
    if (objectSelectors?.length) this.objectSelectors = compileSelectors(objectSelectors, `${path}.objectSelectors`);
    this.modulation = mergeModulations(spec);
    this.problems = [this.typeTest, this.namespaceSelectors, this.objectSelectors].flatMap((of) => of?.problems ?? []);
  }

  judgeType(type: GroupResource): Verdict {
    return this.typeTest.judge(type);
  }

  mayHaveMeant(type: GroupResource): boolean {
    return this.typeTest.nearMisses?.has(typeKey(type)) ?? false;
  }

  isBlindTo(group: string): boolean {
    return this.typeTest.blindTo?.includes(group) ?? false;
  }

  /** The tests that need no more than the object's identity. */
  judgeName(ref: GroupResource & { namespace: string; name: string }): Verdict {
    const passes = (this.namespaces?.has(ref.namespace) ?? true) && (this.allowedNames?.has(ref.name) ?? true);
    return passes ? this.judgeType(ref) : 'no';
  }

  judge(object: ObjectInfo, facts: Facts): Verdict {
    let verdict = this.judgeName(object);
    if (verdict !== 'no' && this.objectSelectors) {
      verdict = both(verdict, judgeLabels(this.objectSelectors, object.labels));
    }
    return verdict === 'no' ? 'no' : both(verdict, this.judgeNamespace(object.namespace, facts));
  }

  /** Whether `objectNames` spells this name out; `*` does not. */
  names(name: string): boolean {
    return this.writtenNames.has(name);
  }

  routes(): Route[] {
    if (this.empty) return [];
    const common: string[][] = [];
    if (this.allowedNames) common.push([...this.allowedNames].map(nameToken));
    const perSelector = this.namespaceSelectors?.valid.map(requiredTokens);
    if (perSelector?.every((required) => required.length > 0)) {
      // One requirement from each selector, since any one selector is enough.
      const widest = perSelector.reduce((most, required) => Math.max(most, required.length), 0);
      for (let pick = 0; pick < Math.min(widest, 4); pick += 1) {
        common.push(perSelector.flatMap((required) => required[pick % required.length] ?? []).map(viaNamespace));
      }
    }
    const { group, resources } = this.filter;
    const scope = {
      group,
      resources: resources && [...resources],
      namespaces: this.namespaces && [...this.namespaces],
    };
    return (this.objectSelectors?.valid ?? [[]]).map((selector) => ({
      ...scope,
      anyOf: [...requiredTokens(selector), ...common],
    }));
  }

  private judgeNamespace(name: string, facts: Facts): Verdict {
    const selectors = this.namespaceSelectors;
    if (selectors === undefined || matchesAnything(selectors)) return 'yes';
    if (name === '') return selectors.problems.length > 0 ? 'broken' : 'no';
    const namespace = facts.object(refTo(NAMESPACES, '', name));
    // An object cannot exist without its namespace, so a missing one has only not been seen yet.
    return typeof namespace === 'string' ? 'unknown' : judgeLabels(selectors, namespace.labels);
  }
}

function restriction(list: readonly string[] | undefined): ReadonlySet<string> | undefined {
  return list?.length && !list.includes('*') ? new Set(list) : undefined;
}

// The server drops misspelt fields, so an empty clause is far more often a slip than a wish.
function emptyClauseTest(path: string, spelledOut: (type: GroupResource) => boolean): TypeTest {
  return {
    problems: [
      `${path} has no test, so it would match everything and is ignored. ` +
        'Check its field names, or write resources: ["*"] if that is meant.',
    ],
    judge: (type) => (spelledOut(type) ? 'no' : 'broken'),
  };
}
