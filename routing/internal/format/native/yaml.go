package native

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// This file builds YAML nodes. A value that is the default becomes nil, except
// in the functions named any..., and a mapping leaves out keys whose value is nil.

type pair struct {
	key   string
	value *yaml.Node
}

func block(pairs ...pair) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	for _, p := range pairs {
		if p.value != nil {
			n.Content = append(n.Content, anyText(p.key), p.value)
		}
	}
	return n
}

func flow(pairs ...pair) *yaml.Node { return inline(block(pairs...)) }

func inline(n *yaml.Node) *yaml.Node {
	if n != nil {
		n.Style = yaml.FlowStyle
	}
	return n
}

func unlessEmpty(n *yaml.Node) *yaml.Node {
	if len(n.Content) == 0 {
		return nil
	}
	return n
}

func sorted[T any](m map[string]T, write func(T) *yaml.Node) *yaml.Node {
	var pairs []pair
	for _, key := range slices.Sorted(maps.Keys(m)) {
		pairs = append(pairs, pair{key, write(m[key])})
	}
	return unlessEmpty(block(pairs...))
}

func list[T any](items []T, write func(T) *yaml.Node) *yaml.Node {
	n := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range items {
		n.Content = append(n.Content, write(item))
	}
	return unlessEmpty(n)
}

func keyOf[T comparable](m map[string]T, value T) string {
	for key, v := range m {
		if v == value {
			return key
		}
	}
	return ""
}

func plain(s string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: s} }

func boolean(b bool) *yaml.Node { return plain(strconv.FormatBool(b)) }

func anyText(s string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: tree.Escape(s)}
	// Only in double quotes can a line break or an invisible character be spelt out.
	if s == "<<" || strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

func stringer[T interface{ String() string }](v T) *yaml.Node { return anyText(v.String()) }

func anyNumber[T int | int64 | float64](v T) *yaml.Node {
	if f, ok := any(v).(float64); ok {
		return plain(strconv.FormatFloat(f, 'f', -1, 64))
	}
	return plain(strconv.FormatInt(int64(v), 10))
}

// anyDuration writes 1h for time.Hour, whose String is 1h0m0s.
func anyDuration(d time.Duration) *yaml.Node {
	s := strings.Replace(d.String(), "m0s", "m", 1)
	return plain(strings.Replace(s, "h0m", "h", 1))
}

func unlessDefault[T comparable](v T, write func(T) *yaml.Node) *yaml.Node {
	var zero T
	if v == zero {
		return nil
	}
	return write(v)
}

func unlessNil[T any](p *T, write func(T) *yaml.Node) *yaml.Node {
	if p == nil {
		return nil
	}
	return write(*p)
}

func text(s string) *yaml.Node                       { return unlessDefault(s, anyText) }
func flag(b bool) *yaml.Node                         { return unlessDefault(b, boolean) }
func number[T int | int64 | float64](v T) *yaml.Node { return unlessDefault(v, anyNumber) }
func duration(d time.Duration) *yaml.Node            { return unlessDefault(d, anyDuration) }

func timeout(d time.Duration) *yaml.Node {
	if d == routing.NoTimeout {
		return anyDuration(0)
	}
	return duration(d)
}
