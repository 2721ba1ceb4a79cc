import { EXTENSIONS_ANNOTATION } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import type { Binding, BindingPolicy, DownsyncClause, LabelSelector } from '../../api/policy.js';
import { needsOf, parseExtensions } from '../../features/addons/needs.js';
import { parseRegistrations } from '../../features/addons/registration.js';
import { CompiledBinding } from '../../model/policy/from-binding.js';
import { CompiledBindingPolicy } from '../../model/policy/from-policy.js';
import { excessIn } from '../../model/policy/limits.js';
import { optionProblems } from '../../model/policy/options.js';
import { compileSelectors, matchesAnything } from '../../model/policy/selector.js';
import { quote } from '../../util/text.js';
import { sortProblems, type Mention } from './foresight.js';
import type { Findings, Surroundings } from './kind.js';

export function checkPolicy(policy: BindingPolicy, surroundings: Surroundings): Findings {
  const excess = excessIn(policy.spec);
  if (excess !== undefined) return { errors: [excess, ...optionProblems(policy.metadata)], warnings: [] };
  const clauses = policy.spec?.downsync ?? [];
  const { errors, warnings } = sortProblems(
    (catalog) => new CompiledBindingPolicy(policy, catalog).problems,
    clauses.flatMap(mentionsIn),
    surroundings,
  );
  const ofExtensions = checkExtensions(policy.metadata, surroundings);
  return {
    errors: [...new Set([...errors, ...optionProblems(policy.metadata), ...ofExtensions.errors])],
    warnings: [...clauses.flatMap(breadthWarning), ...warnings, ...ofExtensions.warnings],
  };
}

/** A type that is not registered is only a warning: its registration may come later in the same file. */
function checkExtensions({ annotations }: Metadata, { registrations }: Surroundings): Findings {
  const extensions = parseExtensions(annotations?.[EXTENSIONS_ANNOTATION]);
  const { problems = [] } = registrations ? needsOf([], extensions, parseRegistrations(registrations)) : {};
  return { errors: extensions.problems, warnings: problems.filter((each) => !extensions.problems.includes(each)) };
}

export function checkBinding(binding: Binding, surroundings: Surroundings): Findings {
  const { clusterScope = [], namespaceScope = [] } = binding.spec?.workload ?? {};
  return sortProblems(
    (catalog) => new CompiledBinding(binding, undefined, catalog).problems,
    [...clusterScope, ...namespaceScope],
    surroundings,
  );
}

function mentionsIn({ apiGroup, resources = [] }: DownsyncClause): Mention[] {
  return (admitsAll(resources) ? [undefined] : resources).map((resource) => ({
    group: apiGroup ?? undefined,
    resource,
  }));
}

function breadthWarning(clause: DownsyncClause, index: number): string[] {
  const { apiGroup, resources, namespaces, objectNames, namespaceSelectors, objectSelectors } = clause;
  const [lists, selectors] = [
    [resources, namespaces, objectNames],
    [namespaceSelectors, objectSelectors],
  ];
  const hasGroup = typeof apiGroup === 'string';
  // A clause with no test at all is an error already.
  if (!hasGroup && [...lists, ...selectors].every((list) => !list?.length)) return [];
  if (!lists.every(admitsAll) || !selectors.every(matchesAll)) return [];
  const scope = hasGroup ? `in API group ${quote(apiGroup)}` : 'on the hub';
  return [
    `spec.downsync[${index}] selects everything ${scope}${apiGroup ? '' : ', Secrets included'}. ` +
      'Narrow it with resources, namespaces or objectSelectors.',
  ];
}

function admitsAll(names: readonly string[] = []): boolean {
  return names.length === 0 || names.includes('*');
}

function matchesAll(selectors: readonly LabelSelector[] = []): boolean {
  return selectors.length === 0 || matchesAnything(compileSelectors(selectors, ''));
}
