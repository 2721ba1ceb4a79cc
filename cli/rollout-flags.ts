import { Argument, InvalidArgumentError, Option, type Command } from 'commander';
import { parseDuration } from './flags.js';
import { hubCommand, parsePolicy } from './hub-flags.js';
import type { ActionFlags, ApproveFlags, UndoFlags } from './rollout/actions.js';
import type { DiffFlags, HistoryFlags } from './rollout/history.js';
import type { RolloutStatusFlags } from './rollout/status.js';

const REVISION = /^[a-z0-9][-a-z0-9.]{0,252}$/;

/** These commands' own flags have no variables: one left in a shell must not choose what is approved or undone. */
export function addRollout(program: Command): void {
  const rollout = program.command('rollout').description("follow and steer a policy's staged rollout");
  for (const add of [addStatus, addHistory, addDiff, addApprove, addPause, addResume, addUndo, addRetry]) add(rollout);
}

function addStatus(rollout: Command): void {
  const description = 'show the stages, and which revision each cluster holds';
  const own = [
    new Option('-w, --watch', 'follow it; exit with 0 once the revision is everywhere and healthy, or 1 if it stops'),
    // kubectl watches by default, so its users spell the value out.
    new Option('--watch=true').implies({ watch: true }).hideHelp(),
    new Option('--watch=false').hideHelp(),
    new Option('--timeout <duration>', 'watch for at most this long; 0 sets no limit')
      .argParser(parseDuration)
      .implies({ watch: true }),
  ];
  const examples = ['status web', 'status web --watch --timeout=30m', 'status web -o json'];
  policyCommand(rollout.command('status').description(description), own, examples).action(
    async (policy: string, flags: RolloutStatusFlags) => {
      process.exitCode = await (await import('./rollout/status.js')).status(policy, flags);
    },
  );
}

function addHistory(rollout: Command): void {
  const description = 'list the revisions, each with its time, its outcome and the objects that it changed';
  const own = [revisionFlag('--revision', 'only this one, with all that it changed')];
  policyCommand(rollout.command('history').description(description), own, [
    'history web',
    'history web --revision=7',
  ]).action(async (policy: string, flags: HistoryFlags) =>
    (await import('./rollout/history.js')).history(policy, flags),
  );
}

function addDiff(rollout: Command): void {
  const description = 'show the fields in which two revisions differ';
  const own = [
    revisionFlag('--from', 'the earlier one; without it, the last that completed before the other'),
    revisionFlag('--to', 'the later one; without it, the one that is being rolled out, or was last'),
  ];
  policyCommand(rollout.command('diff').description(description), own, ['diff web', 'diff web --from=5 --to=7'])
    .addHelpText(
      'after',
      '\nAs with kubectl diff, the exit code is 0 for no difference, 1 for some, and 2 for an error.',
    )
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
    .action(async (policy: string, flags: DiffFlags) => {
      process.exitCode = 2;
      process.exitCode = await (await import('./rollout/history.js')).diff(policy, flags);
    });
}

function addApprove(rollout: Command): void {
  const description = 'approve the stage that waits, for the revision that is being rolled out';
  const own = [
    revisionFlag('--revision', 'fail unless this is the revision that waits'),
    new Option('--stage <name>', 'fail unless this is the stage that waits'),
    dryRunFlag(),
  ];
  const examples = ['approve web', 'approve web --revision=7 --stage=production'];
  policyCommand(rollout.command('approve').description(description), own, examples).action(
    async (policy: string, flags: ApproveFlags) => (await import('./rollout/actions.js')).approve(policy, flags),
  );
}

function addPause(rollout: Command): void {
  const description = 'give no further cluster a new revision, and keep the place';
  policyCommand(rollout.command('pause').description(description), [dryRunFlag()], ['pause web']).action(
    async (policy: string, flags: ActionFlags) => (await import('./rollout/actions.js')).pause(policy, flags),
  );
}

function addResume(rollout: Command): void {
  const description = 'go on with a paused rollout';
  policyCommand(rollout.command('resume').description(description), [dryRunFlag()], ['resume web']).action(
    async (policy: string, flags: ActionFlags) => (await import('./rollout/actions.js')).resume(policy, flags),
  );
}

function addUndo(rollout: Command): void {
  const description = "roll an earlier revision out through the stages; the hub's objects stay as they are";
  const own = [
    revisionFlag('--to', 'the revision to return to; without it, the previous one that completed'),
    revisionFlag('--to-revision', "kubectl's name for --to").conflicts('to'),
    dryRunFlag(),
  ];
  policyCommand(rollout.command('undo').description(description), own, ['undo web', 'undo web --to=5']).action(
    async (policy: string, flags: UndoFlags) => (await import('./rollout/actions.js')).undo(policy, flags),
  );
}

function addRetry(rollout: Command): void {
  const description = 'try a halted or rolled-back revision again';
  policyCommand(rollout.command('retry').description(description), [dryRunFlag()], ['retry web']).action(
    async (policy: string, flags: ActionFlags) => (await import('./rollout/actions.js')).retry(policy, flags),
  );
}

function policyCommand(command: Command, own: Option[], examples: string[]): Command {
  const policy = new Argument('<policy>', 'the name of a BindingPolicy').argParser(parsePolicy);
  return hubCommand(command, own, examples).addArgument(policy);
}

function revisionFlag(name: string, description: string): Option {
  return new Option(`${name} <revision>`, description).argParser((text) => {
    if (REVISION.test(text)) return text;
    throw new InvalidArgumentError('Give the number or the name of a revision; "bindery rollout history" lists them.');
  });
}

function dryRunFlag(): Option {
  return new Option('--dry-run', 'only say what it would do');
}
