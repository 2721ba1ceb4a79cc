import { pathText } from '../transform-paths.js';

/** A place in an Override, or in an object. */
export type Position = readonly (string | number)[];

/** Takes what is wrong with a place in an Override. */
export interface Findings {
  error(at: Position, message: string): void;
  warning(at: Position, message: string): void;
}

/** Why a rule cannot be applied to one object. The message never quotes a value of that object, which may be secret. */
export class RuleError extends Error {
  constructor(
    /** Within the rule. */
    readonly at: Position,
    message: string,
  ) {
    super(message);
  }
}

export function positionText(at: Position): string {
  return pathText(at).replace(/^\$\.?/, '');
}
