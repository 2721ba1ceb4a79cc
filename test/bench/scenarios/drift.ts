import assert from 'node:assert/strict';
import { eventually } from '../../support/api.js';
import { configMapsIn, Hub } from '../hub.js';
import { Observer } from '../observer.js';
import { deadlineRow } from '../report.js';
import { interleave, type Scenario } from '../scenario.js';
import { Workload } from '../workload.js';

const LIMIT_MS = 1_000;
const QUIET_MS = 100;

export const drift: Scenario = (sandbox, options) =>
  Hub.run(sandbox, 'hub', async (hub) => {
    const member = await hub.addMember(sandbox);
    // An object for each sample, since Bindery backs off from one that keeps changing.
    const workload = await Workload.deliver(hub, 'bench', 2 * (options.warmUp + options.samples));
    const untouched = await hub.api.list(workload.objectsPath);
    const observer = await Observer.start(member, workload.objectsPath);

    async function repairMs(harm: 'edit' | 'deletion'): Promise<number> {
      const { metadata, data } = untouched.pop();
      const path = `${configMapsIn(workload.name)}/${metadata.name}`;
      await observer.quietFor(QUIET_MS);
      // The event of a deletion holds the right data too.
      const repaired = observer.next(harm === 'edit' ? data.value : '"type":"ADDED"');
      const startedAt = performance.now();
      const sent = harm === 'edit' ? member.api.patch(path, { data: { value: 'drifted' } }) : member.api.delete(path);
      const [{ object, at }] = await Promise.all([repaired, sent]);
      assert.deepEqual([object.metadata.name, object.data], [metadata.name, data]);
      return at - startedAt;
    }

    const [edits, deletions] = await interleave(
      options,
      () => repairMs('edit'),
      () => repairMs('deletion'),
    );
    await eventually(() => workload.verify());
    return [
      deadlineRow('Repair of an edit on a member', edits, LIMIT_MS),
      deadlineRow('Repair of a deletion on a member', deletions, LIMIT_MS),
    ];
  });
