import type { Metadata } from '../../api/object.js';
import type { TransportReport } from '../../model/resolution.js';
import { mergeDirty, type SelectionMessage } from '../../stages/select/selection.js';

/** All that can happen to a policy's actor. */
export type PolicyMessage =
  | SelectionMessage
  | { readonly type: 'bindingChanged'; readonly before: Metadata | undefined; readonly after: Metadata | undefined }
  | { readonly type: 'annotationsChanged' }
  /** Something that only its status or its finalizer depends on has changed. */
  | { readonly type: 'statusInputChanged' }
  | { readonly type: 'transportReported'; readonly report: TransportReport }
  /** Its transport actor has started or restarted, and needs the whole decision. */
  | { readonly type: 'transportStarted' };

export function mergePolicyMessages(earlier: PolicyMessage, later: PolicyMessage): PolicyMessage {
  if (earlier.type === 'objectChanged' && later.type === 'objectChanged')
    return { ...later, ...mergeDirty(earlier, later) };
  if (earlier.type === 'bindingChanged' && later.type === 'bindingChanged') return { ...later, before: earlier.before };
  return later;
}

export function isPolicyChange(message: PolicyMessage): boolean {
  if (message.type === 'bindingChanged') return message.before?.generation !== message.after?.generation;
  return !['statusInputChanged', 'transportReported', 'transportStarted'].includes(message.type);
}
