import type { Logger } from 'pino';
import { Caches } from '../cache/caches.js';
import type { KubeClient } from '../kube/client.js';
import type { Settings } from '../model/settings.js';
import { SILENT, type Telemetry } from '../runtime/telemetry/telemetry.js';
import { Verifier } from '../verify/verifier.js';

/** Transitional: every reader is being given a narrow view in its place. */
export class Hub extends Caches {
  readonly wds: KubeClient;
  readonly its: KubeClient;
  readonly settings: Settings;
  readonly identity: string;
  readonly itsIdentity: string;
  readonly log: Logger;
  readonly telemetry: Telemetry;
  readonly resolves: boolean;
  readonly transports: boolean;
  readonly verifier: Verifier;

  constructor(
    options: Pick<Hub, 'wds' | 'its' | 'settings' | 'identity' | 'itsIdentity' | 'catalog' | 'log'> & {
      telemetry?: Telemetry;
    },
  ) {
    super(options, options.catalog);
    ({
      wds: this.wds,
      its: this.its,
      settings: this.settings,
      identity: this.identity,
      itsIdentity: this.itsIdentity,
      log: this.log,
      telemetry: this.telemetry = SILENT,
    } = options);
    this.resolves = this.settings.controllers.includes('binding');
    this.transports = this.settings.controllers.includes('transport');
    this.verifier = new Verifier(options, this);
  }
}
