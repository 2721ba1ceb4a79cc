// The labels, annotations and finalizers of delivery and status return. They are stored, so none may change meaning.

export const POLICY_FINALIZER = 'bindingpolicy.kubestellar.io/kscontroller';
export const BINDING_FINALIZER = 'transport.kubestellar.io/object-cleanup';
export const WORK_FINALIZER = 'cluster.open-cluster-management.io/manifest-work-cleanup';
export const REGISTRATION_FINALIZER = 'bindery.dev/registration';
export const MEMBER_FINALIZER = 'bindery.dev/member';

export const BINDING_LABEL = 'transport.kubestellar.io/originOwnerReferenceBindingKey';
export const WDS_LABEL = 'transport.kubestellar.io/originWdsName';
/** On a work and its WorkStatuses: the shard of its policy, so that a replica can watch only its own. */
export const SHARD_LABEL = 'bindery.dev/shard';
export const BINDING_GENERATION = 'transport.kubestellar.io/originOwnerReferenceBindingGeneration';

export const OWN_PREFIX = 'bindery.dev/';

// Set by users.
export const EXPAND_TEMPLATES = 'control.kubestellar.io/expand-templates';
export const KEEP_DATA = 'bindery.dev/keep-data';
export const RELEASE_REMOVALS = 'bindery.dev/release-removals';
export const MAX_REMOVALS = 'bindery.dev/max-removals';
export const APPROVED_REMOVALS = 'bindery.dev/approved-removals';
export const SUSPEND = 'bindery.dev/suspend';
export const ON_DELETE = 'bindery.dev/on-delete';
export const DRIFT = 'bindery.dev/drift';
export const IGNORE_FIELDS = 'bindery.dev/ignore-fields';
export const RECREATE = 'bindery.dev/recreate';
export const OVERRIDES_ANNOTATION = 'bindery.dev/overrides';
export const DEPENDENCIES_ANNOTATION = 'bindery.dev/dependencies';
export const ROLLOUT_ANNOTATION = 'bindery.dev/rollout';
export const PRIORITY = 'bindery.dev/priority';
export const WAIT_FOR_RESTORE = 'bindery.dev/wait-for-restore';
export const DELIVERY = 'bindery.dev/delivery';
export const FOLLOW = 'bindery.dev/follow';
export const RESTART_ON_CHANGE = 'bindery.dev/restart-on-change';
export const LEAVING = 'bindery.dev/leaving';

// Written by kubectl.
export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

// Written by Bindery.
export const HUB = 'bindery.dev/hub';
export const BINDING_NAME = 'bindery.dev/binding';
export const SOURCE = 'bindery.dev/source';
export const EPOCH = 'bindery.dev/epoch';
export const OBJECTS = 'bindery.dev/objects';
export const PARTS = 'bindery.dev/parts';
export const REMOVING = 'bindery.dev/removing';
export const REPORT = 'bindery.dev/report';
export const SUPERSEDED = 'bindery.dev/superseded';
export const OBSERVED = 'bindery.dev/observed';
export const SUBJECT = 'bindery.dev/subject';
export const HELD_REMOVALS = 'bindery.dev/held-removals';
export const REMOVALS = 'bindery.dev/removals';
export const NEW_RULES = 'bindery.dev/new-rules';
export const KEPT_IN = 'bindery.dev/kept-in';
export const FOLLOWED = 'bindery.dev/followed';
export const FORMER_REFERENCES = 'bindery.dev/former-references';
export const PROFILED = 'bindery.dev/profiled';
export const INHERITED = 'bindery.dev/inherited';
export const DEPENDENCY_DIGEST = 'bindery.dev/dependency-digest';
export const LEFT_DATA = 'bindery.dev/left-data';
export const RESTORED = 'bindery.dev/restored';
export const ADDON = 'bindery.dev/addon';
export const INVENTORY = 'bindery.dev/inventory';
export const MEMBER_UID = 'bindery.dev/member-uid';
export const TOPOLOGY = 'bindery.dev/topology';
export const RENEW_AFTER = 'bindery.dev/renew-after';
export const TOKEN_DURATION = 'bindery.dev/token-duration';

// Written on the objects of a direct member.
export const MANAGED_LABEL = ['bindery.dev/managed', 'true'] as const;
export const APPLIED = 'bindery.dev/applied';
export const ADOPTED = 'bindery.dev/adopted';
export const CREATED_BY = 'bindery.dev/created-by';
export const UNTRACKED = 'bindery.dev/untracked';
export const ACCOUNT_LABEL = 'bindery.dev/account';

// Written by status return.
export const SUBJECT_LABEL_PREFIX = 'status.kubestellar.io/';
export const COUNT_LABEL = 'kubestellar.io/executing-count';
export const SINGLETON_LABEL = 'managed-by.kubestellar.io/singletonstatus';
export const MULTI_LABEL = 'managed-by.kubestellar.io/multiwecstatus';

/** Bindery writes these on hub objects, so selecting by them or delivering them would cause a loop. */
export const STATUS_LABELS: readonly string[] = [COUNT_LABEL, SINGLETON_LABEL, MULTI_LABEL];

export const EXTENSIONS_ANNOTATION = 'bindery.dev/extensions';
