import { Hub } from '../hub.js';
import { ratioRow } from '../report.js';
import { interleave, type Scenario } from '../scenario.js';
import { metered, type Run } from '../usage.js';
import { Workload } from '../workload.js';

const WHAT = 'against an earlier build';

/** What a policy that uses no option pays for the features that have come since. Each build has a hub of its own. */
export const earlier: Scenario = async (sandbox, options) => {
  if (options.earlier === undefined) return [{ what: `An edit to a member, ${WHAT}`, measured: '', target: '≤ 1.1x' }];
  const editor = async (hub: Hub, name: string) => {
    const { api } = await hub.addMember(sandbox, undefined, `${name}-member`);
    const workload = await Workload.deliver(hub, 'bench', 10);
    return () => metered([hub.api, api], hub.bindery, async () => (await workload.edit()).memberMs!);
  };
  const compare = async (presentHub: Hub, earlierHub: Hub) => {
    const [present, before] = await interleave(
      options,
      await editor(presentHub, 'present'),
      await editor(earlierHub, 'earlier'),
    );
    const row = (what: string, part: keyof Run, unit?: string) => {
      const of = (runs: Run[]) => runs.map((run) => run[part]);
      return ratioRow(`${what}, ${WHAT}`, of(present), of(before), '≤', 1.1, unit);
    };
    return [
      row('An edit to a member', 'ms'),
      row('CPU for that edit', 'cpuMs'),
      row('Requests for that edit', 'requests', 'requests'),
    ];
  };
  return Hub.run(sandbox, 'present', (presentHub) =>
    Hub.run(sandbox, 'earlier', (earlierHub) => compare(presentHub, earlierHub), [], options.earlier),
  );
};
