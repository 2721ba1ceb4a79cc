import type { Logger } from 'pino';
import type { KubeClient } from '../kube/client.js';
import type { Gates } from '../model/gates.js';
import type { Settings } from '../model/settings.js';
import type { Telemetry } from '../runtime/telemetry/telemetry.js';
import type { Verifier } from '../verify/verifier.js';

/** What the root has to give. A controller picks what it uses, and names its own view of the caches. */
export interface Services {
  readonly wds: KubeClient;
  readonly its: KubeClient;
  readonly settings: Settings;
  /** The UID of the WDS's `kube-system`, which marks this hub's works. */
  readonly identity: string;
  /** Marks what is applied to members. It is the ITS's, since every WDS that shares the ITS serves them alike. */
  readonly itsIdentity: string;
  readonly log: Logger;
  readonly telemetry: Telemetry;
  readonly verifier: Verifier;
  readonly gates: Gates;
}
