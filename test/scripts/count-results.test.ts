import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { TempDir } from '../../src/tools/sandbox/temp-dir.js';
import { packagePath } from '../../src/util/package-root.js';

const temp = new TempDir('bindery-test-');
afterAll(() => temp.remove());

const node = (...args: string[]) => spawnSync(process.execPath, args, { cwd: temp.path, encoding: 'utf8' });

function count(report: string, vitestExitCode: number | null) {
  const { stdout, status } = node(packagePath('scripts/count-results.js'), report, `${vitestExitCode}`);
  return [stdout, status];
}

function runVitest(report: string) {
  const flags = ['--globals', '--maxWorkers=1', '--reporter=json', `--outputFile=${report}`];
  return node(packagePath('node_modules/vitest/vitest.mjs'), 'run', ...flags).status;
}

test("CI's last line counts real results, and a file that cannot load as a failure", () => {
  writeFileSync(join(temp.path, 'good.test.js'), "test('a', () => {}); test('b', () => {});");
  expect(count('good.json', runVitest('good.json'))).toEqual(['2 passed, 0 failed\n', 0]);

  writeFileSync(join(temp.path, 'bad.test.js'), "test('c', () => expect(1).toBe(2));");
  writeFileSync(join(temp.path, 'unloadable.test.js'), "import './absent.js';");
  expect(count('bad.json', runVitest('bad.json'))).toEqual(['2 passed, 2 failed\n', 1]);
});

test('a run that left no report counts as a failure', () => {
  expect(count('absent.json', 1)).toEqual(['0 passed, 1 failed\n', 1]);
});
