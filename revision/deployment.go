package revision

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
)

// DeploymentName returns the name under which a revision is deployed: a DNS
// label of at most 63 characters. The result for a given function and tag never
// changes.
//
// It is FUNCTION-TAG where both can be read back from that, as in "imdb-v2".
// Otherwise it ends in "--" and a 40-bit hash of the two, so that the tags
// "1.2.3" and "1-2-3" get different names.
func DeploymentName(function, tag string) string {
	const maxLabel = 63
	name := function + "-" + tag
	// A tag with a hyphen would let ("a", "b-c") pass for ("a-b", "c").
	if len(name) <= maxLabel && function != "" && function == toLabel(function) &&
		tag != "" && all(tag, isLowerOrDigit) {
		return name
	}

	// No plain name has "--" before its last word, so none equals a hashed one.
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(function), function, tag))
	suffix := fmt.Sprintf("--%x", sum[:5])
	stem := cmp.Or(toLabel(name), "fn")
	return strings.TrimRight(stem[:min(len(stem), maxLabel-len(suffix))], "-") + suffix
}

// toLabel spells s in the characters of a DNS label.
func toLabel(s string) string {
	label := []byte(s)
	for i, c := range label {
		switch {
		case 'A' <= c && c <= 'Z':
			label[i] = c - 'A' + 'a'
		case !isLowerOrDigit(c):
			label[i] = '-'
		}
	}
	return strings.Trim(string(label), "-")
}
