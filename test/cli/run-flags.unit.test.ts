import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { expect, test } from 'vitest';
import { controllerOptions, runFlags } from '../../cli/run-flags.js';
import { settingsFrom } from '../../src/model/settings.js';
import { packagePath } from '../../src/util/package-root.js';

function settingsFor(...args: string[]) {
  const command = new Command().exitOverride();
  for (const option of runFlags()) command.addOption(option);
  return settingsFrom(controllerOptions(command.parse(args, { from: 'user' }).opts()));
}

test('the operator flags reach the settings', () => {
  const args =
    '--restrict-to-namespace=shop --resync-period=10m --readiness-probe-interval=3s --max-num-requeues=0 --num-threads=4';
  expect(settingsFor(...args.split(' '))).toMatchObject({
    restrictToNamespace: 'shop',
    resyncPeriodMs: 600_000,
    readinessProbeIntervalMs: 3_000,
    maxNumRequeues: 0,
    numThreads: 4,
  });
  expect(settingsFor('--resync-period=0', '--restrict-to-namespace=')).toEqual(settingsFor());
});

test('the manual lists every flag of bindery run', () => {
  const manual = readFileSync(packagePath('docs/configuration.md'), 'utf8');
  expect(
    runFlags()
      .map(({ long }) => long)
      .filter((name) => !manual.includes(`| \`${name}\` |`)),
  ).toEqual([]);
});
