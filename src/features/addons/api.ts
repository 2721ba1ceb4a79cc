import type { StoredCondition } from '../../api/conditions.js';
import type { Metadata } from '../../api/object.js';
import type { LabelSelector } from '../../api/policy.js';
import { regularType } from '../../api/well-known.js';

const GROUP = 'core.gardener.cloud';

export const REGISTRATIONS = regularType(GROUP, 'v1beta1', 'ControllerRegistration');
export const DEPLOYMENTS = regularType(GROUP, 'v1', 'ControllerDeployment');
export const INSTALLATIONS = regularType(GROUP, 'v1beta1', 'ControllerInstallation');

/** The kind of an add-on that accompanies a workload. An add-on of any other kind serves that kind's objects. */
export const EXTENSION = 'Extension';
export const WORKERLESS = 'bindery.dev/workerless';

export const DEPLOYMENT_POLICIES = ['OnDemand', 'Always', 'AlwaysExceptNoShoots'] as const;
export const REMOVAL_PHASES = ['BeforeKubeAPIServer', 'AfterKubeAPIServer'] as const;
export const PHASES = [...REMOVAL_PHASES, 'AfterWorker'] as const;

export type DeploymentPolicy = (typeof DEPLOYMENT_POLICIES)[number];
export type Departure = 'delete' | 'migrate';

export interface Lifecycle {
  readonly reconcile: (typeof PHASES)[number];
  readonly delete: (typeof REMOVAL_PHASES)[number];
  readonly migrate: (typeof REMOVAL_PHASES)[number];
}

export interface Pair {
  readonly kind: string;
  readonly type: string;
}

export function pairKey({ kind, type }: Pair): string {
  return `${kind}/${type}`;
}

interface AddonStatus {
  readonly observedGeneration?: number;
  readonly errors?: readonly string[];
  readonly conditions?: readonly StoredCondition[];
}

export interface ResourceSpec extends Pair {
  readonly primary?: boolean;
  readonly globallyEnabled?: boolean;
  readonly autoEnable?: readonly string[];
  readonly clusterCompatibility?: readonly string[];
  readonly reconcileTimeout?: string;
  readonly lifecycle?: Partial<Lifecycle>;
  readonly workerlessSupported?: boolean;
}

export interface ControllerRegistration {
  readonly metadata: Metadata;
  readonly spec?: {
    readonly resources?: readonly ResourceSpec[];
    readonly deployment?: {
      readonly policy?: DeploymentPolicy;
      readonly seedSelector?: LabelSelector;
      readonly deploymentRefs?: readonly { readonly name: string }[];
    };
  };
  readonly status?: AddonStatus;
}

export interface OciRepository {
  readonly ref?: string;
  readonly repository?: string;
  readonly tag?: string;
  readonly digest?: string;
  readonly pullSecretRef?: { readonly name: string };
  readonly caBundleSecretRef?: { readonly name: string };
}

export interface ControllerDeployment {
  readonly metadata: Metadata;
  readonly helm?: {
    readonly rawChart?: string;
    readonly ociRepository?: OciRepository;
    readonly values?: Readonly<Record<string, unknown>>;
  };
}

export interface ControllerInstallation {
  readonly metadata: Metadata;
  readonly spec: {
    readonly registrationRef: Pick<Metadata, 'name'>;
    readonly seedRef: Pick<Metadata, 'name'>;
    readonly deploymentRef?: Pick<Metadata, 'name'>;
  };
  readonly status?: AddonStatus & { readonly providerStatus?: Readonly<Record<string, unknown>> };
}

/** What add-ons need to know of a ManagedCluster. */
export interface Seed {
  readonly name: string;
  readonly labels?: Readonly<Record<string, string>>;
  readonly annotations?: Readonly<Record<string, string>>;
  /** Such as `v1.34.2+k3s1`. */
  readonly kubernetesVersion?: string;
}
