import { healthOf } from '../../../src/model/health/health.js';
import { guessPlural } from '../../../src/model/envelope/manifest-types.js';
import { compileProfile } from '../../../src/model/profile/compile.js';
import { NO_PROFILES, type ProfileLookup } from '../../../src/model/profile/profile.js';
import type { Json } from '../../support/api.js';

export const GENERATION = 2;

/** `name` is an apiVersion and a kind, such as `apps/v1/Deployment`. */
export function live(name: string, status?: Json, spec: Json = {}, metadata: Json = {}): Json {
  const [, apiVersion, kind] = /^(.*)\/(\w+)$/.exec(name) ?? [];
  return { apiVersion, kind, metadata: { name: 'a', generation: GENERATION, ...metadata }, spec, status };
}

export function typeOf({ apiVersion, kind }: Json, more: Json = {}) {
  const [version = '', group = ''] = apiVersion.split('/').reverse();
  return { group, version, kind, resource: guessPlural(kind), hasStatus: true, ...more };
}

/** Each is written as `Type=Status/Reason@generation`, where the last two may be left out. */
export const conditions = (...texts: string[]) => ({
  conditions: texts.map((text) => {
    const [, type, status, reason, generation] = /^(\w+)=(\w+)(?:\/(\w+))?(?:@(\d+))?$/.exec(text) ?? [];
    const observedGeneration = generation === undefined ? undefined : Number(generation);
    return { type, status, reason, observedGeneration, message: 'the password is hunter2' };
  }),
});

export function profiled(name: string, spec: Json): ProfileLookup {
  const profile = compileProfile(name, spec);
  if (profile.errors.length > 0) throw new Error(profile.errors.join(' '));
  return { ...NO_PROFILES, profileFor: ({ resource }) => (name.split('.')[0] === resource ? profile : undefined) };
}

/** The state, with the reason unless it is Healthy. No verdict may quote a condition's message. */
export function verdict(object: Json, profiles = NO_PROFILES, type: Json = {}) {
  const { state, reason, message } = healthOf(object, typeOf(object, type), profiles);
  if (message.includes('hunter2') || (message === '') !== (state === 'Healthy')) throw new Error(`Bad: "${message}"`);
  return state === 'Healthy' ? state : `${state} ${reason}`;
}
