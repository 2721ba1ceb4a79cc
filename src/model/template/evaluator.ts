import { TemplateError, type Budget } from './budget.js';
import { callFunction } from './functions.js';
import { parse } from './parser.js';
import { plain } from './printf.js';
import { Scope, type Branch, type Command, type Node, type Pipeline, type Template, type Term } from './syntax.js';
import { Byte, fromBytes, integerOf, isData, isTrue, typeOf, type Data, type Value } from './values.js';

type Jump = 'break' | 'continue' | undefined;

/** Runs a template as Go's text/template would with `missingkey=error`. Throws a TemplateError. */
export function render(source: string, data: Data, budget: Budget): string {
  const template = parse(source, budget);
  const evaluator = new Evaluator(template.definitions, budget);
  evaluator.list(template.body, data, Scope.root(data));
  return fromBytes(evaluator.output);
}

class Evaluator {
  output = '';

  constructor(
    private readonly definitions: Template['definitions'],
    private readonly budget: Budget,
  ) {}

  list(nodes: readonly Node[], dot: Value, scope: Scope): Jump {
    for (const node of nodes) {
      this.budget.step();
      const jump = this.node(node, dot, scope);
      if (jump) return jump;
    }
    return undefined;
  }

  private node(node: Node, dot: Value, scope: Scope): Jump {
    switch (node.type) {
      case 'text':
        this.write(node.bytes);
        return undefined;
      case 'action': {
        const value = this.pipeline(node.pipeline, dot, scope);
        if (node.pipeline.variables.length === 0) this.write(value === null ? '<no value>' : plain(value));
        return undefined;
      }
      case 'template': {
        const body = this.definitions.get(node.name);
        if (body === undefined) throw new TemplateError('there is no such template', node.name);
        const value = node.pipeline ? this.pipeline(node.pipeline, dot, scope) : null;
        return this.budget.nested(() => this.list(body, value, Scope.root(value)));
      }
      case 'break':
      case 'continue':
        return node.type;
      default:
        return this.budget.nested(() => this.branch(node, dot, new Scope(scope)));
    }
  }

  private write(bytes: string): void {
    this.budget.write(bytes.length);
    this.output += bytes;
  }

  private branch({ type, pipeline, body, otherwise }: Branch, dot: Value, scope: Scope): Jump {
    const value = this.pipeline(pipeline, dot, scope);
    if (type !== 'range') {
      return isTrue(value) ? this.list(body, type === 'with' ? value : dot, scope) : this.list(otherwise, dot, scope);
    }
    const { variables } = pipeline;
    let empty = true;
    for (const [key, item] of itemsOf(value, variables.length)) {
      this.budget.step();
      empty = false;
      variables.forEach((name, index) => scope.declaring(name).set(name, index < variables.length - 1 ? key : item));
      if (this.list(body, item, new Scope(scope)) === 'break') break;
    }
    // In Go, a break in the else part ends this range and not the one around it.
    return empty && this.list(otherwise, dot, scope) === 'continue' ? 'continue' : undefined;
  }

  private pipeline({ variables, assigns, commands }: Pipeline, dot: Value, scope: Scope): Value {
    let piped: Value[] = [];
    for (const command of commands) piped = [this.command(command, piped, dot, scope)];
    const [value = null] = piped;
    for (const name of variables) (assigns ? scope.declaring(name) : scope.variables).set(name, value);
    return value;
  }

  private command([head, ...terms]: Command, piped: Value[], dot: Value, scope: Scope): Value {
    if (head.type !== 'function') {
      if (terms.length + piped.length > 0) throw new TemplateError('only a function takes arguments');
      if (head.type === 'constant' && head.value === null) throw new TemplateError('nil is not a command');
      return this.term(head, dot, scope);
    }
    const given = [...terms, ...piped.map((value): Term => ({ type: 'constant', value }))];
    const args = given.map((term) => () => this.charged(this.term(term, dot, scope)));
    const result = callFunction(head.name, args, this.budget);
    // `and` and `or` may leave arguments unread, and those count too.
    this.budget.step(given.length);
    return this.charged(result);
  }

  private charged(value: Value): Value {
    if (typeof value === 'string') this.budget.step(value.length);
    return value;
  }

  private term(term: Term, dot: Value, scope: Scope): Value {
    this.budget.step();
    switch (term.type) {
      case 'constant':
        return term.value;
      case 'dot':
        return dot;
      case 'variable':
        return scope.declaring(term.name).get(term.name) ?? null;
      case 'function':
        return this.command([term], [], dot, scope);
      case 'group':
        return this.budget.nested(() => this.pipeline(term.pipeline, dot, scope));
      case 'fields':
        return term.names.reduce(fieldOf, this.term(term.of, dot, scope));
    }
  }
}

function fieldOf(value: Value, name: string): Value {
  if (!isData(value)) throw new TemplateError(`a value of type ${typeOf(value)} has no such field`, name);
  const found = value.get(name);
  if (found === undefined) throw new TemplateError('the cluster has no such property', name);
  return found;
}

function* itemsOf(value: Value, variables: number): Generator<readonly [Value, Value]> {
  if (value === null) return;
  if (isData(value)) return yield* value.entries();
  const count = integerOf(value);
  if (count === undefined) throw new TemplateError(`cannot range over a value of type ${typeOf(value)}`);
  if (variables > 1) throw new TemplateError('a range over an integer takes one variable');
  for (let index = 0n; index < count; index += 1n) yield [index, value instanceof Byte ? new Byte(index) : index];
}
