import { CLUSTER, Hub } from '../hub.js';
import { applyWorks } from '../interop/agent.js';
import { compareBindings } from '../interop/bindings.js';
import { create, TYPES } from '../interop/objects.js';
import { PullMember } from '../interop/pull-member.js';
import { takeOver } from '../interop/takeover.js';
import { deliverBindings } from '../interop/transport.js';
import type { Row } from '../report.js';
import type { Scenario } from '../scenario.js';

const notRun = (what: string): Row[] => [{ what, measured: '', target: '0' }];

/** Bindery beside the real KubeStellar and OCM. Nothing here is timed. */
export const interop: Scenario = async (sandbox, options) => {
  const { kubestellarManager: manager, kubestellarTransport: transport, ocmWork } = options;
  let compared = notRun("Unexplained differences from KubeStellar's Bindings");
  let delivered = notRun("Faults as KubeStellar's transport delivers Bindery's Bindings");
  let applied = notRun("Objects made again as OCM's agent applies Bindery's works");
  let takenOver = notRun('Objects made again by taking over from KubeStellar');
  if (manager) compared = await compareBindings(sandbox, manager);
  if (transport || ocmWork) {
    await Hub.run(sandbox, 'hub', async (hub) => {
      // OCM's hub would make the mailbox.
      await create(hub.api, { type: TYPES.namespace, name: CLUSTER });
      if (transport) delivered = await deliverBindings(hub, transport);
      if (!ocmWork) return;
      await PullMember.run(sandbox, hub, ocmWork, async (member) => {
        applied = await applyWorks(hub, member);
        if (manager && transport) takenOver = await takeOver(hub, member, { manager, transport });
      });
    });
  }
  return [...compared, ...delivered, ...applied, ...takenOver];
};
