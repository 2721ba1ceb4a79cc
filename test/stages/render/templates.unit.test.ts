import { expect, test } from 'vitest';
import { expand } from '../../../src/stages/render/expand.js';
import { toBytes } from '../../../src/model/template/values.js';

const PROPERTIES = new Map(Object.entries({ clusterName: 'east', empty: '', region: 'eu-1', word: toBytes('héllo') }));

function run(template: string) {
  const object = { value: template };
  return { ...expand(object, PROPERTIES), output: object.value };
}

// Each output is what Go 1.26 gives.
test.each([
  ['{{.clusterName}}.{{$.region}}', 'east.eu-1'],
  ['{{.}}', 'map[clusterName:east empty: region:eu-1 word:héllo]'],
  ['a \n{{- /* }} */ -}}\t b {{- 3 -}} c {{-3}}', 'ab3c -3'],
  ['{{0x1F}} {{017}} {{1_000}} {{1.0}} {{1e21}} {{0x1p-2}} {{true}}', '31 15 1000 1 1e+21 0.25 true'],
  ['{{"\\u00e9\\t"}}{{`\\n`}}{{\'a\'}} {{9223372036854775807}}', 'é\t\\n97 9223372036854775807'],
  ['{{$x := 1}}{{if true}}{{$x = 2}}{{$x := 3}}{{end}}{{$x}}', '2'],
  ['{{if .empty}}a{{else if eq .region "us" "eu-1"}}b{{else}}c{{end}}', 'b'],
  ['{{with .empty}}a{{else with .region}}{{.}}{{end}}', 'eu-1'],
  ['{{range $k, $v := .}}{{if not $v}}{{continue}}{{end}}{{$k}},{{end}}', 'clusterName,region,word,'],
  ['{{range $i := 9}}{{if ge $i 3}}{{break}}{{end}}{{.}}{{end}}{{range 0}}a{{else}}b{{end}}', '012b'],
  ['{{template "t" .region}}{{define "t"}}<{{$}}>{{end}}{{block "b" 1}}{{.}}{{end}}', '<eu-1>1'],
  ['{{template "t"}}{{define "t"}}{{.}}{{end}}', '<no value>'],
  ['{{or .empty .region .missing}} {{and 0 .missing}} {{index . "missing" | len}}', 'eu-1 0 0'],
  ['{{len .word}} {{slice .word 1 3}} {{index .word 0}} {{(.).region}}', '6 é 104 eu-1'],
  ['{{lt "a" "b"}} {{le 2 2}} {{gt 1.5 2.5}} {{ne (index "a" 0) 97}}', 'true true false false'],
  ['{{print 1 2 "a" 3 nil}}|{{println "a" 1}}', '1 2a3 <nil>|a 1\n'],
  ['{{html "<a&\'>"}} {{js "<\\"=é"}} {{urlquery "a b/é"}}', '&lt;a&amp;&#39;&gt; \\u003C\\"\\u003Dé a+b%2F%C3%A9'],
  ['{{.region | printf "%s-%03d|%-6s|" "a" 7}}', 'a-007|eu-1  |'],
  ['{{printf "%q %+q %.2s %x %T" .word .word .word "az" 1}}', '"héllo" "h\\u00e9llo" hé 617a int'],
  ['{{printf "%#x %b %+d %c %U %t %%" 255 5 1 233 233 true}}', '0xff 101 +1 é U+00E9 true %'],
  ['{{printf "%.0f %.2f %08.3f %e %g" 2.5 0.125 -1.5 1234.5 1e6}}', '2 0.12 -001.500 1.234500e+03 1e+06'],
  ['{{printf "%[2]s%[1]s" "a" "b"}}{{printf "%*d" 3 1}}', 'ba  1'],
  ['{{printf "%d %s" "a"}}{{printf "" 1}}', '%!d(string=a) %!s(MISSING)%!(EXTRA int=1)'],
])('%j gives %j', (template, output) => {
  expect(run(template)).toMatchObject({ output, failure: undefined });
});

test.each([
  ['{{.missing}}', /no such property/],
  ['{{.constructor}}', /no such property/],
  ['{{.region.more}}', /no such field/],
  ['{{upper .region}}', /no such function/],
  ['{{if false}}{{$x}}{{end}}', /undefined variable/],
  ['{{.region', /unclosed action/],
  ['{{if 1}}', /end.* is missing/],
  ['{{end}}', /unexpected/],
  ['{{break}}', /outside a range/],
  ['{{eq .region 1}}', /cannot compare string with int/],
  ['{{range .region}}{{end}}', /cannot range/],
  ['{{slice .region 9}}', /out of range/],
  ['{{call .region}}', /cannot call/],
  ['{{template "t"}}', /no such template/],
  ['{{range 9223372036854775807}}{{end}}', /steps/],
  ['{{define "t"}}{{template "t"}}{{end}}{{template "t"}}', /nests/],
  [`{{${'('.repeat(200)}`.padEnd(210, '1') + '}}', /nests/],
  ['{{$x := "a"}}{{range 40}}{{$x = print $x $x}}{{end}}', /bytes|steps/],
  ['{{printf "%999999999d" 1}}', /bytes/],
  [`{{printf "%99999d" 1 | printf "${'%.0[1]s'.repeat(20)}"}}`, /steps/],
  [`{{range 9999}}${'a'.repeat(60)}{{end}}`, /bytes/],
])('%j is refused', (template, cause) => {
  expect(run(template).failure?.error.message).toMatch(cause);
});

test('the limits hold for an object, not for each string', () => {
  const template = '{{range 60000}}{{end}}';
  expect(expand({ list: [template, template] }, PROPERTIES).failure?.field).toBe('$.list[1]');
});

test('output stays inside its string, and keys and identity stay as they are', () => {
  const name = '{{.region}}';
  const object = { kind: name, metadata: { name, namespace: name }, [name]: [{ name }, '{{"\\",\\"{{.a}}"}}'] };
  expand(object, PROPERTIES);
  expect(object).toEqual({ kind: name, metadata: { name, namespace: name }, [name]: [{ name: 'eu-1' }, '","{{.a}}'] });
});

test.each([
  ['{{if false}}{{.word}}{{end}}{{.region}}{{index . "absent"}}', ['absent', 'region']],
  ['{{len .}}', ['*']],
  ['{{1}}', []],
])('%j depends on %j', (template, reads) => {
  expect(run(template).reads).toEqual(reads);
});
