import { TemplateError } from './budget.js';
import type { Value } from './values.js';

export type Term =
  | { readonly type: 'constant'; readonly value: Value }
  | { readonly type: 'dot' }
  | { readonly type: 'variable' | 'function'; readonly name: string }
  | { readonly type: 'group'; readonly pipeline: Pipeline }
  | { readonly type: 'fields'; readonly of: Term; readonly names: readonly string[] };

export type Command = readonly [Term, ...Term[]];

export interface Pipeline {
  readonly variables: readonly string[];
  /** `=` rather than `:=`. */
  readonly assigns: boolean;
  readonly commands: readonly Command[];
}

export interface Branch {
  readonly type: 'if' | 'with' | 'range';
  readonly pipeline: Pipeline;
  readonly body: readonly Node[];
  readonly otherwise: readonly Node[];
}

export type Node =
  | Branch
  | { readonly type: 'text'; readonly bytes: string }
  | { readonly type: 'action'; readonly pipeline: Pipeline }
  | { readonly type: 'template'; readonly name: string; readonly pipeline: Pipeline | undefined }
  | { readonly type: 'break' | 'continue' };

export interface Template {
  readonly body: readonly Node[];
  readonly definitions: ReadonlyMap<string, readonly Node[]>;
}

/** The variables of one block, and through it those of the blocks around it. */
export class Scope {
  readonly variables = new Map<string, Value>();

  constructor(private readonly outer?: Scope) {}

  static root(dot: Value): Scope {
    const scope = new Scope();
    scope.variables.set('$', dot);
    return scope;
  }

  /** The variables of the nearest block that declares this one. */
  declaring(name: string): Map<string, Value> {
    if (this.variables.has(name)) return this.variables;
    if (this.outer === undefined) throw new TemplateError('undefined variable', name);
    return this.outer.declaring(name);
  }
}
