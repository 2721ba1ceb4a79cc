import { messageOf } from '../../kube/errors.js';
import type { Hub } from './hub.js';

export interface Finding {
  /** What is wrong, such as `APIService v1beta1.metrics.k8s.io`. */
  readonly object: string;
  readonly cause: string;
  readonly fix: string;
}

/** Resolves to a few words on what it looked at. It sends no request that stores anything. */
export type Check = (hub: Hub, results: Results) => Promise<string>;

/** What one check has to say. */
export class Results {
  readonly findings: Finding[] = [];
  /** Reads that failed, so that a finding may be missing. */
  readonly errors: string[] = [];
  /** What no run of this check can tell. */
  readonly notes: string[] = [];

  /** A part that fails is recorded as not checked, and the other parts go on. */
  async attempt<T>(what: string, part: () => Promise<T>): Promise<T | undefined> {
    try {
      return await part();
    } catch (error) {
      this.errors.push(`${what}: ${messageOf(error)}`);
      return undefined;
    }
  }

  /** For a list from `listOptional`. */
  orNone<T>(kinds: string, items: T[] | undefined): T[] {
    if (items === undefined) this.notes.push(`You may not list ${kinds}, so they were not checked.`);
    return items ?? [];
  }

  add(findings: readonly Finding[]): void {
    for (const finding of findings) this.findings.push(finding);
  }
}
