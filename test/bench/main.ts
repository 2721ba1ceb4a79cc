import { execFileSync } from 'node:child_process';
import { cpus, totalmem } from 'node:os';
import { Command, InvalidArgumentError, Option } from 'commander';
import { ensureBinaries } from '../../src/sandbox/binaries.js';
import { Sandbox } from '../../src/sandbox/sandbox.js';
import { printTable, type Row } from './report.js';
import type { Options, Scenario } from './scenario.js';
import { change } from './scenarios/change.js';
import { drift } from './scenarios/drift.js';
import { failover } from './scenarios/failover.js';
import { member } from './scenarios/member.js';
import { memory } from './scenarios/memory.js';
import { objects } from './scenarios/objects.js';
import { policies } from './scenarios/policies.js';
import { report } from './scenarios/report.js';
import { rest } from './scenarios/rest.js';
import { status } from './scenarios/status.js';

const SCENARIOS: Record<string, Scenario> = {
  change,
  policies,
  objects,
  rest,
  memory,
  failover,
  member,
  drift,
  status,
  report,
};

function count(usage: string, description: string, preset: number) {
  return new Option(usage, description).default(preset).argParser((text) => {
    if (!/^[1-9]\d{0,5}$/.test(text)) throw new InvalidArgumentError('Use a whole number from 1 to 999999.');
    return Number(text);
  });
}

const options = new Command('npm run bench --')
  .addOption(new Option('--only <scenarios...>', 'the scenarios to run').choices(Object.keys(SCENARIOS)))
  .addOption(count('--samples <count>', 'timed changes for each side of a ratio', 40))
  .addOption(count('--warm-up <count>', 'untimed changes before those', 10))
  .addOption(count('--rest-seconds <count>', 'how long to look for writes at rest', 30))
  .addOption(count('--unselected <count>', 'objects of 10 KiB in the memory scenario', 20_000))
  .addOption(count('--rounds <count>', 'how often the failover scenario causes each fault', 3))
  .parse()
  .opts<Options & { only?: string[] }>();

const programs = await ensureBinaries(['etcd', 'kube-apiserver']);
const rows: Row[] = [];
const failures: string[] = [];
for (const name of options.only ?? Object.keys(SCENARIOS)) {
  const startedAt = performance.now();
  // Servers of its own, so that no scenario pays for what another left behind.
  const sandbox = await Sandbox.start();
  try {
    rows.push(...(await SCENARIOS[name]!(sandbox, options)));
    console.error(`${name}: done in ${Math.round((performance.now() - startedAt) / 1000)} s`);
  } catch (error) {
    console.error(`${name}:`, error);
    failures.push(name);
  } finally {
    await sandbox.close();
  }
}

const version = (program: string) => execFileSync(program, ['--version'], { encoding: 'utf8' }).split('\n')[0];
console.log();
printTable(rows);
console.log(`\nTimes with a range are medians (10th–90th percentile) of ${options.samples} samples.`);
console.log(`${cpus().length} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, ${process.platform}`);
console.log(`Node ${process.version}, ${version(programs['kube-apiserver'])}, ${version(programs.etcd)}`);
if (failures.length > 0) console.log(`FAILED to give a correct result: ${failures.join(', ')}`);
process.exit(failures.length === 0 && rows.every((row) => row.met) ? 0 : 1);
