import { UNOBSERVED } from './checks.js';

export type HealthState = 'Healthy' | 'Progressing' | 'Failed' | 'Unknown';

export interface Health {
  readonly state: HealthState;
  /** One of Bindery's own words in CamelCase, never text from the object. */
  readonly reason: string;
  /** A clause about the object, with no full stop, on one line of at most 601 characters. Empty when it is Healthy. */
  readonly message: string;
}

export const HEALTHY: Health = { state: 'Healthy', reason: 'Healthy', message: '' };
export const NOT_OBSERVED = progressing('NotObserved', UNOBSERVED);

export function progressing(reason: string, message: string): Health {
  return { state: 'Progressing', reason, message };
}

export function failed(reason: string, message: string): Health {
  return { state: 'Failed', reason, message };
}

export function unknown(reason: string, message: string): Health {
  return { state: 'Unknown', reason, message };
}
