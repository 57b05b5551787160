package contract

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/internal/codec"
)

// An operation is one method at one path.
type operation struct {
	doc          *document
	method, path string
	item, fields object // of the path, and of the operation itself
}

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

// operations returns each *operation by method and path. The names of a path's
// placeholders do not reach callers, and so are left out.
func (d *document) operations() object {
	found, paths := object{}, as[object](d.root["paths"])
	for _, path := range d.keys(paths) {
		item := d.follow(paths[path])
		for _, method := range []string{"get", "put", "post", "delete", "options", "head", "patch", "trace"} {
			if fields, ok := item[method].(object); ok {
				found[method+" "+placeholder.ReplaceAllString(path, "{}")] = &operation{d, strings.ToUpper(method), path, item, fields}
			}
		}
	}
	return found
}

// parameters returns the schema of an object with a field for each parameter.
func (o *operation) parameters() *schema {
	properties, required := object{}, []any{}
	for _, entry := range slices.Concat(as[[]any](o.item["parameters"]), as[[]any](o.fields["parameters"])) {
		p := o.doc.follow(entry)
		in, name := as[string](p["in"]), as[string](p["name"])
		if !o.doc.spend(1 + (len(in)+len(name)+len(o.path))/64) {
			break
		}
		if in == "path" {
			before, _, _ := strings.Cut(o.path, "{"+name+"}")
			name = fmt.Sprint(strings.Count(before, "{") + 1)
		}
		key := parameterKey(in, name)
		properties[key] = p["schema"]
		if p["required"] == true || in == "path" {
			required = append(required, key)
		}
	}
	return o.doc.schema(object{"type": "object", "properties": properties, "required": required})
}

func parameterKey(in, name string) string {
	if in == "header" {
		name = strings.ToLower(name)
	}
	return in + "/" + name
}

// headers returns the schema of an object with a field for each header of a response.
func (o *operation) headers(status string) *schema {
	properties, required := object{}, []any{}
	headers := as[object](o.doc.follow(as[object](o.fields["responses"])[status])["headers"])
	for _, name := range o.doc.keys(headers) {
		h := o.doc.follow(headers[name])
		if name = strings.ToLower(name); name == "content-type" { // which OpenAPI says to ignore
			continue
		}
		properties[name] = h["schema"]
		if h["required"] == true {
			required = append(required, name)
		}
	}
	return o.doc.schema(object{"type": "object", "properties": properties, "required": required})
}

// successes returns the content of each 2xx response, by status.
func (o *operation) successes() object {
	found, responses := object{}, as[object](o.fields["responses"])
	for _, status := range o.doc.keys(responses) {
		if strings.HasPrefix(status, "2") || status == "default" && len(found) == 0 {
			found[status] = o.doc.content(responses[status])
		}
	}
	return found
}

// content returns the schemas of a request body or a response, by media type.
func (d *document) content(body any) object {
	fields := d.follow(body)
	if fields["$ref"] != nil {
		return object{anyMedia: nil}
	}
	found, content := object{}, as[object](fields["content"])
	for _, key := range d.keys(content) {
		media, _, _ := strings.Cut(strings.ToLower(key), ";")
		media = strings.TrimSpace(media)
		schema := as[object](content[key])["schema"]
		// Some generators write "any format" for JSON.
		if strings.HasSuffix(media, "+json") || media == anyMedia && len(as[object](schema)) > 0 {
			if media = codec.JSON; has(found, media) {
				continue
			}
		}
		found[media] = schema
	}
	return found
}

const anyMedia = "*/*"

func (c *comparison) operation(before, after any) {
	old, next := as[*operation](before), as[*operation](after)
	name := old.method + " " + show(old.path)
	if next == nil {
		c.breaks(place{where: name}, "is gone")
		return
	}
	c.security(place{where: name}, old, next)
	if name += " "; name == "POST / " {
		name = ""
	}
	c.schemas(place{where: name + "parameter", input: true, textual: true}, old.parameters(), next.parameters())
	c.gained = "" // a parameter has nowhere deeper to move to
	c.inputs(place{where: name + "input", input: true}, old, next)
	c.results(place{where: name + "result"}, old, next)
	c.definedErrors(name, old, next)
	was, now := placeholder.FindAllString(old.path, -1), placeholder.FindAllString(next.path, -1)
	if !slices.Equal(was, now) && slices.Equal(slices.Sorted(slices.Values(was)), slices.Sorted(slices.Values(now))) {
		c.breaks(place{where: name + "path"}, "has its parameters in another order")
	}
}

