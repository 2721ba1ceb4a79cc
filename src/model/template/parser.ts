import { TemplateError, type Budget } from './budget.js';
import { isFunction } from './functions.js';
import { tokenise, type Token } from './lexer.js';
import { characterOf, numberOf, unquote } from './literals.js';
import { Scope, type Branch, type Command, type Node, type Pipeline, type Template, type Term } from './syntax.js';
import { fromBytes, toBytes, type Value } from './values.js';

const END: Token = { kind: 'end', text: '', spaced: false };
const CONSTANTS = new Map<string, Value>(Object.entries({ true: true, false: false, nil: null }));

interface Context {
  readonly scope: Scope;
  readonly inLoop: boolean;
  readonly atTop?: boolean;
}

export function parse(source: string, budget: Budget): Template {
  return new Parser(tokenise(source, budget), budget).template();
}

class Parser {
  private at = 0;
  private readonly definitions = new Map<string, readonly Node[]>();

  constructor(
    private readonly tokens: readonly Token[],
    private readonly budget: Budget,
  ) {}

  template(): Template {
    const body = this.list({ scope: Scope.root(null), inLoop: false, atTop: true });
    if (this.peek() !== END) throw unexpected(this.peek());
    return { body, definitions: this.definitions };
  }

  private peek(ahead = 0): Token {
    return this.tokens[this.at + ahead] ?? END;
  }

  private next(): Token {
    return this.tokens[this.at++] ?? END;
  }

  private sees(text: string, ahead = 0): boolean {
    const token = this.peek(ahead);
    return token.kind !== 'text' && token.text === text;
  }

  private take(text: string): boolean {
    if (!this.sees(text)) return false;
    this.at += 1;
    return true;
  }

  private expect(...texts: string[]): void {
    for (const text of texts) if (!this.take(text)) throw unexpected(this.peek());
  }

  /** Stops at the end of the text, or before the word `end` or `else`. */
  private list(context: Context): Node[] {
    const nodes: Node[] = [];
    while (this.peek() !== END) {
      const token = this.next();
      if (token.kind === 'text') nodes.push({ type: 'text', bytes: toBytes(token.text) });
      else if (this.sees('end') || this.sees('else')) break;
      else if (context.atTop && this.take('define')) this.define(this.name(), '}}');
      else nodes.push(this.action(context));
    }
    return nodes;
  }

  private action(context: Context): Node {
    for (const type of ['if', 'with', 'range'] as const) if (this.take(type)) return this.branch(type, context);
    for (const type of ['break', 'continue'] as const) {
      if (!this.take(type)) continue;
      if (!context.inLoop) throw new TemplateError('break or continue outside a range');
      this.expect('}}');
      return { type };
    }
    const isBlock = this.take('block');
    if (!isBlock && !this.take('template')) return { type: 'action', pipeline: this.pipeline(context.scope, '}}') };
    const name = this.name();
    const pipeline = !isBlock && this.take('}}') ? undefined : this.pipeline(context.scope, '}}');
    if (isBlock) this.define(name);
    return { type: 'template', name, pipeline };
  }

  private name(): string {
    const token = this.next();
    if (token.kind !== 'string') throw unexpected(token);
    return fromBytes(unquote(token.text));
  }

  private define(name: string, ...opening: string[]): void {
    this.expect(...opening);
    const body = this.budget.nested(() => this.list({ scope: Scope.root(null), inLoop: false }));
    this.expect('end', '}}');
    const earlier = this.definitions.get(name);
    if (earlier === undefined || isBlank(earlier)) this.definitions.set(name, body);
    else if (!isBlank(body)) throw new TemplateError('a template is defined twice', name);
  }

  private branch(type: Branch['type'], { scope: outer, inLoop }: Context): Branch {
    return this.budget.nested(() => {
      const scope = new Scope(outer);
      const pipeline = this.pipeline(scope, '}}', type === 'range');
      const body = this.list({ scope, inLoop: inLoop || type === 'range' });
      let otherwise: Node[] = [];
      if (this.take('else')) {
        // A chain has one `end` for all its links.
        if (type !== 'range' && this.take(type)) {
          return { type, pipeline, body, otherwise: [this.branch(type, { scope, inLoop })] };
        }
        this.expect('}}');
        otherwise = this.list({ scope, inLoop });
      }
      this.expect('end', '}}');
      return { type, pipeline, body, otherwise };
    });
  }

  private pipeline(scope: Scope, closer: string, allowsPair = false): Pipeline {
    const variables: string[] = [];
    const isPair = allowsPair && this.sees(',', 1) && this.peek(2).kind === 'variable';
    const operator = isPair ? 3 : 1;
    const assigns = this.sees('=', operator);
    if (this.peek().kind === 'variable' && (assigns || this.sees(':=', operator))) {
      variables.push(this.peek().text, ...(isPair ? [this.peek(2).text] : []));
      for (const name of variables) scope.variables.set(name, null);
      this.at += operator + 1;
    }
    const commands: Command[] = [];
    while (!this.take(closer)) {
      const command: [Term, ...Term[]] = [this.operand(scope)];
      while (!this.take('|') && !this.sees(closer)) {
        if (!this.peek().spaced) throw unexpected(this.peek());
        command.push(this.operand(scope));
      }
      if (commands.length > 0 && ['constant', 'dot'].includes(command[0].type)) {
        throw new TemplateError('only a function can follow | in a pipeline');
      }
      commands.push(command);
    }
    if (commands.length === 0) throw new TemplateError('an action lacks its value');
    return { variables, assigns, commands };
  }

  private operand(scope: Scope): Term {
    const term = this.term(scope);
    const names: string[] = [];
    while (this.peek().kind === 'field' && !this.peek().spaced) {
      if (term.type === 'constant' || term.type === 'dot') throw unexpected(this.peek());
      names.push(this.next().text.slice(1));
    }
    return names.length > 0 ? { type: 'fields', of: term, names } : term;
  }

  private term(scope: Scope): Term {
    if (this.take('.')) return { type: 'dot' };
    if (this.take('(')) return { type: 'group', pipeline: this.budget.nested(() => this.pipeline(scope, ')')) };
    const token = this.next();
    const { text } = token;
    switch (token.kind) {
      case 'field':
        return { type: 'fields', of: { type: 'dot' }, names: [text.slice(1)] };
      case 'string':
        return { type: 'constant', value: unquote(text) };
      case 'character':
        return { type: 'constant', value: characterOf(text) };
      case 'number':
        return { type: 'constant', value: numberOf(text) };
      case 'variable':
        scope.declaring(text); // Throws if no block does.
        return { type: 'variable', name: text };
      case 'word':
        if (CONSTANTS.has(text)) return { type: 'constant', value: CONSTANTS.get(text) ?? null };
        if (!isFunction(text)) throw new TemplateError('there is no such function', text);
        return { type: 'function', name: text };
      default:
        throw unexpected(token);
    }
  }
}

function isBlank(nodes: readonly Node[]): boolean {
  return nodes.every((node) => node.type === 'text' && fromBytes(node.bytes).trim() === '');
}

function unexpected(token: Token): TemplateError {
  return token === END ? new TemplateError('an {{end}} is missing') : new TemplateError('unexpected token', token.text);
}
