import { execFileSync } from 'node:child_process';
import { accessSync, constants, existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { cpus, totalmem } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { ensureBinaries } from '../../src/tools/sandbox/binaries.js';
import { Sandbox } from '../../src/tools/sandbox/sandbox.js';
import { Bindery } from './contender.js';
import { KARMADA_CRDS, KARMADA_PROGRAMS, KARMADA_WEBHOOKS } from './peers/karmada.js';
import { plotOf } from './plot.js';
import { isCost, tablesOf, type Finding, type Row } from './report.js';
import type { Options, Scenario } from './scenario.js';
import { busy } from './scenarios/busy.js';
import { change } from './scenarios/change.js';
import { crowded } from './scenarios/crowded.js';
import { distant } from './scenarios/distant.js';
import { drift } from './scenarios/drift.js';
import { earlier } from './scenarios/earlier.js';
import { failover } from './scenarios/failover.js';
import { fanout } from './scenarios/fanout.js';
import { growth } from './scenarios/growth.js';
import { health } from './scenarios/health.js';
import { interop } from './scenarios/interop.js';
import { karmada } from './scenarios/karmada.js';
import { large } from './scenarios/large.js';
import { member } from './scenarios/member.js';
import { memory } from './scenarios/memory.js';
import { objects } from './scenarios/objects.js';
import { outage } from './scenarios/outage.js';
import { overrides } from './scenarios/overrides.js';
import { policies } from './scenarios/policies.js';
import { projection } from './scenarios/projection.js';
import { replicas, replicasWithMembers, replicasWithStatus } from './scenarios/replicas.js';
import { report } from './scenarios/report.js';
import { resources } from './scenarios/resources.js';
import { rest } from './scenarios/rest.js';
import { restart } from './scenarios/restart.js';
import { rollout } from './scenarios/rollout.js';
import { status } from './scenarios/status.js';
import { takeover } from './scenarios/takeover.js';

const SCENARIOS: Record<string, Scenario> = {
  karmada,
  change,
  fanout,
  busy,
  crowded,
  replicas,
  'replicas-status': replicasWithStatus,
  'replicas-direct': replicasWithMembers,
  takeover,
  growth,
  projection,
  large,
  policies,
  objects,
  rest,
  restart,
  memory,
  failover,
  member,
  drift,
  distant,
  outage,
  status,
  report,
  health,
  overrides,
  rollout,
  earlier,
  resources,
  interop,
};

function count(usage: string, description: string, preset: number) {
  return new Option(usage, description).default(preset).argParser((text) => {
    if (!/^[1-9]\d{0,5}$/.test(text)) throw new InvalidArgumentError('Use a whole number from 1 to 999999.');
    return Number(text);
  });
}

// npm runs scripts in the package's folder, and a path means what it meant where it was typed.
const typedPath = (text: string) => resolve(process.env.INIT_CWD ?? '', text);

function outputFile(text: string) {
  const path = typedPath(text);
  if (!existsSync(dirname(path)))
    throw new InvalidArgumentError(`There is no folder ${dirname(path)}. Create it first.`);
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory())
    throw new InvalidArgumentError('Name a file, not a folder.');
  return path;
}

function peer(usage: string, description: string) {
  return new Option(`${usage} <executable>`, description).argParser((text) => {
    const path = typedPath(text);
    try {
      accessSync(path, constants.X_OK);
      if (statSync(path).isFile()) return path;
    } catch {
      // Told below.
    }
    throw new InvalidArgumentError(`${path} is not an executable file. Build the peer, or leave this flag out.`);
  });
}

function peerFolder(usage: string, description: string, entries: string[]) {
  return new Option(`${usage} <folder>`, description).argParser((text) => {
    const path = typedPath(text);
    const missing = entries.filter((entry) => !existsSync(join(path, entry)));
    if (missing.length === 0) return path;
    throw new InvalidArgumentError(`${path} lacks ${missing.join(', ')}. Name another folder, or leave this flag out.`);
  });
}