func (c *comparison) definedErrors(prefix string, old, next *operation) {
	read, sent := as[object](old.fields["x-fnmesh-errors"]), as[object](next.fields["x-fnmesh-errors"])
	gained := slices.ContainsFunc(c.keys(sent), func(name string) bool { return !has(read, name) })
	for _, name := range c.keys(read) {
		at, was, now := place{where: prefix + "error " + show(name)}, as[object](read[name]), as[object](sent[name])
		switch {
		case now == nil && gained:
			c.breaks(at, "is gone, and another is new; was it renamed?")
		case now == nil:
		case fmt.Sprint(was["status"]) != fmt.Sprint(now["status"]):
			c.breaks(at, "has another status")
		default:
			c.schemas(at, next.doc.schema(now["data"]), old.doc.schema(was["data"]))
		}
	}
}

func (c *comparison) inputs(at place, old, next *operation) {
	oldBody, nextBody := old.doc.follow(old.fields["requestBody"]), next.doc.follow(next.fields["requestBody"])
	at.lenient = nextBody["x-fnmesh-decoder"] == "encoding/json"
	sent, read := old.doc.content(oldBody), next.doc.content(nextBody)
	required := nextBody["required"] == true && oldBody["required"] != true
	switch {
	case required && len(sent) == 0:
		c.breaks(at, "is now required")
	case len(sent) > 0 && len(read) == 0:
		c.unsure(at, ignored)
	case required:
		c.unsure(at, "is now required, and callers could leave it out")
		fallthrough
	default:
		c.bodies(at, old.doc, next.doc, sent, read)
		c.settleMoves(at)
	}
}

// results compares the successful responses. Callers take any 2xx for success,
// so a status that is new is held to what the first one promised.
func (c *comparison) results(at place, old, next *operation) {
	olds, nexts := old.successes(), next.successes()
	promised := c.keys(olds)
	if len(promised) == 0 || len(nexts) == 0 {
		c.unsure(at, "is not described")
		return
	}
	statuses := c.keys(nexts)
	hasBody := func(responses object, statuses []string) bool {
		return slices.ContainsFunc(statuses, func(status string) bool { return len(as[object](responses[status])) > 0 })
	}
	gone := hasBody(olds, promised) && !hasBody(nexts, statuses)
	for _, status := range statuses {
		read, known := olds[status].(object)
		was := status
		if !known {
			was, read = promised[0], as[object](olds[promised[0]])
		}
		c.schemas(place{where: at.where + " header", textual: true}, next.headers(status), old.headers(was))
		if len(read) == 0 && (was == "200" || was == "201") && old.method != "HEAD" && !old.doc.exact {
			c.unsure(at, "is not described")
		}
		sent := as[object](nexts[status])
		gone = gone || len(read) > 0 && len(sent) == 0
		c.bodies(at, next.doc, old.doc, sent, read)
	}
	if gone {
		c.breaks(at, "may no longer have a body")
	}
}

// bodies checks that the reader takes each format that the writer may send.
func (c *comparison) bodies(at place, writer, reader *document, sent, read object) {
	if len(read) == 0 {
		return
	}
	formats := c.keys(sent)
	// Of several formats for a result, callers go on asking for the one they know.
	if known := slices.DeleteFunc(slices.Clone(formats), func(media string) bool { return !has(read, media) }); !at.input && len(known) > 0 {
		formats = known
		for _, media := range c.keys(read) {
			if !has(sent, media) && !strings.Contains(media, "*") {
				c.unsure(at, "is no longer offered as %s", show(media))
			}
		}
	}
	for _, media := range formats {
		major, _, _ := strings.Cut(media, "/")
		switch {
		case media == anyMedia || !has(read, media) && (has(read, anyMedia) || has(read, major+"/*")):
			c.unsure(at, "may be of any format")
		case !has(read, media):
			other := show(cmp.Or(c.keys(read)...))
			was, now := at.pick(show(media), other), at.pick(other, show(media))
			if raw(media) && (has(read, "text/plain") || has(read, codec.Bytes)) {
				c.unsure(at, "was %s, and is now %s", was, now)
			} else {
				c.breaks(at, "was %s, and is now %s", was, now)
			}
		case !raw(media) && (media == codec.JSON || sent[media] != nil || read[media] != nil):
			c.schemas(at, writer.schema(sent[media]), reader.schema(read[media]))
		}
	}
}

// raw reports whether a body of that media type is passed on as it is.
func raw(media string) bool { return media == "text/plain" || media == codec.Bytes }
