import { digest } from '../../util/text.js';

const MAX_LABEL_VALUE = 63;

/** A Binding's name as a label value. Longer names keep their start and gain a hash, so that they still differ. */
export function shortName(binding: string): string {
  if (binding.length <= MAX_LABEL_VALUE) return binding;
  return `${binding.slice(0, 46).replace(/[-.]+$/, '')}-${digest(binding, 16)}`;
}

export function numberedWorkName(binding: string, wdsName: string, number: number): string {
  return `${shortName(binding)}-${wdsName}-${number}`;
}

/** KubeStellar's name for a work of one object. A number is added only while that name is taken. */
export function singleWorkName(bindingUid: string, wdsName: string, objectUid: string, number: number): string {
  return `${bindingUid}-${wdsName}-${objectUid}${number === 0 ? '' : `-${number}`}`;
}

export function workKey(cluster: string, name: string): string {
  return `${cluster}/${name}`;
}

/** A short hash that stands for a key in annotations, such as `bindery.dev/removing`. */
export function markOf(key: string): string {
  return digest(key, 8);
}
