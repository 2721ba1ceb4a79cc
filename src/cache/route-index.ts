import type { Labels } from '../api/object.js';
import type { ObjectInfo } from '../model/object-info.js';
import type { CompiledPolicy } from '../model/policy/compiled-policy.js';
import { labelKeyToken, labelToken, nameToken, viaNamespace, type Route } from '../model/policy/route.js';
import { minBy, obtain, SetMap, sum } from '../util/collections.js';

const ANY = '*';
// Past this, a route is indexed more widely, so that the index grows with the sum of its lists and not their product.
const MAX_ENTRIES_PER_ROUTE = 256;

interface IndexedRoute {
  readonly policy: CompiledPolicy;
  readonly route: Route;
}

/** Finds the policies that may select an object, at a cost that does not grow with those that cannot. */
export class RouteIndex {
  /** By type and namespace, then by token. */
  private readonly scopes = new Map<string, SetMap<string, IndexedRoute>>();
  private readonly entries = new Map<CompiledPolicy, [scope: string, token: string, indexed: IndexedRoute][]>();

  add(policy: CompiledPolicy): void {
    const entries: [string, string, IndexedRoute][] = [];
    const perRoute = Math.max(1, Math.floor((MAX_ENTRIES_PER_ROUTE * 16) / Math.max(16, policy.routes.length)));
    for (const route of policy.routes) {
      const { scopes, tokens } = this.indexKeysOf(route, perRoute);
      const indexed = { policy, route };
      for (const scope of scopes) {
        for (const token of tokens) {
          obtain(this.scopes, scope, () => new SetMap<string, IndexedRoute>()).add(token, indexed);
          entries.push([scope, token, indexed]);
        }
      }
    }
    this.entries.set(policy, entries);
  }

  delete(policy: CompiledPolicy): void {
    for (const [scope, token, indexed] of this.entries.get(policy) ?? []) {
      const byToken = this.scopes.get(scope);
      byToken?.delete(token, indexed);
      if (byToken?.size === 0) this.scopes.delete(scope);
    }
    this.entries.delete(policy);
  }

  all(): Iterable<CompiledPolicy> {
    return this.entries.keys();
  }

  candidates(
    object: ObjectInfo,
    namespaceLabels: Labels | undefined,
    found = new Set<CompiledPolicy>(),
  ): Set<CompiledPolicy> {
    let tokens: Set<string> | undefined;
    for (const type of [object.resource, `${object.group}/`, ANY]) {
      for (const namespace of [object.namespace, ANY]) {
        const byToken = this.scopes.get(`${type} ${namespace}`);
        if (byToken === undefined) continue;
        tokens ??= new Set([
          ANY,
          nameToken(object.name),
          ...tokensOf(object.labels),
          ...tokensOf(namespaceLabels).map(viaNamespace),
        ]);
        for (const token of tokens) {
          for (const { policy, route } of byToken.get(token)) if (leadsTo(route, object, tokens)) found.add(policy);
        }
      }
    }
    return found;
  }

  private indexKeysOf(route: Route, budget: number): { scopes: string[]; tokens: readonly string[] } {
    let types = route.resources ?? [route.group === undefined ? ANY : `${route.group}/`];
    let namespaces = route.namespaces ?? [ANY];
    if (types.length * namespaces.length > budget) namespaces = [ANY];
    if (types.length > budget) types = [ANY];
    const scopes = types.flatMap((type) => namespaces.map((namespace) => `${type} ${namespace}`));
    const affordable = route.anyOf.filter((tokens) => tokens.length * scopes.length <= budget * 16);
    // The least crowded: when every policy requires team=shop, their other label tells them apart.
    const first = this.scopes.get(scopes[0] ?? '');
    const tokens = minBy(affordable, (option) => sum(option, (token) => first?.get(token).size ?? 0));
    return { scopes, tokens: tokens ?? [ANY] };
  }
}

/** A route is indexed under one of its requirements only, so the others are checked here. */
function leadsTo({ group, resources, namespaces, anyOf }: Route, object: ObjectInfo, tokens: Set<string>): boolean {
  return (
    (group ?? object.group) === object.group &&
    (resources?.includes(object.resource) ?? true) &&
    (namespaces?.includes(object.namespace) ?? true) &&
    anyOf.every((option) => option.some((token) => tokens.has(token)))
  );
}

function tokensOf(labels: Labels | undefined): string[] {
  return Object.entries(labels ?? {}).flatMap(([key, value]) => [labelToken(key, value), labelKeyToken(key)]);
}
