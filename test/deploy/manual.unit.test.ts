import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { packagePath } from '../../src/util/package-root.js';
import type { Json } from '../support/api.js';

const read = (path: string) => readFileSync(packagePath(path), 'utf8');
const page = read('docs/troubleshooting.md');

// In the files that make conditions, every other capitalised literal is a condition's type or reason.
const NEITHER = [
  'True',
  'False',
  'Unknown',
  'Progressing',
  'Passed',
  'ManifestWork',
  'Normal',
  'Warning',
  'Waiting',
  'NotServed',
  'Lease',
  'Overrides',
  'RolloutStrategy',
  // OCM writes this reason, and Bindery only reads it.
  'ManagedClusterLeaseUpdateStopped',
];

test('troubleshooting names every condition type and reason in the source', () => {
  const sources = readdirSync(packagePath('src'), { recursive: true, encoding: 'utf8' })
    .filter((path) => path.endsWith('.ts'))
    .map((path) => read(`src/${path}`))
    .filter((text) => /import .*\bCondition\b.*conditions\.js|class ReconcileError extends/.test(text));
  const words = new Set(
    sources.flatMap((text) => [...text.matchAll(/'([A-Z][a-z][A-Za-z]*)'/g)].map(([, word]) => word!)),
  );
  expect([...words]).toEqual(expect.arrayContaining(['MaxRemovals', 'SingletonCount', 'AnotherHub', 'DecodingFailed']));
  expect(
    [...words].filter((word) => !NEITHER.includes(word) && !`${page}${read('docs/addons.md')}`.includes(`\`${word}\``)),
  ).toEqual([]);
});

test("every alert's runbook is a section that names it", () => {
  const sections = new Map(
    page
      .split(/^#+ /m)
      .map((text) => [`docs/troubleshooting.md#${text.split('\n')[0]!.toLowerCase().replaceAll(' ', '-')}`, text]),
  );
  const rules: Json[] = parse(read('k8s/monitoring/alerts.yaml')).groups.flatMap(({ rules }: Json) => rules);
  expect(rules).not.toEqual([]);
  for (const { alert, annotations } of rules) expect(sections.get(annotations.runbook) ?? '').toContain(`\`${alert}\``);
});
