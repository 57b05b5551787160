package contract_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/contract"
)

// document returns a contract with the given paths and component schemas.
func document(paths, schemas string) []byte {
	return fmt.Appendf(nil, `{"openapi": "3.1.0", "paths": {%s}, "components": {"schemas": {%s}}}`,
		paths, strings.ReplaceAll(schemas, "#", "#/components/schemas/"))
}

const (
	bodyA   = `{"content": {"application/json": {"schema": {"$ref": "#/components/schemas/A"}}}}`
	noBody  = `"responses": {"204": {}}`
	returnA = `"/": {"post": {"responses": {"200": ` + bodyA + `}}}`
	takeA   = `"/": {"post": {"requestBody": ` + bodyA + `, ` + noBody + `}}`
)

// In these two, each schema is the component A, and may be followed by others.
func returns(before, after string) change {
	return change{document(returnA, `"A": `+before), document(returnA, `"A": `+after)}
}

func takes(before, after string) change {
	return change{document(takeA, `"A": `+before), document(takeA, `"A": `+after)}
}

func paths(before, after string) change {
	return change{document(before, `"A": {"type": "string"}`), document(after, `"A": {"type": "string"}`)}
}

func pet(kind, field, fieldType string) string {
	return fmt.Sprintf(`{"properties": {"kind": {"const": %q}, %q: {"type": %q}}, "required": ["kind"]}`, kind, field, fieldType)
}

var (
	cat, dog, badDog = pet("cat", "lives", "integer"), pet("dog", "bark", "string"), pet("dog", "bark", "boolean")

	text = `{"type": "string"}`
	a    = `{"properties": {"a": ` + text + `}}`

	otherLanguages = cases{
		"newly required":     {takes(a, `{"properties": {"a": `+text+`}, "required": ["a"]}`), breaks + "input a is now required"},
		"case matters":       {takes(a, `{"properties": {"A": `+text+`}}`), breaks + "input a is no longer read; was it renamed to A?"},
		"null refused":       {takes(`{"anyOf": [`+text+`, {"type": "null"}]}`, text), breaks + "input no longer takes null"},
		"dropped and closed": {takes(`{"properties": {"a": `+text+`}, "additionalProperties": false}`, `{"properties": {}, "additionalProperties": false}`), breaks + "input a is now refused"},
		"enum shrinks":       {takes(`{"enum": ["x", "y"]}`, `{"type": "string", "enum": ["x"]}`), breaks + `input no longer takes "y"`},
		"enum grows":         {takes(`{"enum": ["x"]}`, `{"enum": ["y", "x"]}`), fine},
		"enum appears":       {takes(text, `{"enum": ["x"]}`), breaks + "input now takes only listed values"},
		"enum as constants":  {takes(`{"enum": [1, 2]}`, `{"oneOf": [{"const": 2.0}, {"const": 1}]}`), fine},
		"shorter":            {takes(text, `{"type": "string", "maxLength": 5}`), breaks + "input has a maxLength of 5, which was none"},
		"same bound":         {takes(`{"type": "integer", "minimum": 1}`, `{"type": "integer", "exclusiveMinimum": 0}`), fine},
		"exclusive bound":    {takes(`{"type": "integer", "minimum": 0}`, `{"type": "integer", "minimum": 0, "exclusiveMinimum": true}`), breaks + "input has a minimum of 1, which was 0"},
		"another pattern":    {takes(`{"type": "string", "pattern": "a"}`, `{"type": "string", "pattern": "b"}`), unsure + "input has another pattern"},
		"read-only field":    {takes(a, `{"properties": {"a": `+text+`, "id": {"readOnly": true}}, "required": ["id"]}`), fine},
		"variant dropped":    {takes(`{"oneOf": [`+text+`, `+cat+`]}`, cat), breaks + "input was a string or an object, and is now an object"},

		"result enum grows":  {returns(`{"enum": ["x"]}`, `{"enum": ["x", "y"]}`), breaks + `result may now be "y"`},
		"descriptions":       {returns(text, `{"type": ["string"], "title": "T", "description": "D", "examples": [1]}`), fine},
		"nullable of 3.0":    {returns(text, `{"type": "string", "nullable": true}`), breaks + "result may now be null"},
		"unbounded integer":  {returns(`{"type": "integer", "format": "int64"}`, `{"type": "integer"}`), fine},
		"split with allOf":   {returns(`{"properties": {"a": `+text+`}, "required": ["a"]}`, `{"allOf": [{"$ref": "#B"}, {"required": ["a"]}]}, "B": `+a), fine},
		"change under allOf": {returns(`{"allOf": [{"$ref": "#B"}]}, "B": `+a, `{"allOf": [{"$ref": "#B"}]}, "B": {"properties": {}}`), breaks + "result a is gone"},
		"variants reordered": {returns(`{"oneOf": [`+cat+`, `+dog+`]}`, `{"oneOf": [`+dog+`, `+cat+`]}`), fine},
		"variant changed":    {returns(`{"oneOf": [`+cat+`, `+dog+`]}`, `{"oneOf": [`+cat+`, `+badDog+`]}`), breaks + "result bark was a string, and is now a boolean"},
		"tuple":              {returns(`{"type": "array", "items": false, "prefixItems": [`+text+`]}`, `{"type": "array", "items": false, "prefixItems": [{}]}`), unsure + `result depends on the keyword "prefixItems"`},
		"outside reference":  {returns(text, `{"$ref": "other.json"}`), unsure + `result refers to "other.json", which is missing in the new contract`},
		"circular reference": {returns(text, `{"$ref": "#A"}`), unsure + "result has a schema that is circular or too deep in the new contract"},
		"odd name":           {returns(`{"properties": {"a.b\n%d": {}}}`, `{"properties": {}}`), breaks + `result "a.b\n%d" is gone`},

		"operation gone":  {paths(returnA+`, "/x": {"get": {`+noBody+`}}`, returnA), breaks + "GET /x is gone"},
		"operation added": {paths(returnA, returnA+`, "/x": {"get": {`+noBody+`}}`), fine},
		"another status":  {paths(returnA, strings.Replace(returnA, "200", "201", 1)), fine},
		"charset":         {paths(returnA, strings.Replace(returnA, "/json", "/JSON; charset=utf-8", 1)), fine},
		"any format":      {change{document(strings.Replace(returnA, "application/json", "*/*", 1), `"A": `+a), document(returnA, `"A": `+text)}, breaks + "result was an object, and is now a string"},
		"no operations":   {paths("", returnA), unsure + "the old contract has no operations"},
		"body required":   {paths(`"/": {"post": {`+noBody+`}}`, strings.Replace(takeA, `{"content"`, `{"required": true, "content"`, 1)), breaks + "input is now required"},
		"placeholder renamed": {paths(
			`"/{a}": {"get": {"parameters": [{"in": "path", "name": "a", "schema": `+text+`}], `+noBody+`}}`,
			`"/{b}": {"parameters": [{"in": "path", "name": "b", "schema": `+text+`}], "get": {`+noBody+`}}`), fine},
		"parameter required": {paths(
			`"/x": {"get": {`+noBody+`}}`,
			`"/x": {"get": {"parameters": [{"in": "query", "name": "q", "required": true}], `+noBody+`}}`), breaks + "GET /x parameter query/q is now required"},
	}
)

