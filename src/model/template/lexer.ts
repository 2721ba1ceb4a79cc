import { TemplateError, type Budget } from './budget.js';

export interface Token {
  readonly kind: 'text' | 'open' | 'close' | 'end' | keyof typeof PATTERNS;
  readonly text: string;
  /** Whether white space came before it. */
  readonly spaced: boolean;
}

// Tried in this order.
const PATTERNS = {
  number: /(?:[+-]|\.?\d)(?:[eEpP][+-]|[\w.])*/y,
  field: /\.[\p{L}\p{Nd}_]+/uy,
  variable: /\$[\p{L}\p{Nd}_]*/uy,
  word: /[\p{L}\p{Nd}_]+/uy,
  string: /"[^"\\\n]*(?:\\[^\n][^"\\\n]*)*"|`[^`]*`/y,
  character: /'[^'\\\n]*(?:\\[^\n][^'\\\n]*)*'/y,
  sign: /:=|[=|(),.]/y,
};
const KINDS = Object.keys(PATTERNS) as (keyof typeof PATTERNS)[];
const SPACE = /[ \t\r\n]*/y;
const TRIMMING_OPEN = /\{\{-[ \t\r\n]/y;
const CLOSE = /[ \t\r\n]-\}\}|\}\}/y;
const AFTER_NAME = /[ \t\r\n.,|:()]|\}\}/y;

export function tokenise(source: string, budget: Budget): Token[] {
  const tokens: Token[] = [];
  let at = 0;
  const sees = (pattern: RegExp, from = at): string => {
    pattern.lastIndex = from;
    return pattern.exec(source)?.[0] ?? '';
  };
  const emit = (kind: Token['kind'], text: string, spaced = false): void => {
    budget.step();
    tokens.push({ kind, text, spaced });
  };
  const skipClose = (close: string): void => {
    at += close.length;
    if (close !== '}}') at += sees(SPACE).length;
  };

  function readComment(): void {
    budget.step();
    const end = source.indexOf('*/', at + 2);
    at = end + 2;
    if (end < 0 || !sees(CLOSE)) throw new TemplateError('a comment must end with */ just before }}');
    skipClose(sees(CLOSE));
  }

  function readAction(): void {
    emit('open', '{{');
    for (;;) {
      const space = sees(SPACE).length;
      at += space;
      const close = (space > 0 && sees(CLOSE, at - 1)) || sees(CLOSE);
      if (close) {
        if (close !== '}}') at -= 1;
        skipClose(close);
        return emit('close', '}}');
      }
      if (at >= source.length) throw new TemplateError('unclosed action');
      const kind = KINDS.find((candidate) => sees(PATTERNS[candidate]));
      if (kind === undefined) throw new TemplateError('unexpected character or unclosed quote', source.charAt(at));
      const text = sees(PATTERNS[kind]);
      at += text.length;
      const isName = kind === 'field' || kind === 'variable' || kind === 'word';
      if (isName && at < source.length && !sees(AFTER_NAME)) throw new TemplateError('bad character after', text);
      emit(kind, text, space > 0);
    }
  }

  while (at < source.length) {
    const found = source.indexOf('{{', at);
    const open = found < 0 ? source.length : found;
    const trimming = sees(TRIMMING_OPEN, open);
    let end = open;
    while (trimming && end > at && ' \t\r\n'.includes(source.charAt(end - 1))) end -= 1;
    if (end > at) emit('text', source.slice(at, end));
    if (found < 0) break;
    at = open + (trimming || '{{').length;
    if (source.startsWith('/*', at)) readComment();
    else readAction();
  }
  return tokens;
}
