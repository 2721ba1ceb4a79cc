// Parses and checks one expression, and puts the meter into its loops.
import type { CelInput, CelValue, parse } from '@bufbuild/cel';
import { messageOf } from '../../kube/errors.js';
import { sum } from '../../util/collections.js';
import { isRecord } from '../../util/json.js';
import { quote } from '../../util/text.js';
import { spend } from './budget.js';
import { APPEND, environment, LOOP_START, LOOP_TURN } from './environment.js';
import { cel } from './library.js';

type Parsed = ReturnType<typeof parse>;
type Node = NonNullable<Parsed['expr']>;
type Kind<Case> = Extract<Node['exprKind'], { case: Case }>['value'];

/** The variables that an expression may name, with their fields where those are fixed. */
export type Declarations = ReadonlyMap<string, readonly string[] | undefined>;
type Variables = Record<string, CelInput>;

const MAX_LENGTH = 2048;
const MAX_DEPTH = 64;
/** The parser's time grows with the square of a run of white space. */
const LONG_GAP = /\s{129}/;
/** It does the same with open brackets. */
const MAX_OPEN_BRACKETS = 32;
/** Comments, raw strings and strings are matched only to step over the brackets in them. */
const BRACKET = /\/\/.*|r("{3}|'{3}|"|')[^]*?\1|("{3}|'{3}|"|')(?:\\[^]|[^\\])*?\2|[()[\]{}]/gi;
const TYPES = new Set(['int', 'uint', 'double', 'bool', 'string', 'bytes', 'list', 'map', 'null_type', 'type']);
const TIME_TYPES = /^google\.protobuf\.(Timestamp|Duration)$/;
/** The library evaluates these itself, so its table of functions lacks them. */
const CONTROL_OPERATORS = new Set(['_[_]', '_?_:_', '_&&_', '_||_', '@not_strictly_false']);
const MACROS = new Set(['has', 'all', 'exists', 'exists_one', 'existsOne', 'map', 'filter']);

export class Expression {
  readsObject = false;
  private readonly positions: Record<string, number>;
  private readonly steps: number;
  private readonly run: (variables: Variables) => unknown;

  /** Throws an error that begins with the line and column of the first mistake. */
  constructor(
    readonly text: string,
    private readonly declared: Declarations,
  ) {
    const { expr, sourceInfo } = this.parse();
    if (!expr) throw this.mistake(0, 'it is empty. Write an expression');
    this.positions = sourceInfo?.positions ?? {};
    this.steps = this.prepare(expr, [], 1);
    this.run = cel().plan(environment(), expr);
  }

  /** Throws what went wrong. Must be called within a budget. */
  evaluate(variables: Variables): CelValue {
    spend(this.steps);
    const result = this.run(variables);
    // `||` and `&&` can swallow the meter's error.
    spend(0);
    if (cel().isCelError(result)) throw result;
    return result as CelValue;
  }

  private parse(): Parsed {
    const { text } = this;
    if (text.length > MAX_LENGTH)
      throw this.mistake(MAX_LENGTH, `it is over ${MAX_LENGTH} characters long. Shorten it`);
    if (text.trim() === '') throw this.mistake(0, 'it is empty. Write an expression');
    const gap = text.search(LONG_GAP);
    if (gap >= 0) throw this.mistake(gap, 'over 128 white-space characters follow one another. Remove some');
    this.checkBrackets();
    try {
      // The parser wants a line break after a comment.
      return cel().parse(`${text}\n`);
    } catch (error) {
      if (error instanceof RangeError && error.message.includes('stack')) throw this.tooDeep(0);
      const { location, rawMessage } = error as { location?: unknown; rawMessage?: string };
      const offset = isRecord(location) && isRecord(location.start) ? Number(location.start.offset) : 0;
      throw this.mistake(offset, `syntax error: ${rawMessage ?? messageOf(error)}`);
    }
  }

  private checkBrackets(): void {
    let open = 0;
    for (const { 0: token, index } of this.text.matchAll(BRACKET)) {
      if ('([{'.includes(token)) open++;
      if (')]}'.includes(token)) open--;
      if (open > MAX_OPEN_BRACKETS)
        throw this.mistake(index, `over ${MAX_OPEN_BRACKETS} brackets are open. Simplify it`);
    }
  }

  /** Checks a subtree and meters its loops. Returns the steps of one pass through it. */
  private prepare(node: Node | undefined, locals: readonly string[], depth: number): number {
    if (!node) return 0;
    if (depth > MAX_DEPTH) throw this.tooDeep(this.offsetOf(node));
    const within = (children: readonly (Node | undefined)[]): number =>
      1 + sum(children, (child) => this.prepare(child, locals, depth + 1));
    const { exprKind: kind } = node;
    switch (kind.case) {
      case 'identExpr':
        this.checkVariable(node, kind.value.name, locals);
        return 1;
      case 'selectExpr':
        if (TIME_TYPES.test(dottedName(node))) return 1;
        this.checkField(node, kind.value, locals);
        return within([kind.value.operand]);
      case 'callExpr':
        this.checkCall(node, kind.value);
        return within([kind.value.target, ...kind.value.args]);
      case 'listExpr':
        return within(kind.value.elements);
      case 'structExpr':
        if (kind.value.messageName) throw this.mistake(this.offsetOf(node), 'messages cannot be built. Use a map');
        return within(
          kind.value.entries.flatMap(({ keyKind, value }) => [
            keyKind.case === 'mapKey' ? keyKind.value : undefined,
            value,
          ]),
        );
      case 'comprehensionExpr':
        return within([kind.value.iterRange, kind.value.accuInit]) + this.prepareLoop(node, kind.value, locals, depth);
      default:
        return 1;
    }
  }

  private prepareLoop(node: Node, loop: Kind<'comprehensionExpr'>, locals: readonly string[], depth: number): number {
    const inner = [...locals, loop.iterVar, loop.accuVar];
    const turn = sum([loop.loopCondition, loop.loopStep], (part) => this.prepare(part, inner, depth + 1));
    const constantKind = { case: 'int64Value', value: BigInt(turn) } as const;
    const constant = { $typeName: 'cel.expr.Constant', constantKind } as const;
    const steps: Node = { ...node, exprKind: { case: 'constExpr', value: constant } };
    if (loop.accuInit?.exprKind.case === 'listExpr') appendInPlace(loop.loopStep);
    loop.iterRange &&= callTo(LOOP_START, node, [loop.iterRange]);
    // An error ends a loop only if its condition gives it.
    loop.loopCondition &&= callTo(LOOP_TURN, node, [steps, loop.loopCondition]);
    return turn;
  }

  private checkVariable(node: Node, name: string, locals: readonly string[]): void {
    if (locals.includes(name) || TYPES.has(name)) return;
    if (name === 'obj') this.readsObject = true;
    if (this.declared.has(name)) return;
    const advice = `Use ${this.declared.size > 1 ? 'one of ' : ''}${[...this.declared.keys()].join(', ')}`;
    throw this.mistake(this.offsetOf(node), `unknown variable ${quote(name)}. ${advice}`);
  }

  private checkField(node: Node, { operand, field }: Kind<'selectExpr'>, locals: readonly string[]): void {
    const name = dottedName(operand);
    const known = locals.includes(name) ? undefined : this.declared.get(name);
    if (known === undefined || known.includes(field)) return;
    const advice = `Use ${known.map((each) => `${name}.${each}`).join(' or ')}`;
    throw this.mistake(this.offsetOf(node), `${name} has no field ${quote(field)}. ${advice}`);
  }

  private checkCall(node: Node, call: Kind<'callExpr'>): void {
    if (CONTROL_OPERATORS.has(call.function)) return;
    const { funcs } = environment();
    const qualified = `${dottedName(call.target)}.${call.function}`;
    if (funcs.find(qualified)) Object.assign(call, { function: qualified, target: undefined });
    const overloads = [...(funcs.find(call.function) ?? [])];
    if (overloads.some((each) => !each.target === !call.target && each.arguments.length === call.args.length)) return;
    const isKnown = overloads.length > 0 || MACROS.has(call.function);
    const problem = isKnown
      ? `${quote(call.function)} cannot be called in this form. Check its arguments`
      : `unknown function ${quote(call.function)}. Use CEL's standard functions or its strings extension`;
    throw this.mistake(this.offsetOf(node), problem);
  }

  /** The parser counts the white space before a token as part of it. */
  private offsetOf(node: Node): number {
    const offset = this.positions[String(node.id)] ?? 0;
    return offset + Math.max(0, this.text.slice(offset).search(/\S/));
  }

  private tooDeep(offset: number): Error {
    return this.mistake(offset, `it is nested more than ${MAX_DEPTH} deep. Simplify it`);
  }

  private mistake(offset: number, problem: string): Error {
    const lines = this.text.slice(0, offset).split('\n');
    return new Error(`line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}: ${problem}`);
  }
}

/** Such as `a.b.c`, or "" for anything but names and dots. */
function dottedName(node: Node | undefined): string {
  const kind = node?.exprKind;
  if (kind?.case === 'identExpr') return kind.value.name;
  const start = kind?.case === 'selectExpr' ? dottedName(kind.value.operand) : '';
  return start && kind?.case === 'selectExpr' ? `${start}.${kind.value.field}` : '';
}

/** The step of map() or filter() is `result + [item]`, perhaps as the first branch of a test. */
function appendInPlace(step: Node | undefined): void {
  if (step?.exprKind.case !== 'callExpr') return;
  const call = step.exprKind.value;
  if (call.function === '_+_') call.function = APPEND;
  else appendInPlace(call.args[1]);
}

function callTo(name: string, at: Node, args: Node[]): Node {
  return { ...at, exprKind: { case: 'callExpr', value: { $typeName: 'cel.expr.Expr.Call', function: name, args } } };
}
