import { Counter, Histogram, type Registry } from 'prom-client';
import type { KubeClient } from '../src/kube/client.js';
import type { AuditEntry, AuditLog } from '../src/runtime/telemetry/audit.js';
import type { EventRecorder, Notice } from '../src/runtime/telemetry/events.js';
import type { Stage, Telemetry } from '../src/runtime/telemetry/telemetry.js';

const STAGES: readonly Stage[] = ['resolve', 'wrap', 'apply', 'status'];
const ACTIONS: readonly AuditEntry['action'][] = ['add', 'remove', 'transfer', 'orphan'];
const ACTOR_KINDS = [
  ...['discovery', 'informer', 'policy', 'transport', 'transform', 'member', 'labeler'],
  ...['status', 'survey', 'statuscollector', 'resource', 'collector', 'envelope', 'kindprofile', 'override'],
  ...['rollout', 'revision'],
];
const ROLLOUT_STEPS = ['RolloutStarted', 'RolloutComplete', 'RolloutHalted', 'RollingBack', 'RolledBack'];
const BUCKETS_S = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60];

/** A running controller's telemetry. No label holds the name of a policy, a cluster or an object. */
export class Instruments implements Telemetry {
  private readonly stages: Histogram<'stage'>;
  private readonly requests: Counter<'server' | 'method' | 'code'>;
  private readonly restarts: Counter<'kind'>;
  private readonly deliveries: Counter<'action'>;
  private readonly rolloutSteps: Counter<'reason'>;
  private readonly matches: Counter;

  constructor(
    metrics: Registry,
    private readonly events: EventRecorder,
    private readonly auditLog: AuditLog | undefined,
  ) {
    const registers = [metrics];
    const counter = <Label extends string>(name: string, help: string, ...labelNames: Label[]): Counter<Label> =>
      new Counter({ name, help, labelNames, registers });
    this.stages = new Histogram({
      name: 'bindery_stage_duration_seconds',
      help: 'From hearing of a change to the end of the write that passes it on.',
      labelNames: ['stage'],
      buckets: BUCKETS_S,
      registers,
    });
    this.requests = counter('bindery_api_requests_total', 'Requests to API servers.', 'server', 'method', 'code');
    this.restarts = counter('bindery_actor_restarts_total', 'Crashes of actors.', 'kind');
    this.deliveries = counter('bindery_deliveries_total', 'Objects added to clusters, or let go.', 'action');
    this.rolloutSteps = counter(
      'bindery_rollout_steps_total',
      'Steps of rollouts, by the reason of their Event.',
      'reason',
    );
    this.matches = counter('bindery_objects_matched_total', 'Tests of an object against a policy that may select it.');
    // A series that is born at 1 shows no increase.
    for (const stage of STAGES) this.stages.zero({ stage });
    for (const action of ACTIONS) this.deliveries.inc({ action }, 0);
    for (const reason of ROLLOUT_STEPS) this.rolloutSteps.inc({ reason }, 0);
    for (const kind of ACTOR_KINDS) this.restarts.inc({ kind }, 0);
  }

  took(stage: Stage, since: number): void {
    this.stages.observe({ stage }, (performance.now() - since) / 1000);
  }

  meter(client: KubeClient, server: Parameters<Telemetry['meter']>[1]): void {
    client.onAnswer = (method, code) => this.requests.inc({ server, method, code });
  }

  matched(objects: number): void {
    this.matches.inc(objects);
  }

  restarted(kind: string): void {
    this.restarts.inc({ kind });
  }

  notify(notice: Notice): void {
    this.events.record(notice);
  }

  audit(entry: AuditEntry): void {
    if (entry.action === 'rollout') this.rolloutSteps.inc({ reason: entry.cause });
    else this.deliveries.inc({ action: entry.action });
    this.auditLog?.write(entry);
  }
}
