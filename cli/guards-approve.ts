import { createInterface } from 'node:readline/promises';
import { typeKey } from '../src/api/identity.js';
import { readApproval, release } from '../src/tools/query/features/guards-approval.js';
import { Observer } from '../src/tools/query/observer.js';
import { describeEffect } from '../src/tools/query/removal.js';
import { count } from '../src/util/text.js';
import { withServers, type HubFlags } from './hub-flags.js';
import { printData, printLines, table, warn, withActivity, type Format } from './output.js';

export interface ApproveFlags extends HubFlags {
  dryRun?: boolean;
  yes?: boolean;
  output: Format;
}

/** Shows the removals that a policy's limit holds, and releases those. Resolves to the exit code. */
export function approve(name: string, flags: ApproveFlags): Promise<number> {
  return withServers(flags, async (servers) => {
    const approval = await withActivity(async (onActivity) =>
      readApproval(await Observer.open(servers, { onActivity }), name),
    );
    const { removals, remaining } = approval;
    const asTable = flags.output === 'table';
    if (asTable && removals.length > 0) {
      const header = ['CLUSTER', 'RESOURCE', 'NAMESPACE', 'NAME', ...(removals.some(describeEffect) ? ['NOTE'] : [])];
      const rows = removals.map((each) =>
        [each.cluster, typeKey(each), each.namespace, each.name, describeEffect(each)].slice(0, header.length),
      );
      process.stdout.write(table(header, rows));
    }
    const amount = count(removals.length, 'removal');
    const offered = removals.length > 0 && !flags.dryRun;
    const released = offered && (flags.yes === true || !asTable || (await agrees(`Release ${amount}?`)));
    if (released) await release(servers.wds, approval);
    if (flags.output !== 'table') printData(flags.output, { policy: name, released, removals, remaining });
    else if (removals.length === 0) printLines([`Policy ${name} holds no removal.`]);
    else printLines([released ? `Released ${amount} of policy ${name}.` : 'Nothing is released.']);
    if (remaining > 0) warn(`${remaining} more do not fit in one approval. Approve again when these have gone.`);
    return offered && !released ? 1 : 0;
  });
}

/** A script has already agreed, by running the command. */
async function agrees(question: string): Promise<boolean> {
  if (!process.stdin.isTTY) return true;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question(`${question} [y/N] `).catch(() => '');
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}
