package native

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// variables fills them in, and notes in cfg the text that each value had.
func variables(cfg *routing.Config, lookup func(string) (string, bool)) tree.Expander {
	return func(n tree.Node, written string) string {
		value := n.Fill(written, lookup)
		if value != "" && tree.Escape(value) != written && strings.Contains(written, "${") {
			draft.Put(&cfg.Variables, strings.TrimSpace(value), written)
		}
		return value
	}
}

// ReceiverKeys returns those of a receiver's secrets.
func ReceiverKeys() []string { return []string{"url", "secret"} }

// SecretKeys adds those under which a rule may match or set one.
func SecretKeys() []string {
	return append(ReceiverKeys(), "headers", "cookies", "query", "set", "add")
}

// restoreVariables puts back the text that the values under some keys had.
func restoreVariables(n *yaml.Node, variables map[string]string, keys []string, under bool) {
	if written, ok := variables[strings.ReplaceAll(n.Value, "$${", "${")]; ok && under {
		n.Value, n.Style = written, yaml.DoubleQuotedStyle
	}
	for i, child := range n.Content {
		switch {
		case n.Kind != yaml.MappingNode:
			restoreVariables(child, variables, keys, under)
		case i%2 == 1:
			restoreVariables(child, variables, keys, under || slices.Contains(keys, n.Content[i-1].Value))
		}
	}
}
