package stack

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/drone/envsubst"

	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// maxSubstitutions is the most variables and escapes in one scalar. The library
// recurses for each variable, and copies the scalar for each escape.
const maxSubstitutions = 1000

// variables fills in a scalar as faas-cli fills in the whole file, with the same
// library. A variable that is not set reads as empty.
func variables(lookup func(string) (string, bool)) tree.Expander {
	return func(n tree.Node, text string) string {
		switch marks := strings.Count(text, "$") + strings.Count(text, `\\`) + strings.Count(text, `\/`); {
		case marks == 0:
			return text
		case marks > maxSubstitutions:
			n.Errorf("%s has over %d variables and escapes", tree.Quote(text), maxSubstitutions)
			return ""
		}
		filled, err := eval(text, func(name string) string {
			value, set := lookup(name)
			if !set && !hasDefault(text, name) {
				n.Warnf("variable %.80s is not set, and reads as empty", name)
			}
			return value
		})
		if err != nil {
			n.Errorf("%s cannot be filled in, here or by faas-cli: %v; write $$ for a $", tree.Quote(text), err)
		}
		return filled
	}
}

func eval(text string, value func(name string) string) (filled string, err error) {
	defer func() {
		if v := recover(); v != nil { // as for a negative length, in ${SHA:0:-1}
			err = fmt.Errorf("%v", v)
		}
	}()
	return envsubst.Eval(text, value)
}

var withDefault = regexp.MustCompile(`\$\{(\w+)(?::[-=]|=)`)

func hasDefault(text, name string) bool {
	return slices.ContainsFunc(withDefault.FindAllStringSubmatch(text, -1), func(found []string) bool { return found[1] == name })
}