const command = new Command('npm run bench --')
  .addOption(new Option('--only <scenarios...>', 'the scenarios to run').choices(Object.keys(SCENARIOS)))
  .addOption(count('--samples <count>', 'timed changes for each side of a ratio', 40))
  .addOption(count('--warm-up <count>', 'untimed changes before those', 10))
  .addOption(count('--rest-seconds <count>', 'how long to look for writes at rest', 30))
  .addOption(count('--unselected <count>', 'objects of 10 KiB in the memory scenario', 20_000))
  .addOption(count('--rounds <count>', 'how often each fault is caused, and each long measurement made', 3))
  .addOption(count('--size <percent>', 'the size of the replicas, takeover, growth and restart scenarios', 100))
  .addOption(peerFolder('--karmada', `Karmada's ${KARMADA_PROGRAMS.join(', ')}`, KARMADA_PROGRAMS))
  .addOption(
    peerFolder('--karmada-source', 'the checkout that those were built from', [KARMADA_CRDS, KARMADA_WEBHOOKS]),
  )
  .addOption(peerFolder('--earlier', 'a built checkout of an earlier commit', ['dist/cli/main.js']))
  .addOption(peer('--kubestellar-manager', "KubeStellar's controller-manager"))
  .addOption(peer('--kubestellar-transport', "KubeStellar's OCM transport controller"))
  .addOption(peer('--ocm-work', "OCM's work program, which has the agent"))
  .addOption(peer('--gardener-resource-manager', "Gardener's resource manager"))
  .option('--results <file>', 'keeps results as JSON; a later run replaces only its own scenarios', outputFile)
  .option('--plot <file>', 'draws the comparisons as SVG', outputFile)
  .option('--profiles <folder>', 'writes a CPU profile of each Bindery process, which slows it', typedPath)
  .parse();
const options = command.opts<Options & { only?: string[]; results?: string; plot?: string; profiles?: string }>();
Bindery.profiles = options.profiles;
if (!options.kubestellarManager !== !options.kubestellarTransport) {
  command.error('error: KubeStellar is two programs. Give both --kubestellar-manager and --kubestellar-transport.');
}
if (!options.karmada !== !options.karmadaSource) {
  command.error(
    "error: Karmada's CRDs and webhooks are read from its source. Give both --karmada and --karmada-source.",
  );
}

function earlierResults(path: string | undefined): Record<string, Finding[]> {
  if (path === undefined || !existsSync(path)) return {};
  try {
    const parsed = JSON.parse(readFileSync(path, 'utf8'));
    if (Object.entries(parsed).every(([name, found]) => name in SCENARIOS && Array.isArray(found))) return parsed;
  } catch {
    // Told below.
  }
  return command.error(`error: ${path} does not hold results of this benchmark. Give --results another file.`);
}

const results = earlierResults(options.results);
const programs = await ensureBinaries(['etcd', 'kube-apiserver']);
for (const name of options.only ?? Object.keys(SCENARIOS)) {
  const startedAt = performance.now();
  // Servers of its own, so that no scenario pays for what another left behind.
  const sandbox = await Sandbox.start();
  try {
    results[name] = await SCENARIOS[name]!(sandbox, options);
    const seconds = Math.round((performance.now() - startedAt) / 1000);
    console.error(`${name}: done in ${seconds} s\n${tablesOf(results[name])}\n`);
  } catch (error) {
    console.error(`${name}:`, error);
    results[name] = [{ what: `Scenario ${name}`, measured: 'FAILED to give a correct result', met: false }];
  } finally {
    await sandbox.close();
  }
  if (options.results) writeFileSync(options.results, JSON.stringify(results));
}

const findings = Object.keys(SCENARIOS).flatMap((name) => results[name] ?? []);
const rows = findings.filter((finding): finding is Row => !isCost(finding));
const version = (program: string) => execFileSync(program, ['--version'], { encoding: 'utf8' }).split('\n')[0];
if (options.plot) writeFileSync(options.plot, plotOf(rows));
console.log(`${tablesOf(findings)}\n`);
console.log('Figures are medians of n samples, with their range, or from n=20 their 10th to 90th percentile.');
console.log(`${cpus().length} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, ${process.platform}`);
console.log(`Node ${process.version}, ${version(programs['kube-apiserver'])}, ${version(programs.etcd)}`);
process.exit(rows.every((row) => row.met !== false) ? 0 : 1);