func TestDocumentsOfOtherLanguages(t *testing.T) { otherLanguages.run(t) }

// Each pair was written by its framework for a small app of ours: by FastAPI 0.119 and then
// 0.136, and by @nestjs/swagger 12.1.
func TestDocumentsOfFrameworks(t *testing.T) {
	for framework, want := range map[string][]string{
		// Its query's int also becomes a str, another stops taking null, and an upload is respelt.
		"fastapi": {
			breaks + "GET /payment result last4 is gone; was it renamed to digits?",
			breaks + "GET /report now needs a bearer token",
			breaks + "GET /users now needs the scope admin",
			unsure + "GET /stock result count is no longer required, which may only mean that it has a default",
			unsure + "GET /stock result tags is no longer required, which may only mean that it has a default",
			unsure + "GET /untyped result may hold any value",
		},
		"nestjs": {
			breaks + "GET /list result header x-total is gone; was it renamed to x-count?",
			breaks + "GET /me now needs a bearer token",
			breaks + "GET /payment result holder is gone; was it renamed to name?",
			unsure + "POST /orders input is an object whose fields are not described",
			unsure + "POST /orders result is not described",
		},
	} {
		before, err := os.ReadFile("testdata/" + framework + "-before.json")
		require.NoError(t, err)
		after, err := os.ReadFile("testdata/" + framework + "-after.json")
		require.NoError(t, err)
		report, err := contract.Compare(before, after)
		require.NoError(t, err)
		assert.Equal(t, want, strings.Split(report.String(), "\n"))
	}
}

