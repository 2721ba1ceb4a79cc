import type { Metadata } from '../../api/object.js';
import type { Settings } from '../settings.js';
import { owningPolicy } from './binding-spec.js';

/**
 * Where a name's desired state comes from. It is chosen once, by `--controllers`, and never by whether another
 * controller seems alive, so that all replicas agree on it.
 */
export interface DesiredSource {
  /** Whether Bindery writes and deletes the Bindings of policies. */
  readonly writesBindings: boolean;
  /** Which of `binding` and `transport` is off, if the other is on. Strategies need both. */
  readonly missingController?: 'binding' | 'transport';
  /** The policy, if it is Bindery's to resolve, and so to give a finalizer and a status. */
  managed<Policy>(policy: Policy | undefined): Policy | undefined;
  /** Whether the Binding says what is desired. If not, it only records what its policy selects. */
  isInput(binding: Metadata): boolean;
}

/** Bindery resolves the policies. Of the Bindings it follows only those that were written by hand. */
const FROM_POLICIES: DesiredSource = {
  writesBindings: true,
  managed: (policy) => policy,
  isInput: (binding) => owningPolicy(binding) === undefined,
};

/** Another controller resolves the policies, and Bindery follows the Bindings that it writes. */
const FROM_BINDINGS: DesiredSource = { writesBindings: false, managed: () => undefined, isInput: () => true };

export function desiredSourceFor({ controllers }: Pick<Settings, 'controllers'>): DesiredSource {
  const delivers = controllers.includes('transport');
  if (controllers.includes('binding'))
    return { ...FROM_POLICIES, ...(!delivers && { missingController: 'transport' }) };
  return { ...FROM_BINDINGS, ...(delivers && { missingController: 'binding' }) };
}
