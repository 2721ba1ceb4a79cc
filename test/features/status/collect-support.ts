import { Collector } from '../../../src/features/status/collect/collector.js';
import type { Json } from '../../support/api.js';

const obj = { kind: 'Deployment', spec: { replicas: 3 } };

export const range = (length: number) => Array.from({ length }, (_, index) => index);
export const select = (...defs: string[]) => ({ select: defs.map((def, index) => ({ name: `c${index}`, def })) });

export function input(name: string, status: Json) {
  return {
    inventory: { name },
    obj,
    returned: { status },
    propagation: { lastReturnedUpdateTimestamp: new Date(0), stale: false },
  };
}

export function collect(spec: unknown, statuses: Record<string, Json>) {
  const collector = new Collector('c', spec);
  const rows = Object.entries(statuses).map(([name, status]) => [name, collector.row(input(name, status))] as const);
  return collector.combine(new Map(rows));
}
