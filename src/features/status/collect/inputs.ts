// The variables of a collector's expressions.
import type { CelInput } from '@bufbuild/cel';
import type { Declarations } from '../../../model/cel/expression.js';
import { cel } from '../../../model/cel/library.js';
import { convert } from '../../../model/cel/values.js';

export interface RowInput {
  inventory: { name: string };
  obj: Record<string, unknown>;
  returned: { status: Record<string, unknown> };
  propagation: { lastReturnedUpdateTimestamp: Date; stale: boolean };
}

export type Variables = Record<keyof RowInput, CelInput>;

export const VARIABLES: Declarations = new Map([
  ['inventory', ['name']],
  ['obj', undefined],
  ['returned', ['status']],
  ['propagation', ['lastReturnedUpdateTimestamp', 'stale']],
]);

export function variablesOf({ inventory, obj, returned, propagation }: RowInput): Variables {
  const time = cel().timestampFromDate(propagation.lastReturnedUpdateTimestamp);
  return {
    inventory: new Map([['name', inventory.name]]),
    get obj(): CelInput {
      return convert(obj);
    },
    returned: new Map([['status', convert(returned.status)]]),
    propagation: new Map<string, CelInput>([
      ['lastReturnedUpdateTimestamp', time],
      ['stale', propagation.stale],
    ]),
  };
}
