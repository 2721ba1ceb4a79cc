import type { Option } from 'commander';
import type { ControllerOptions } from '../cluster/controller.js';
import type { BindAddress } from '../cluster/http/listeners.js';
import { DEFAULTS } from '../src/model/settings.js';
import {
  booleanFlag,
  countFlag,
  durationFlag,
  flag,
  parseApiGroups,
  parseBindAddress,
  parseList,
  parseWholeNumber,
} from './flags.js';
import { optionalSource, serverFlags, type ServerFlags } from './hub-flags.js';
import { resourcesFlags, resourcesOptions, type ResourcesFlags } from './resources-flags.js';
import { webhookFlags, webhookOptions, type WebhookFlags } from './webhook-flags.js';

export const INSPECT_PORT = 8082;

export interface RunFlags extends ServerFlags, ResourcesFlags, WebhookFlags {
  holdRemovals?: boolean;
  adopt?: boolean;
  controllers: readonly string[];
  maxSizeWrapped: number;
  maxNumWrapped: number;
  resyncPeriod?: number;
  readinessProbeInterval?: number;
  maxNumRequeues?: number;
  numThreads?: number;
  healthProbeBindAddress: BindAddress | 'off';
  metricsBindAddress: BindAddress | 'off';
  inspectBindAddress: BindAddress | 'off';
  inspectToken?: string;
  replicaId?: string;
  redisUrl?: string;
  redisPassword?: string;
  redisCaFile?: string;
  leaseDuration?: number;
  leaseRenewInterval?: number;
  auditLog?: string;
  logLevel: string;
}

export function runFlags(): Option[] {
  return [
    ...serverFlags(),
    flag('--wds-name <name>', 'tells this WDS from others that share the ITS').default(DEFAULTS.wdsName),
    flag('--api-groups <list>', 'watch only these groups, such as core,apps', parseApiGroups),
    flag('--restrict-to-namespace <name>', 'read workloads in this namespace alone; what came from others stays'),
    booleanFlag('--hold-removals', 'remove nothing from any cluster'),
    booleanFlag('--adopt', 'take over ManifestWorks that another hub wrote under this WDS name'),
    flag('--controllers <list>', 'the stages to run; resources and addons are off until named', parseList).default(
      DEFAULTS.controllers,
      DEFAULTS.controllers.join(','),
    ),
    flag(
      '--max-size-wrapped <bytes>',
      'most bytes of objects in one ManifestWork; can only be lowered',
      parseWholeNumber,
    ).default(DEFAULTS.maxSizeWrapped),
    countFlag('--max-num-wrapped', 'most objects in one ManifestWork').default(DEFAULTS.maxNumWrapped),
    durationFlag('--resync-period', 'time between fresh lists of everything (default: 0s, for never)'),
    durationFlag('--readiness-probe-interval', 'time between probes of a direct member (default: 10s)'),
    countFlag('--max-num-requeues', 'failed retries before a write stalls (default: no limit)'),
    countFlag('--num-threads', 'most writes in flight to each server (default: no limit)'),
    ...resourcesFlags(),
    flag('--replica-id <id>', "this replica's name; without it, the host name and process id"),
    flag('--redis-url <url>', 'share the work with other replicas: redis://, rediss:// or redis+sentinel://'),
    flag('--redis-password <password>', "overrides the URL's; best given as the variable"),
    flag('--redis-ca-file <file>', "certificates to trust for rediss://, in place of the system's"),
    durationFlag('--lease-duration', 'how long a silent replica keeps its shards (default: 3s)'),
    durationFlag('--lease-renew-interval', 'time between heartbeats (default: 500ms)'),
    addressFlag('--health-probe-bind-address', '/healthz and /readyz', 8081),
    addressFlag('--metrics-bind-address', '/metrics', 8080),
    addressFlag('--inspect-bind-address', 'inspection', INSPECT_PORT),
    flag('--inspect-token <token>', 'require this bearer token for inspection; needed on any address but loopback'),
    ...webhookFlags(),
    flag('--audit-log <file>', 'append a JSON line for each addition and removal; - for stdout'),
    flag('--log-level <level>', 'the least severe level to log')
      .choices(['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'])
      .default('info'),
  ];
}

function addressFlag(name: string, paths: string, port: number): Option {
  const host = '127.0.0.1';
  return flag(`${name} <host:port>`, `where to serve ${paths}; 0 for nowhere`, parseBindAddress).default(
    { host, port, isDefault: true } satisfies BindAddress,
    `${host}:${port}`,
  );
}

export function controllerOptions(flags: RunFlags): ControllerOptions {
  const { wdsKubeconfig, wdsContext, itsKubeconfig, itsContext } = flags;
  return {
    wds: { path: wdsKubeconfig, context: wdsContext },
    its: optionalSource(itsKubeconfig, itsContext, wdsKubeconfig),
    wdsName: flags.wdsName,
    apiGroups: flags.apiGroups === 'all' ? undefined : flags.apiGroups,
    // The controller checks the names.
    controllers: flags.controllers as ControllerOptions['controllers'],
    holdRemovals: flags.holdRemovals,
    adopt: flags.adopt,
    maxSizeWrapped: flags.maxSizeWrapped,
    maxNumWrapped: flags.maxNumWrapped,
    restrictToNamespace: flags.restrictToNamespace,
    resyncPeriodMs: flags.resyncPeriod,
    readinessProbeIntervalMs: flags.readinessProbeInterval,
    maxNumRequeues: flags.maxNumRequeues,
    numThreads: flags.numThreads,
    resources: resourcesOptions(flags, wdsKubeconfig),
    webhooks: webhookOptions(flags),
    auditLog: flags.auditLog || undefined,
    replicaId: flags.replicaId,
    redisUrl: flags.redisUrl || undefined,
    redisPassword: flags.redisPassword || undefined,
    redisCaFile: flags.redisCaFile || undefined,
    leaseMs: flags.leaseDuration,
    renewMs: flags.leaseRenewInterval,
  };
}
