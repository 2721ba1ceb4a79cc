import type { Metadata } from './object.js';

const FLUX = 'kustomize.toolkit.fluxcd.io/';
// Argo CD asks a person before it deletes under `confirm`, and Bindery has nobody to ask.
const ARGO_OPTION = /(?:^|,)\s*(?:Prune|Delete)=(?:false|confirm)\s*(?:,|$)/i;

/** Flux prunes nothing that has one of these, as a label or as an annotation. */
const FLUX_MARKS: Readonly<Record<string, RegExp>> = {
  [`${FLUX}prune`]: /^disabled$/i,
  [`${FLUX}reconcile`]: /^disabled$/i,
};

const LABELS = Object.entries(FLUX_MARKS);
const ANNOTATIONS = Object.entries({
  ...FLUX_MARKS,
  'helm.sh/resource-policy': /^\s*keep\s*$/i,
  'resources.gardener.cloud/keep-object': /^(?:1|t|true)$/i,
  'argocd.argoproj.io/sync-options': ARGO_OPTION,
});

/** Where in `metadata` each mark may be. */
export const KEEP_MARKS: readonly (readonly string[])[] = [
  ...ANNOTATIONS.map(([key]) => ['annotations', key]),
  ...LABELS.map(([key]) => ['labels', key]),
];

/** Whether the object asks not to be deleted, in the way of Helm, Gardener, Argo CD or Flux. */
export function isMarkedToKeep(metadata: Pick<Metadata, 'labels' | 'annotations'> | undefined): boolean {
  return hasAny(metadata?.annotations, ANNOTATIONS) || hasAny(metadata?.labels, LABELS);
}

function hasAny(values: Metadata['annotations'], marks: readonly [string, RegExp][]): boolean {
  return Boolean(values) && marks.some(([key, pattern]) => pattern.test(values?.[key] ?? ''));
}
