import * as actions from '../../src/tools/query/rollout/actions.js';
import { withServers, type HubFlags } from '../hub-flags.js';
import { printData, say, warn, type Format } from '../output.js';

export interface ActionFlags extends HubFlags {
  dryRun?: boolean;
  output: Format;
}

export interface ApproveFlags extends ActionFlags {
  revision?: string;
  stage?: string;
}

export interface UndoFlags extends ActionFlags {
  to?: string;
  toRevision?: string;
}

interface Action {
  readonly name: string;
  readonly run: (order: actions.Order) => Promise<actions.Outcome>;
  /** What follows the policy's name in the line that says what was done. */
  readonly words: (outcome: actions.Outcome) => string;
}

export function approve(policy: string, flags: ApproveFlags): Promise<void> {
  return act(policy, flags, {
    name: 'approve',
    run: (order) => actions.approve(order, flags),
    words: ({ revision, stage }) => `approved: revision ${revision} may begin stage ${stage}`,
  });
}

export function pause(policy: string, flags: ActionFlags): Promise<void> {
  return act(policy, flags, {
    name: 'pause',
    run: (order) => actions.setPaused(order, true),
    words: ({ changed }) => (changed ? 'paused' : 'is paused already'),
  });
}

export function resume(policy: string, flags: ActionFlags): Promise<void> {
  return act(policy, flags, {
    name: 'resume',
    run: (order) => actions.setPaused(order, false),
    words: ({ changed }) => (changed ? 'resumed' : 'is not paused'),
  });
}

export function undo(policy: string, flags: UndoFlags): Promise<void> {
  return act(policy, flags, {
    name: 'undo',
    run: (order) => actions.undo(order, flags.to ?? flags.toRevision),
    words: ({ revision }) => `returns to revision ${revision}, through the stages`,
  });
}

export function retry(policy: string, flags: ActionFlags): Promise<void> {
  return act(policy, flags, {
    name: 'retry',
    run: actions.retry,
    words: ({ revision }) => `tries revision ${revision} again`,
  });
}

async function act(policy: string, flags: ActionFlags, { name, run, words }: Action): Promise<void> {
  const { dryRun = false, output } = flags;
  const outcome = await withServers(flags, ({ wds }) => run({ wds, policy, dryRun }));
  if (output !== 'table') return printData(output, { policy, action: name, dryRun, ...outcome });
  say(`bindingpolicy/${policy} ${words(outcome)}${dryRun ? ' (dry run)' : ''}`);
  for (const warning of outcome.warnings) warn(`warning: ${warning}`);
}
