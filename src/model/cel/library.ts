// The CEL library is loaded with the first expression, so that a process that meets none does not pay for it.
import { createRequire } from 'node:module';
import type * as Cel from '@bufbuild/cel';
import type * as Extensions from '@bufbuild/cel/ext';
import type * as Protobuf from '@bufbuild/protobuf';
import type * as WellKnown from '@bufbuild/protobuf/wkt';

export type Library = typeof Cel &
  typeof Extensions &
  Pick<typeof Protobuf, 'toJson'> &
  Pick<typeof WellKnown, 'timestampFromDate'>;

const load = createRequire(import.meta.url);
let library: Library | undefined;

export function cel(): Library {
  return (library ??= {
    ...(load('@bufbuild/cel') as typeof Cel),
    ...(load('@bufbuild/cel/ext') as typeof Extensions),
    toJson: (load('@bufbuild/protobuf') as typeof Protobuf).toJson,
    timestampFromDate: (load('@bufbuild/protobuf/wkt') as typeof WellKnown).timestampFromDate,
  });
}
