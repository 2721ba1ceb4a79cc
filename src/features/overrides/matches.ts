import type { RuleStatus } from '../../api/override.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { Rule } from '../../model/override/rule.js';
import type { Facts } from '../../model/policy/compiled-policy.js';

/** What one policy delivers, and where. */
export interface Delivered {
  readonly objects: readonly ObjectInfo[];
  readonly clusters: readonly string[];
}

/** For each rule, how many of these objects it applies to on some cluster, and on how many clusters. */
export function countMatches(rules: readonly Rule[], policies: readonly Delivered[], facts: Facts): RuleStatus[] {
  return rules.map((rule) => {
    const [objects, clusters] = [new Set<string>(), new Set<string>()];
    for (const delivered of policies) {
      const onClusters = delivered.clusters.filter((name) => rule.matchCluster(name, facts) === 'yes');
      if (onClusters.length === 0) continue;
      const matched = delivered.objects.filter((object) => rule.matchObject(object, facts) === 'yes');
      for (const { key } of matched) objects.add(key);
      if (matched.length > 0) for (const name of onClusters) clusters.add(name);
    }
    return { objects: objects.size, clusters: clusters.size };
  });
}
