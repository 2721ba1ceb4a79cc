import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** The files that take a minute or more. One that started last would leave the other workers with nothing to do. */
const LONGEST = [
  'controllers/member/member',
  'chaos/chaos',
  'features/guards/holds',
  'cache/types',
  'controllers/transport/wrap',
  'tools/membership/join',
  'features/addons/lifecycle',
  'cli/demo',
  'verify/faults',
];

/** Vitest would go by the size of each file, unless it has the times of an earlier run. */
export class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const longest = LONGEST.flatMap((name) => files.filter(({ moduleId }) => moduleId.endsWith(`/${name}.test.ts`)));
    return [...longest, ...(await super.sort(files.filter((file) => !longest.includes(file))))];
  }
}
