#!/usr/bin/env node
// Commands are imported when they run: the Kubernetes client takes over a second to load, and --help needs none of it.
import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { packagePath } from '../src/package-root.js';
import { booleanFlag } from './flags.js';
import { oneLine } from './one-line.js';
import { runFlags, type RunFlags } from './run-flags.js';

function printError(message: string): void {
  process.stderr.write(`bindery: ${oneLine(message)}\n`);
}

const { version } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8')) as { version: string };

const program = new Command('bindery')
  .description('Puts Kubernetes workloads on many clusters.')
  .version(version)
  .configureOutput({
    outputError: (text) => printError(text.replace(/^error: /, '').replace('\n(Did you mean', ' (Did you mean')),
  });

const runCommand = program
  .command('run')
  .description('run the controller')
  .action(async (flags: RunFlags) => {
    const { run } = await import('./run.js');
    await run(flags);
  });
for (const option of runFlags()) runCommand.addOption(option);

program
  .command('demo')
  .description('try Bindery on a local API server that is removed afterwards')
  .addOption(booleanFlag('--keep', 'leave it running, and print its kubeconfig'))
  .action(async ({ keep = false }: { keep?: boolean }) => {
    const { runDemo } = await import('./demo.js');
    await runDemo({ keep });
  });

// Charts and shell scripts write an empty variable to mean "not set".
for (const [name, value] of Object.entries(process.env)) {
  if (name.startsWith('BINDERY_') && value === '') Reflect.deleteProperty(process.env, name);
}

try {
  await program.parseAsync();
} catch (error) {
  printError(error instanceof Error ? error.message : String(error));
  process.exit(1);
}
