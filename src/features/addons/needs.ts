import { groupOf } from '../../api/identity.js';
import { EXTENSIONS_ANNOTATION } from '../../api/marks.js';
import { compileSelectors, matchLabels } from '../../model/policy/selector.js';
import { both, either, type Verdict } from '../../model/policy/verdict.js';
import { isRecord } from '../../util/json.js';
import { quote, someOf } from '../../util/text.js';
import { EXTENSION, pairKey, WORKERLESS, type Pair, type Seed } from './api.js';
import type { Registration, Resource } from './registration.js';

const ENTRY = /^-?[A-Za-z0-9][-\w./]{0,252}$/;

/** A policy's `bindery.dev/extensions`. */
export interface Extensions {
  readonly wanted: ReadonlySet<string>;
  readonly declined: ReadonlySet<string>;
  readonly problems: readonly string[];
}

/** What one Binding needs, on whichever member. */
export interface Needs {
  /** By `pairKey`. A registered pair that is absent is not needed. */
  readonly pairs: ReadonlyMap<string, Verdict>;
  /** For the status of its policy. */
  readonly problems: readonly string[];
}

export function pairOf({ apiVersion, kind, spec }: { apiVersion: string; kind: string; spec?: unknown }): Pair {
  const type = isRecord(spec) ? spec.type : undefined;
  return { kind, type: typeof type === 'string' && type !== '' ? type : groupOf(apiVersion) };
}

export function parseExtensions(text: string | undefined): Extensions {
  const entries = new Set((text ?? '').split(',').map((entry) => entry.trim()));
  entries.delete('');
  const good = [...entries].filter((entry) => ENTRY.test(entry));
  const bad = [...entries].filter((entry) => !ENTRY.test(entry));
  const wanted = new Set(good.filter((entry) => !entry.startsWith('-')));
  const declined = new Set(good.filter((entry) => entry.startsWith('-')).map((entry) => entry.slice(1)));
  const contradictory = [...wanted].filter((type) => declined.has(type));
  for (const type of contradictory) {
    wanted.delete(type);
    declined.delete(type);
  }
  const problems = [
    ...problemWith(bad, 'has text that is not a type', 'separate types with commas, and put "-" before one to opt out'),
    ...problemWith(contradictory, 'both asks for and opts out of', 'keep one of the two'),
  ];
  return { wanted, declined, problems };
}

/** `held` are the kinds and types of the objects that the policy selects. */
export function needsOf(held: Iterable<Pair>, extensions: Extensions, registrations: readonly Registration[]): Needs {
  const heldKeys = new Set(Array.from(held, pairKey));
  const unregistered = new Set(extensions.wanted);
  for (const { resources } of registrations) for (const { type } of resources) unregistered.delete(type);
  const matchResource = (resource: Resource, { deleting, problems }: Registration): Verdict => {
    if (heldKeys.has(pairKey(resource)) || extensions.wanted.has(resource.type)) return 'yes';
    if (extensions.declined.has(resource.type)) return 'no';
    // The text that cannot be read may be meant to ask for it, or to opt out of it.
    if (extensions.problems.length > 0) return 'broken';
    // So may a type that nobody has registered.
    if (!resource.globallyEnabled || deleting) return unregistered.size > 0 ? 'broken' : 'no';
    return problems.length > 0 ? 'broken' : 'yes';
  };
  const pairs = new Map<string, Verdict>();
  for (const registration of registrations) {
    for (const resource of registration.resources) {
      const verdict = either(pairs.get(pairKey(resource)) ?? 'no', matchResource(resource, registration));
      if (verdict !== 'no') pairs.set(pairKey(resource), verdict);
    }
  }
  const fix = 'correct the spelling, or register it';
  const unknown = problemWith([...unregistered], 'asks for a type that no ControllerRegistration has', fix);
  return { pairs, problems: [...extensions.problems, ...unknown] };
}

/** Only `yes` installs and only `no` removes. `bindings` has an entry for each Binding that goes to the member. */
export function isRequired(registration: Registration, seed: Seed, bindings: readonly Needs[]): Verdict {
  const demand = demandOf(registration, seed, bindings);
  // A spec that is being deleted can no longer be mended, so its problems must not keep it for ever.
  if (registration.problems.length > 0) return registration.deleting && demand === 'no' ? 'no' : 'broken';
  return both(demand, selects(registration, seed));
}

/** The resources through which one Binding needs the add-on on a member. Their lifecycles order the two. */
export function neededResources(registration: Registration, seed: Seed, needs: Needs): Resource[] {
  if (registration.problems.length === 0 && selects(registration, seed) === 'no') return [];
  return offered(registration, seed).filter((resource) => needs.pairs.get(pairKey(resource)) === 'yes');
}

function demandOf(registration: Registration, seed: Seed, bindings: readonly Needs[]): Verdict {
  const { policy, deleting } = registration;
  const resources = offered(registration, seed);
  if (resources.length === 0 && registration.resources.length > 0) return 'no';
  if (!deleting && (policy === 'Always' || (policy === 'AlwaysExceptNoShoots' && bindings.length > 0))) return 'yes';
  return resources
    .map(pairKey)
    .flatMap((key) => bindings.map(({ pairs }) => pairs.get(key) ?? 'no'))
    .reduce(either, 'no');
}

function offered({ resources, deleting }: Registration, { labels, annotations }: Seed): Resource[] {
  const isWorkerless = labels?.[WORKERLESS] === 'true' || annotations?.[WORKERLESS] === 'true';
  return resources
    .filter(({ kind, workerlessSupported }) => !isWorkerless || kind !== EXTENSION || workerlessSupported)
    .filter(({ primary }) => primary || !deleting);
}

function selects({ seedSelector }: Registration, { labels = {} }: Seed): Verdict {
  return matchLabels(compileSelectors([seedSelector], 'seedSelector'), labels);
}

function problemWith(entries: readonly string[], fault: string, fix: string): string[] {
  if (entries.length === 0) return [];
  return [`The annotation ${EXTENSIONS_ANNOTATION} ${fault}: ${someOf(entries.map(quote))}; ${fix}.`];
}
