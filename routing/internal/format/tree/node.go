package tree

import (
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"
)

// source is what the nodes of one document share.
type source struct {
	name      string
	report    *Report
	expand    Expander // nil where ${...} is plain text
	snakeCase bool
}

func (s *source) origin(line int) string {
	if line == 0 {
		return s.name
	}
	return s.report.texts.keep(s.name + ":" + strconv.Itoa(line))
}

// A Node is a value in a document, or the place where one is missing. A
// missing value reads as zero, and has the line of what should hold it.
type Node struct {
	// Key is the key that the value stands under, if it is in a mapping.
	Key string

	node *yaml.Node // nil if absent; never an alias
	src  *source
	name string // for messages
	line int
}

// WithSnakeCase returns n, such that [Node.Fields] at or below it takes
// "per_try_timeout" for "perTryTimeout", as protocol buffers do.
func (n Node) WithSnakeCase() Node {
	src := *n.src
	src.snakeCase = true
	n.src = &src
	return n
}

func (n Node) child(y *yaml.Node) Node {
	c := Node{node: y, src: n.src, name: n.name, line: y.Line}
	if y.Kind == yaml.AliasNode {
		c.node = y.Alias
	}
	return c
}

func (n Node) absent(key string) Node {
	return Node{Key: key, src: n.src, name: key, line: n.line}
}

// Absent returns a missing value at the node's place.
func (n Node) Absent() Node { return n.absent(n.name) }

// Origin returns "file:line".
func (n Node) Origin() string { return n.src.origin(n.line) }

// Errorf reports an error at the node.
func (n Node) Errorf(format string, args ...any) { n.src.report.Errorf(n.Origin(), format, args...) }

// Warnf reports a warning at the node.
func (n Node) Warnf(format string, args ...any) { n.src.report.Warnf(n.Origin(), format, args...) }

// Missing reports whether the value is absent or null.
func (n Node) Missing() bool {
	return n.node == nil || n.node.Kind == yaml.ScalarNode && n.node.Tag == "!!null"
}

// IsMap reports whether the value is a mapping.
func (n Node) IsMap() bool { return n.node != nil && n.node.Kind == yaml.MappingNode }

// IsList reports whether the value is a list.
func (n Node) IsList() bool { return n.node != nil && n.node.Kind == yaml.SequenceNode }

// IsScalar reports whether the value is a string, number or boolean.
func (n Node) IsScalar() bool { return !n.Missing() && n.node.Kind == yaml.ScalarNode }

func (n Node) expected(what string) {
	found := "a mapping"
	switch {
	case n.Missing():
		found = "empty"
	case n.IsList():
		found = "a list"
	case n.IsScalar():
		found = Quote(n.node.Value)
	}
	n.Errorf("%s must be %s, not %s", n.name, what, found)
}

// Items returns the elements of a list. An empty element is an error.
func (n Node) Items() []Node {
	if !n.IsList() {
		if !n.Missing() {
			n.expected("a list")
		}
		return nil
	}
	n.name = "an entry of " + n.name
	items := make([]Node, 0, len(n.node.Content))
	for _, y := range n.node.Content {
		if item := n.child(y); item.Missing() {
			item.Errorf("%s is empty", n.name)
		} else {
			items = append(items, item)
		}
	}
	return items
}

// Pairs returns the values of a mapping in the order written, with merge keys
// resolved. A repeated key is an error, unless it is listed as repeatable.
func (n Node) Pairs(repeatable ...string) []Node {
	if !n.IsMap() {
		if !n.Missing() {
			n.expected("a mapping of keys to values")
		}
		return nil
	}
	own, merged := n.entries(nil)
	first := make(map[string]int, len(own))
	pairs := own[:0]
	for _, p := range own {
		if line, ok := first[p.Key]; ok && !slices.Contains(repeatable, p.Key) {
			p.Errorf("key %s is repeated; it is also on line %d", Quote(p.Key), line)
			continue
		}
		first[p.Key] = p.line
		pairs = append(pairs, p)
	}
	for _, m := range merged {
		for _, p := range m.Pairs() {
			if _, ok := first[p.Key]; !ok {
				first[p.Key] = p.line
				pairs = append(pairs, p)
			}
		}
	}
	return pairs
}

// entries appends a mapping's own values to own, and also returns the mappings that
// it merges.
func (n Node) entries(own []Node) (_, merged []Node) {
	own = slices.Grow(own, len(n.node.Content)/2)
	for kv := range slices.Chunk(n.node.Content, 2) {
		key, value := n.child(kv[0]), n.child(kv[1])
		key.name, value.name, value.line = "a key", "<<", key.line
		switch {
		case key.node.Kind != yaml.ScalarNode:
			key.expected("text")
		case key.node.Tag != "!!merge":
			value.Key = key.expand(key.node.Value)
			value.name = clip(value.Key)
			own = append(own, value)
		case value.IsList():
			merged = append(merged, value.Items()...)
		default:
			merged = append(merged, value)
		}
	}
	return own, merged
}

// Peek returns the value under a key without checking the rest of the mapping,
// or that there is one.
func (n Node) Peek(key string) Node {
	if n.IsMap() {
		own, merged := n.entries(make([]Node, 0, 8)) // which stays on the stack
		for _, p := range own {
			if p.Key == key {
				return p
			}
		}
		for _, m := range merged {
			if p := m.Peek(key); p.node != nil {
				return p
			}
		}
	}
	return n.absent(key)
}