func TestSecurity(t *testing.T) {
	secured := func(operation string) []byte {
		return []byte(`{"openapi": "3.1.0", "security": [{"key": []}], "paths": {"/": {"get": {` + operation + noBody + `}}}, "components": {"securitySchemes": {
			"key": {"type": "apiKey", "in": "header", "name": "X-Key"}, "sameKey": {"type": "apiKey", "in": "header", "name": "x-key"},
			"jwt": {"type": "http", "scheme": "Bearer"}, "oauth": {"type": "oauth2"}}}}`)
	}
	from := func(before, after string) change { return change{secured(before), secured(after)} }
	cases{
		"dropped":         {from("", `"security": [],`), fine},
		"renamed":         {from("", `"security": [{"sameKey": []}],`), fine},
		"another way":     {from("", `"security": [{"jwt": []}, {"key": []}],`), fine},
		"the same token":  {from(`"security": [{"jwt": []}],`, `"security": [{"oauth": []}],`), fine},
		"was a parameter": {from(`"security": [], "parameters": [{"in": "header", "name": "X-Key", "required": true}],`, ""), unsure + "GET / parameter header/x-key is now ignored"},
		"inherited":       {from(`"security": [{}],`, ""), breaks + "GET / now needs a key in header/x-key"},
		"a way is gone":   {from(`"security": [{"jwt": []}, {"key": []}],`, ""), breaks + "GET / now needs a key in header/x-key"},
		"both are needed": {from("", `"security": [{"jwt": [], "key": []}],`), breaks + "GET / now needs a bearer token"},
	}.run(t)
}

func TestBadDocumentsAreRefused(t *testing.T) {
	good := document(returnA, `"A": `+text)
	for bad, want := range map[string]string{
		"":                                       "not OpenAPI 3",
		`{"swagger": "2.0"}`:                     "not OpenAPI 3",
		"<html>":                                 "invalid JSON at line 1, column 1",
		"[]":                                     "expected an object",
		strings.Repeat(`{"a":`, 20000):           "exceeded max depth",
		strings.Repeat(" ", contract.MaxBytes+1): "larger than the limit",
	} {
		_, err := contract.Compare(good, []byte(bad))
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "the new contract")
		_, err = contract.Compare([]byte(bad), good)
		require.ErrorContains(t, err, "the old contract")
	}
}

// chain returns components from A on, each made by a template in which NEXT
// refers to the one after.
func chain(n int, template string) string {
	var b strings.Builder
	b.WriteString(`{"$ref": "#0"}`)
	for i := range n {
		fmt.Fprintf(&b, `, "%d": %s`, i, strings.ReplaceAll(template, "NEXT", fmt.Sprintf(`{"$ref": "#%d"}`, i+1)))
	}
	fmt.Fprintf(&b, `, "%d": %s`, n, text)
	return b.String()
}

func TestWorkIsBounded(t *testing.T) {
	for name, c := range map[string]struct{ schema, want string }{
		"shared components": {chain(100, `{"properties": {"a": NEXT, "b": NEXT}}`), fine},
		"deep":              {chain(5000, `{"items": NEXT}`), "is nested too deeply"},
		"long references":   {chain(5000, `NEXT`), "circular or too deep"},
		"doubling unions":   {chain(60, `{"anyOf": [NEXT, NEXT]}`), "too intricate"},
		"multiplied unions": {chain(60, `{"allOf": [NEXT], "anyOf": [{"minLength": 1}, {"maxLength": 9}]}`), "too intricate"},
		"backtracking":      {chain(60, `{"anyOf": [{"properties": {"a": NEXT, "b": {"const": 1}}}, {"properties": {"a": NEXT, "b": {"const": 2}}}]}`), fine},
	} {
		t.Run(name, func(t *testing.T) {
			same := returns(c.schema, c.schema)
			report, err := contract.Compare(same.before, same.after)
			require.NoError(t, err)
			assert.Empty(t, report.Breaks)
			assert.Contains(t, report.String(), c.want)
		})
	}
}

func TestFindingsAreBounded(t *testing.T) {
	var fields []string
	for i := range 500 {
		fields = append(fields, fmt.Sprintf(`"%d%s": {}`, i, strings.Repeat("é", 500)))
	}
	c := returns(`{"properties": {`+strings.Join(fields, ",")+`}}`, `{"properties": {}}`)
	report, err := contract.Compare(c.before, c.after)
	require.NoError(t, err)
	assert.Len(t, report.Breaks, 100)
	assert.Less(t, len(report.String()), 20<<10)
}

func FuzzCompare(f *testing.F) {
	for _, c := range otherLanguages {
		f.Add(c.before, c.after)
	}
	untyped := []byte(`{"openapi": "3.1.0", "paths": {"/": {"post": {"requestBody": {"required": true}, "responses": {"204": {}}}}}}`)
	f.Add(untyped, untyped)
	f.Fuzz(func(t *testing.T, before, after []byte) {
		report, err := contract.Compare(before, after)
		if err != nil {
			return
		}
		again, _ := contract.Compare(before, after)
		require.Equal(t, report, again)
		same, _ := contract.Compare(after, after)
		require.Empty(t, same.Breaks, "a contract breaks itself")
	})
}
